"""YAML text to a Spec, with errors that give the line and the fix."""

import difflib
import os
import re
import typing
from typing import Any

import pydantic
import yaml

from pipeline_runtime import secrets
from pipeline_runtime.errors import SpecError
from pipeline_runtime.spec import masking
from pipeline_runtime.spec.pipeline import KeyFault, Spec

Where = tuple[str, ...]

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_MOST_VALUES = 1_000_000  # aliases can make a short file expand without end
_MOST_FAULTS = 10


def load_spec(path: str | os.PathLike[str]) -> Spec:
    path = os.path.abspath(path)
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
    except OSError as error:
        raise SpecError(
            f"Can't read the spec {path}: {error.strerror}. `headrace init` drafts one."
        ) from None
    except UnicodeDecodeError:
        raise SpecError(f"{path} is not UTF-8 text. Save the spec as UTF-8.") from None
    return parse_spec(text, path)


def parse_spec(text: str, path: str) -> Spec:
    """Parse `text` as though it had been read from `path`."""
    document = _Document(text, path)
    masking.remember(document.value)
    try:
        context = {"folder": os.path.dirname(path)}
        spec = Spec.model_validate(document.value, extra="forbid", context=context)
    except pydantic.ValidationError as error:
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        lines = [document.explain(fault) for fault in faults[:_MOST_FAULTS]]
        raise SpecError(secrets.redact("\n".join(lines))) from None
    spec._text, spec._path = text, path
    return spec


class _Document:
    """The YAML as dicts, lists and strings, with the line of each key.

    Scalars stay text until a field's type reads them. YAML's own guesses would turn a column
    called `no` into False and the label value `007` into 7.
    """

    def __init__(self, text: str, path: str) -> None:
        self._path = path
        self._lines: dict[Where, int] = {(): 1}
        self._count = 0
        try:
            root = yaml.compose(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
            if not isinstance(root, yaml.MappingNode):
                raise SpecError(f"{path} holds no keys. `headrace init` drafts a spec.")
            self.value = self._read(root, ())
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise SpecError(
                f"{path}, line {line}: not valid YAML ({error.problem}). Check the indentation, "
                "and put quotes around text that holds `:`, `#`, `{` or `*`."
            ) from None
        except (yaml.YAMLError, RecursionError) as error:
            raise SpecError(f"{path}: not valid YAML ({error}).") from None

    def _fail(self, node: yaml.Node, message: str) -> SpecError:
        return SpecError(f"{self._path}, line {node.start_mark.line + 1}: {message}")

    def _read(self, node: yaml.Node, where: Where) -> Any:
        self._count += 1
        if self._count > _MOST_VALUES:
            raise self._fail(node, f"the spec expands to over {_MOST_VALUES:,} values.")
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*where, str(n))) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            return _VARIABLE.sub(lambda found: self._variable(node, found[1]), node.value)
        merged: dict[str, Any] = {}
        own = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._fail(key, "a key must be plain text. Put quotes around it.")
            if key.tag.endswith(":merge"):
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(other, yaml.MappingNode):
                        raise self._fail(key, "`<<` takes a set of keys.")
                    merged = {**self._read(other, where), **merged}
                continue
            if key.value in own:
                raise self._fail(key, f"`{key.value}` is given twice. Remove one.")
            self._lines[(*where, key.value)] = key.start_mark.line + 1
            is_null = value.tag.endswith(":null")
            if not is_null or where in (("columns",), ("features",)):
                own[key.value] = self._read(value, (*where, key.value))
        return {**merged, **own}

    def _variable(self, node: yaml.Node, name: str) -> str:
        if name not in os.environ:
            raise self._fail(node, f"${{{name}}} is not set. Export {name}, or write its value.")
        secrets.remember(name, os.environ[name])
        return os.environ[name]

    def explain(self, fault: Any) -> str:
        location = tuple(str(part) for part in fault["loc"])
        cause = fault.get("ctx", {}).get("error")
        where = cause.where if isinstance(cause, KeyFault) else location
        if where[:1] == ("features",) and len(location) > 2:
            where = (*where[:2], *where[3:])  # pydantic puts the op's name in the path
        known = next(where[:n] for n in range(len(where), -1, -1) if where[:n] in self._lines)
        message = _message(fault, location, cause).rstrip(".")
        key = ".".join(where) or "spec"
        end = "" if message.endswith("?") else "."
        return f"{self._path}, line {self._lines[known]}: {key}: {message}{end}"


class _StoredDocument(_Document):
    def _variable(self, node: yaml.Node, name: str) -> str:
        return os.environ.get(name, f"${{{name}}}")


def written_keys(text: str) -> dict[str, Any]:
    """A stored spec's keys, unchecked. A variable that is not set here stays as it is written."""
    keys: dict[str, Any] = _StoredDocument(text, "The stored spec").value
    return keys


def _message(fault: Any, location: Where, cause: Exception | None) -> str:
    context = fault.get("ctx", {})
    if fault["type"] == "extra_forbidden":
        return f"unknown key. {_suggestion(location[-1], _keys_at(location[:-1]))}"
    if fault["type"] == "missing":
        return "this key is required"
    if fault["type"] == "union_tag_invalid":
        return f"{context['tag']!r} is not an op. Use one of: {context['expected_tags']}"
    if location[:1] == ("features",) and len(location) == 2 and cause is None:
        return "give an op, as in {op: zscore}"
    if location == ("version",):
        return "this release reads version 1. Upgrade Headrace"
    if isinstance(cause, Exception):
        return str(cause)
    expected = {"model_type": "a set of keys", "dict_type": "a set of keys", "tuple_type": "a list"}
    wanted = f"expected {expected[fault['type']]}" if fault["type"] in expected else fault["msg"]
    wanted = wanted.replace("Input should be", "expected").split(", unable to")[0]
    return f"{wanted}, found {fault['input']!r}" if isinstance(fault["input"], str) else wanted


def _suggestion(typed: str, valid: list[str]) -> str:
    """A key that is a slip away or has the typed one as a word, or else all of them."""
    typed = typed.lower()
    near = difflib.get_close_matches(typed, valid, 1, cutoff=0.75)
    near += [key for key in valid if typed in key.split("_")]
    return f"Did you mean `{near[0]}`?" if near else f"Use one of: {', '.join(valid)}"


def _models_in(annotation: Any) -> list[type[pydantic.BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel):
        return [annotation]
    return [model for inner in typing.get_args(annotation) for model in _models_in(inner)]


def _keys_at(location: Where) -> list[str]:
    """The keys that are valid in the section at `location`."""
    models: list[type[pydantic.BaseModel]] = [Spec]
    names_entry = False
    for part in location:
        fields = [m.model_fields[part] for m in models if part in m.model_fields]
        if names_entry:
            names_entry = False
        elif len(models) > 1:
            models = [m for m in models if part in typing.get_args(m.model_fields["op"].annotation)]
        elif fields:
            models = _models_in(fields[0].annotation)
            names_entry = typing.get_origin(fields[0].annotation) is dict
    return [field.alias or key for m in models for key, field in m.model_fields.items()]
