"""Finds the declared columns among a JSON file's keys, and the Arrow type that each has there."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.sources import limits
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.read_options import ReadOptions

Path = tuple[str, ...]
_BROKEN = re.compile("[\ud800-\udfff]")
_KINDS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
_USUAL = {"int": pa.int64(), "float": pa.float64(), "bool": pa.bool_()}


@dataclass(frozen=True)
class Field:
    paths: tuple[Path, ...]  # `a.b` is a key inside `a`, or a key with a dot in it
    kind: Any


def _leaves(record: dict[str, Any], parent: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in record.items():
        if _BROKEN.search(key):  # no spec could name it
            continue
        if isinstance(value, dict) and len(parent) < limits.NESTING:
            yield from _leaves(value, (*parent, key))
        else:
            yield (*parent, key), value


def examples(lines: Iterable[bytes]) -> dict[Path, Any]:
    """Every key that the lines have, with one of its values."""
    found: dict[Path, Any] = {}
    for line in lines:
        with contextlib.suppress(ValueError, RecursionError):
            record = json.loads(line.decode(errors="replace"))
            for path, value in _leaves(record if isinstance(record, dict) else {}):
                if found.get(path) in (None, [], "") or isinstance(value, float):
                    found[path] = value
    return found


def _kind(example: Any, column: Column) -> Any:
    is_list = column.element != column.type and not isinstance(example, str)
    if isinstance(example, list):
        example = next((item for item in example if item is not None), None)
    kind = _KINDS.get(type(example), _USUAL.get(column.element, pa.string()))
    if kind == pa.int64() and column.element == "float":
        kind = pa.float64()
    if kind == pa.float64() and column.element == "string":
        kind = pa.string()  # Arrow will refuse it, and Python keeps the number as it is written
    return pa.list_(kind) if is_list else kind


def find(read_options: ReadOptions, seen: dict[Path, Any], file: InputFile) -> dict[str, Field]:
    """A key may be absent from these records and come later, so every wanted column is sought."""
    names.hold_to_limit(len(seen), file)
    paths = list(seen)
    places = names.candidates(read_options.columns, [".".join(path) for path in paths])
    in_path, fields = names.from_path(read_options, file), {}
    for name in read_options.wanted:
        found = [paths[at] for at in places.get(name, ())]
        if found or name not in in_path:
            nested = tuple(name.split("."))
            is_flat = found and nested[:1] in seen  # `a` and `a.b` are keys side by side
            every = tuple(dict.fromkeys([*found, (name,), *([] if is_flat else [nested])]))
            example = seen[found[0]] if found else None
            fields[name] = Field(every, _kind(example, read_options.columns[name]))
    return fields


def schema(fields: Iterable[Field]) -> pa.Schema | None:
    """None if one column's key holds another's, which Arrow can't express."""
    tree: dict[str, Any] = {}
    for field in fields:
        for path in field.paths:
            branch = tree
            for key in path[:-1]:
                branch = branch.setdefault(key, {})
                if not isinstance(branch, dict):
                    return None
            if path[-1] in branch:
                return None
            branch[path[-1]] = field.kind

    def members(branch: dict[str, Any]) -> list[tuple[str, Any]]:
        return [(k, pa.struct(members(v)) if isinstance(v, dict) else v) for k, v in branch.items()]

    return pa.schema(members(tree))
