"""Reads rows that a program holds: dicts as JSON Lines are read, and Arrow tables as Parquet is."""

import base64
import binascii
import datetime as dt
import decimal
import functools
import json
import math
import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats import images
from pipeline_runtime.sources.formats.json_lines import reader as json_lines
from pipeline_runtime.sources.formats.json_lines.reader import Number
from pipeline_runtime.sources.parsing import arrow_types, names
from pipeline_runtime.sources.parsing.conventions import Conventions
from pipeline_runtime.sources.parsing.outcome import whole
from pipeline_runtime.sources.parsing.rows import typed
from pipeline_runtime.sources.pieces import Batch, RawBatch, Reject, numbered
from pipeline_runtime.spec.read_options import ReadOptions

Row = Mapping[str, Any]
Path = tuple[str, ...]

_INPUT = InputFile(path="", name="The input", size=0, digest="")
_SHOWN = 12
_LAYOUTS = 256  # callers send few different sets of keys
_KEYS_REMEMBERED = 4096  # characters


def describe(reject: Reject) -> str:
    column = f", column {reject['column']!r}" if reject["column"] else ""
    return f"Row {reject['line']}{column}: {reject['reason']}"


def _in_rows(error: DataError) -> str:
    """The readers' messages speak of files."""
    text = str(error).replace(f"{_INPUT.name}, line ", "Row ").replace("the file's", "the input's")
    return text.replace("The file has", "It has").replace("the file or `columns`", "its names")


def _leaves(row: Row, parent: Path = ()) -> Iterator[Path]:
    for key, value in row.items():
        if isinstance(value, Mapping) and len(parent) < limits.NESTING and not _is_b64(value):
            yield from _leaves(value, (*parent, key))
        else:
            yield (*parent, key)


def _is_b64(value: Row) -> bool:
    """TensorFlow Serving's way to put bytes in JSON."""
    return len(value) == 1 and isinstance(value.get("b64"), str)


def _bytes(value: Row) -> bytes:
    try:
        return base64.b64decode("".join(value["b64"].split()), validate=True)
    except (binascii.Error, ValueError):
        raise TypeError("`b64` is not valid base64") from None


def _at(row: Row, path: Path) -> Any:
    value: Any = row
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def as_json(value: Any, depth: int = 0) -> str:
    """The value as a program would have written it into a file."""
    if isinstance(value, Number):
        return value
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        if not _is_b64(value):
            return "{}"  # the reader says why no column can be an object
        value = _bytes(value)
    if isinstance(value, list | tuple):
        return "[]" if depth > 1 else f"[{','.join(as_json(item, depth + 1) for item in value)}]"
    if isinstance(value, decimal.Decimal):
        return f"{value:f}" if value.is_finite() else "null"
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas, which need not be installed
        return "null"
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    if isinstance(value, dt.date):
        value = value.isoformat()
    elif isinstance(value, uuid.UUID):
        value = str(value)
    elif isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            raise TypeError("the bytes are not UTF-8 text") from None
    if value is None or isinstance(value, str | int | float):
        return json.dumps(value)
    raise TypeError(f"a value of type {type(value).__name__} can't be read")


