"""The description of a spec's key, which is the docstring under its field.

Pydantic can gather these itself, but it would parse the source each time that a command starts.
"""

import ast
import functools
import inspect
import itertools

from pydantic import BaseModel


@functools.cache
def _docstrings(model: type) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in itertools.pairwise(definition.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def describe(model: type[BaseModel], name: str) -> str:
    owner = next(each for each in model.__mro__ if name in inspect.get_annotations(each))
    if name not in _docstrings(owner):
        raise ValueError(f"{owner.__name__}.{name} has no description. Put a docstring under it.")
    return _docstrings(owner)[name]
