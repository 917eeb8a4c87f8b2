"""Reads Arrow IPC, in its file form (Feather) or as a stream."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from pipeline_runtime.sources.formats import columnar
from pipeline_runtime.sources.pieces import RawBatch, Span
from pipeline_runtime.spec.read_options import ReadOptions


def _batches(data: Any) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    is_file = data.read(6) == b"ARROW1"
    data.seek(0)
    if not is_file:
        stream = pa.ipc.open_stream(data)
        return stream.schema, iter(stream)
    file = pa.ipc.open_file(data)
    return file.schema, map(file.get_batch, range(file.num_record_batches))


def _checked(batch: pa.RecordBatch, paths: dict[str, columnar.Path]) -> pa.RecordBatch:
    """The format is Arrow's own memory, and a damaged offset in it would crash the process."""
    batch = batch.select(list(dict.fromkeys(path[0] for path in paths.values())))
    batch.validate(full=True)
    return batch


def column_names(read_options: ReadOptions, span: Span) -> list[str]:
    with columnar.opened(span.file, "Arrow IPC") as data:
        return columnar.column_names(_batches(data)[0])


def read(read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
    with columnar.opened(span.file, "Arrow IPC") as data:
        schema, batches = _batches(data)
        paths = columnar.locate(read_options, schema, span.file)
        yield from columnar.raws((_checked(b, paths) for b in batches), paths, span.chunk_bytes)
