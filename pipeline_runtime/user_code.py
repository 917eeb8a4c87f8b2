"""Loads a function from one of the user's Python files, and fingerprints that code."""

import ast
import hashlib
import importlib.machinery
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from pipeline_runtime.errors import SpecError

_loaded: dict[str, set[str]] = {}  # the files of the last function, by their folder


def _source(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise SpecError(f"Can't read {path}: {error.strerror}. Check `file` in the spec.") from None


def _neighbours(path: str, root: str) -> list[str]:
    """The Python files below `root` that the file at `path` imports."""
    try:
        tree = ast.parse(_source(path), path)
    except SyntaxError as error:
        raise SpecError(f"{path}, line {error.lineno}: {error.msg}.") from None
    stems = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            stems += [(root, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = os.path.join(path, *[".."] * node.level) if node.level else root
            stems += [(start, f"{node.module or ''}.{alias.name}") for alias in node.names]
    found = []
    for start, dotted in stems:
        stem = os.path.normpath(start)
        for part in filter(None, dotted.split(".")):
            stem = os.path.join(stem, part)
            found += [p for p in (f"{stem}.py", f"{stem}/__init__.py") if os.path.isfile(p)]
    return found


def code_digests(path: str) -> dict[str, str]:
    """SHA-256 of the file, and of each file beside it that it imports, by relative name."""
    root, digests, pending = os.path.dirname(path), {}, [path]
    while pending:
        file = pending.pop()
        name = os.path.relpath(file, root)
        if name not in digests:
            digests[name] = hashlib.sha256(_source(file)).hexdigest()
            pending += _neighbours(file, root)
    return digests


def describe_failure(error: BaseException, path: str) -> str:
    """An exception from the user's code, with the line of their file where it arose."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
    place = f"{path}, line {frames[-1].lineno}" if frames else path
    return f"{place}: {type(error).__name__}: {error}"


def _forget_earlier_code() -> None:
    """A child outlives a run, and must not give the next one modules that were edited since."""
    for folder, paths in _loaded.items():
        for name, module in list(sys.modules.items()):
            if getattr(module, "__dict__", {}).get("__file__") in paths:
                del sys.modules[name]
        if sys.path[-1] == folder:
            sys.path.pop()
    _loaded.clear()
    importlib.invalidate_caches()


def load_function(path: str, function: str) -> Callable[..., Any]:
    """Run the file, and return one of its functions."""
    _forget_earlier_code()
    folder = os.path.dirname(path)
    _loaded[folder] = {os.path.join(folder, name) for name in code_digests(path)}
    sys.path.append(folder)  # last, so that the user's files shadow nothing
    sys.dont_write_bytecode = True
    name = f"headrace_user_{hashlib.sha256(path.encode()).hexdigest()[:12]}"
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
    module.__file__ = path
    sys.modules[name] = module
    source = _source(path)
    try:
        # Compiled from the text: cached bytecode can outlive an edit made within the same second.
        exec(compile(source, path, "exec"), module.__dict__)
    except Exception as error:
        raise SpecError(describe_failure(error, path)) from None
    found = getattr(module, function, None)
    if not callable(found):
        raise SpecError(f"{path} has no function `{function}`. Check `function` in the spec.")
    return found
