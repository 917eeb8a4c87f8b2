"""Reads Avro container files with fastavro."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import fastavro
import pyarrow as pa

from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats import columnar
from pipeline_runtime.sources.formats.columnar import Path
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.sources.parsing.arrow_types import from_python
from pipeline_runtime.sources.pieces import RawBatch, Span, numbered
from pipeline_runtime.spec.read_options import ReadOptions

_FIRST_ROWS = 200  # their size then sets how many are read at once
_MOST_ROWS = 20_000  # in one batch
# These are read as the numbers or text that they are stored as. fastavro would make Python's
# objects of them, and fail the whole file for a value that Python can't hold.
_LOGICAL_TYPES = {
    "date": pa.date32(),
    "time-millis": pa.time32("ms"),
    "time-micros": pa.time64("us"),
    "uuid": None,
    **{
        f"{prefix}timestamp-{name}": pa.timestamp(unit, zone)
        for prefix, zone in (("", "UTC"), ("local-", None))
        for name, unit in (("millis", "ms"), ("micros", "us"), ("nanos", "ns"))
    },
}
_ARROW_TYPE = "arrow type"


def _options(schema: Any) -> list[Any]:
    return [each for each in (schema if isinstance(schema, list) else [schema]) if each != "null"]


def _take_logical_types(schema: Any) -> None:
    """Changes the schema that fastavro reads by. Among several types, a number could be any."""
    for each in (options := _options(schema)):
        if not isinstance(each, dict):
            continue
        name = each.get("logicalType")
        if name in _LOGICAL_TYPES and (len(options) == 1 or name == "uuid"):
            each[_ARROW_TYPE] = _LOGICAL_TYPES[each.pop("logicalType")]
        inner = [field["type"] for field in each.get("fields", ())]
        for part in filter(None, [*inner, each.get("items"), each.get("values")]):
            _take_logical_types(part)


def _arrow_type(schema: Any) -> Any:
    """None if the values themselves say."""
    first, *others = _options(schema) or [None]
    if others or not isinstance(first, dict):
        return None
    items = _arrow_type(first["items"]) if "items" in first else None
    return first.get(_ARROW_TYPE) if items is None else pa.list_(items)


def _fields(schema: Any, known: dict[str, Any], parent: Path = ()) -> dict[Path, Any]:
    """A record's fields with their Arrow types. Those of a record inside it have dotted names."""
    options = [known.get(each) if isinstance(each, str) else each for each in _options(schema)]
    records = [each for each in options if isinstance(each, dict) and "fields" in each]
    if not records or len(parent) == limits.NESTING:
        return {parent: _arrow_type(schema)}
    found: dict[Path, Any] = {}
    for record in records:
        # Hide the record from its own fields, or a recursive type would never end.
        known.pop(record["name"], None)
        for field in record["fields"]:
            for path, kind in _fields(field["type"], known, (*parent, field["name"])).items():
                found[path] = kind if found.get(path, kind) == kind else None
        known[record["name"]] = record
    return found


def _cells(records: list[Any], path: Path) -> list[Any]:
    """In a union, a row may hold another type, which lacks the field."""
    for key in path:
        records = [each.get(key) if isinstance(each, dict) else None for each in records]
    return records


def column_names(read_options: ReadOptions, span: Span) -> list[str]:
    with columnar.opened(span.file, "Avro", Exception) as data:
        return [".".join(path) for path in _fields(fastavro.reader(data).writer_schema, {})]


def read(read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
    decimal = read_options.source.decimal
    # Each codec, and each logical type, raises errors of its own.
    with columnar.opened(span.file, "Avro", Exception) as data:
        records, first, count = fastavro.reader(data), 1, _FIRST_ROWS
        _take_logical_types(records.writer_schema)
        paths = list(kinds := _fields(records.writer_schema, {}))
        places = names.locate(read_options, [".".join(path) for path in paths], span.file)
        while rows := list(islice(records, count)):
            columns = {}
            for name, at in places.items():
                cells, kind = _cells(rows, paths[at]), kinds[paths[at]]
                is_plain = kind is None
                columns[name] = from_python(cells, decimal) if is_plain else pa.array(cells, kind)
            yield RawBatch(columns, numbered(first, len(rows)))
            size = max(1, sum(column.nbytes for column in columns.values()))
            first += len(rows)
            count = max(1, min(span.chunk_bytes // 4 * len(rows) // size, _MOST_ROWS))