class RowReader:
    """Rows are numbered from 1. An image is its bytes or, with `paths`, also the name of a file."""

    def __init__(self, read_options: ReadOptions, *, paths: bool = False) -> None:
        self.read_options, self._paths = read_options, paths
        self._images = [
            name for name in read_options.wanted if read_options.columns[name].type == "image"
        ]
        self._remembered = functools.lru_cache(_LAYOUTS)(self._locate)

    def _locate(self, leaves: tuple[Path, ...]) -> dict[str, Path]:
        read_options, keys = self.read_options, [".".join(map(str, path)) for path in leaves]
        names.hold_to_limit(len(keys), _INPUT)
        places = names.candidates(read_options.columns, keys)
        # An object in place of a value must be refused, not taken for a missing one.
        objects = {
            path[0]: path[:1] for path in leaves if path[1:] and path[0] in read_options.wanted
        }
        if not objects and (suspects := names.suspects(read_options, keys)):
            shown = ", ".join(repr(key[:60]) for key in keys[:_SHOWN])
            raise DataError(
                f"{_INPUT.name} has no {', '.join(map(repr, suspects[:_SHOWN]))}, but has {shown}. "
                "Use the spec's column names. To say that a value is missing, give it as null."
            )
        found = {name: leaves[places[name][0]] for name in read_options.wanted if name in places}
        return objects | found

    def by_column(self, row: Row, number: int) -> Row:
        """The row with the columns' own names as its keys."""
        if all(name in row for name in self.read_options.wanted):
            return row
        leaves = tuple(_leaves(row))
        is_small = sum(len(str(key)) + 1 for path in leaves for key in path) < _KEYS_REMEMBERED
        try:
            places = (self._remembered if is_small else self._locate)(leaves)
        except DataError as error:
            raise DataError(_in_rows(error).replace(_INPUT.name, f"Row {number}", 1)) from None
        return {name: _at(row, path) for name, path in places.items()}

    def _image(self, value: Any) -> bytes | None:
        if isinstance(value, Mapping) and _is_b64(value):
            return _bytes(value)
        if isinstance(value, bytes):
            return value
        if self._paths and isinstance(value, str | os.PathLike) and value != "":
            try:
                with open(value, "rb") as file:
                    return file.read(limits.RECORD_BYTES)
            except (OSError, ValueError):
                raise TypeError(f"{os.fspath(value)[:300]!r} is no readable file") from None
        if as_json(value) in ("null", '""'):
            return None
        raise TypeError(
            "an image is a path or bytes" if self._paths else 'send an image as {"b64": "..."}'
        )

    def _cells(self, name: str, values: Sequence[Any], rejects: list[Any]) -> list[Any]:
        is_image, cells = name in self._images, []
        for line, value in enumerate(values, 1):
            try:
                cells.append(self._image(value) if is_image else as_json(value))
            except TypeError as error:
                cells.append(None if is_image else "null")
                rejects.append((line, name, str(error)))
        return cells

    def _from_values(self, columns: Mapping[str, Sequence[Any]], count: int) -> list[Batch]:
        rejects: list[tuple[int, str | None, str]] = []
        cells = {name: self._cells(name, values, rejects) for name, values in columns.items()}
        pictures = {n: pa.array(cells.pop(n), pa.binary()) for n in self._images if n in cells}
        pairs = [[f"{json.dumps(name)}:{cell}" for cell in each] for name, each in cells.items()]
        data = "".join(f"{{{','.join(each[at] for each in pairs)}}}\n" for at in range(count))

        def raws(read_options: ReadOptions) -> Iterator[RawBatch]:
            for raw in json_lines.read_lines(read_options, data.encode(), _INPUT):
                lines = set(raw.lines.tolist())
                raw.rejects += [each for each in rejects if each[0] in lines]
                raw.columns.update({n: each.take(raw.lines - 1) for n, each in pictures.items()})
                yield raw

        return self._typed(raws)

    def _typed(self, raws: Callable[[ReadOptions], Iterator[RawBatch]]) -> list[Batch]:
        # Infer the decimal mark and date order anew on each call, so that no request affects
        # another.
        read_options, conventions = self.read_options, Conventions(self.read_options, raws)
        try:
            return [
                typed(read_options, conventions, part, _INPUT)
                for raw in raws(read_options)
                for part in (images.load(read_options, raw, _INPUT) if self._images else [raw])
            ]
        except DataError as error:
            raise DataError(_in_rows(error)) from None

    def read_rows(self, rows: Sequence[Row]) -> list[Batch]:
        """`rows` are as `by_column` gives them. A key that is absent is a missing value."""
        columns = {name: [row.get(name) for row in rows] for name in self.read_options.wanted}
        return self._from_values(columns, len(rows))

    def places(self, header: Sequence[str]) -> dict[str, int]:
        """Where a table has each column. Unlike a row, a table must have them all."""
        try:
            return names.locate(self.read_options, header, _INPUT)
        except DataError as error:
            raise DataError(_in_rows(error)) from None

    def read_columns(self, found: Mapping[str, Any], count: int) -> list[Batch]:
        """A column is an Arrow array, or a list of values of mixed types."""
        if self._images or any(isinstance(each, list) for each in found.values()):
            lists = {n: c if isinstance(c, list) else c.to_pylist() for n, c in found.items()}
            return self._from_values(lists, count)
        columns = {name: whole(arrow_types.plain(each)) for name, each in found.items()}
        raw = RawBatch(columns, numbered(1, count))
        return self._typed(lambda _: iter([raw]))


def require_accepted(batches: Sequence[Batch]) -> None:
    if rejects := [each for batch in batches for each in batch.rejects]:
        more = f" ({len(rejects) - 1:,} more rows were refused.)" if len(rejects) > 1 else ""
        raise DataError(f"{describe(rejects[0])}.{more}")
