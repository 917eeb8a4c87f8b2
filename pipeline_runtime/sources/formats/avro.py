"""Reads Avro container files with fastavro."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import fastavro

from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats import columnar
from pipeline_runtime.sources.formats.columnar import Path
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.sources.parsing.arrow_types import from_python
from pipeline_runtime.sources.pieces import RawBatch, Span, numbered
from pipeline_runtime.spec.read_options import ReadOptions

_FIRST_ROWS = 200  # their size then sets how many are read at once
_MOST_ROWS = 20_000  # in one batch


def _paths(schema: Any, known: dict[str, Any], parent: Path = ()) -> Iterator[Path]:
    """A record's fields. Those of a record inside it have dotted names."""
    options = [known.get(each, each) if isinstance(each, str) else each for each in _listed(schema)]
    records = [each for each in options if isinstance(each, dict) and "fields" in each]
    if not records or len(parent) == limits.NESTING:
        yield parent
        return
    # Hide the record from its own fields, or a recursive type would never end.
    known.pop(records[0]["name"], None)
    for field in records[0]["fields"]:
        yield from _paths(field["type"], known, (*parent, field["name"]))
    known[records[0]["name"]] = records[0]


def _listed(schema: Any) -> list[Any]:
    return schema if isinstance(schema, list) else [schema]


def _cells(records: list[Any], path: Path) -> list[Any]:
    for key in path:
        records = [each if each is None else each[key] for each in records]
    return records


def column_names(read_options: ReadOptions, span: Span) -> list[str]:
    with columnar.opened(span.file, "Avro", Exception) as data:
        return [".".join(path) for path in _paths(fastavro.reader(data).writer_schema, {})]


def read(read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
    # Each codec, and each logical type, raises errors of its own.
    with columnar.opened(span.file, "Avro", Exception) as data:
        records, first, count = fastavro.reader(data), 1, _FIRST_ROWS
        paths = list(_paths(records.writer_schema, {}))
        places = names.locate(read_options, [".".join(path) for path in paths], span.file)
        while rows := list(islice(records, count)):
            columns = {
                name: from_python(_cells(rows, paths[at]), read_options.source.decimal)
                for name, at in places.items()
            }
            yield RawBatch(columns, numbered(first, len(rows)))
            size = max(1, sum(column.nbytes for column in columns.values()))
            first += len(rows)
            count = max(1, min(span.chunk_bytes // 4 * len(rows) // size, _MOST_ROWS))
