"""Reads Parquet: the wanted columns only, by ranges of rows."""

import contextlib
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources import names
from pipeline_runtime.sources.pieces import Raw, Reading, Span, numbered
from pipeline_runtime.sources.values.outcome import mask, whole
from pipeline_runtime.store import files

# Encodings can hide how large rows are, so a batch is capped by its cells too.
_MOST_CELLS = 4_000_000
_MOST_PARTS = 8  # each part of a row group must decode the rows before it

Path = tuple[str, ...]


@contextlib.contextmanager
def _opened(file: InputFile, int96_unit: str = "us") -> Iterator[pq.ParquetFile]:
    with pa.OSFile(file.path) if files.is_local(file.path) else files.open_read(file.path) as data:
        try:
            yield pq.ParquetFile(
                data,
                coerce_int96_timestamp_unit=int96_unit,
                buffer_size=1 << 18,
                pre_buffer=False,
                page_checksum_verification=True,
            )
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if getattr(error, "errno", None):
                raise
            raise DataError(
                f"{file.name} is cut off, damaged or not Parquet ({str(error).strip()}). "
                "Copy or export it again, or set `source.format`."
            ) from None


def _paths(fields: Any, parent: Path = ()) -> Iterator[tuple[Path, Any]]:
    for field in fields:
        yield (*parent, field.name), field.type
        if pa.types.is_struct(field.type):
            yield from _paths(field.type, (*parent, field.name))


def column_names(reading: Reading, span: Span) -> list[str]:
    """A struct's fields have dotted names."""
    with _opened(span.file) as parquet:
        found = _paths(parquet.schema_arrow)
        return [".".join(path) for path, kind in found if not pa.types.is_struct(kind)]


def _located(reading: Reading, parquet: pq.ParquetFile, file: InputFile) -> dict[str, Path]:
    paths = [path for path, _ in _paths(parquet.schema_arrow)]
    places = names.locate(reading, [".".join(path) for path in paths], file)
    return {name: paths[at] for name, at in places.items()}


def _groups(parquet: pq.ParquetFile) -> Iterator[tuple[int, int, int]]:
    """Each row group's first row, its rows, and its bytes before compression."""
    start = 0
    for index in range(parquet.metadata.num_row_groups):
        group = parquet.metadata.row_group(index)
        yield start, group.num_rows, max(group.total_byte_size, 1)
        start += group.num_rows


def cut(reading: Reading, whole_file: Span) -> list[Span]:
    with _opened(whole_file.file) as parquet:
        groups = list(_groups(parquet))
    edges, held, target = [0], 0, whole_file.block_bytes
    for start, rows, size in groups:
        parts = min(size // target, _MOST_PARTS)
        if held and held + size > target:
            edges.append(start)
            held = 0
        edges += [start + rows * part // parts for part in range(1, parts)]
        held += size
    edges = sorted({*edges, sum(rows for _, rows, _ in groups)})
    spans = [Span(whole_file.file, a, b, a + 1) for a, b in pairwise(edges)]
    return spans if len(spans) > 1 else [whole_file]


def _batches(
    parquet: pq.ParquetFile, paths: dict[str, Path], span: Span
) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """The first row, the number of rows and the columns of each batch."""
    end = parquet.metadata.num_rows if span.end is None else span.end
    groups = {
        index: group
        for index, group in enumerate(_groups(parquet))
        if group[1] and group[0] < end and group[0] + group[1] > span.start
    }
    if not groups:
        return
    row_bytes = max(size / rows for _, rows, size in groups.values())
    at = groups[min(groups)][0]
    for batch in parquet.iter_batches(
        max(1, min(int(span.block_bytes / row_bytes), _MOST_CELLS // max(len(paths), 16))),
        list(groups),
        [".".join(path) for path in paths.values()],
        use_threads=False,
    ):
        first, last = max(at, span.start), min(at + batch.num_rows, end)
        if first < last:
            part = batch.slice(first - at, last - first)
            yield first, last - first, {name: _field(part, path) for name, path in paths.items()}
        at += batch.num_rows
        if at >= end:
            return


def _field(batch: pa.RecordBatch, path: Path) -> Any:
    column = batch.column(path[0])
    return pc.struct_field(column, list(path[1:])) if path[1:] else column


def _int96_columns(parquet: pq.ParquetFile, paths: dict[str, Path]) -> dict[str, Path]:
    schema = parquet.schema
    leaves = (schema.column(at) for at in range(len(schema)))
    old = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
    return {name: path for name, path in paths.items() if ".".join(path) in old}


def read(reading: Reading, span: Span) -> Iterator[Raw]:
    if span.file.size == 0:
        raise DataError(f"{span.file.name} is empty, so it is not Parquet. Export it again.")
    with _opened(span.file) as parquet, contextlib.ExitStack() as stack:
        paths = _located(reading, parquet, span.file)
        has_times = any(reading.columns[name].type == "timestamp" for name in paths)
        old = _int96_columns(parquet, paths) if has_times else {}
        if old:
            coarse = _batches(stack.enter_context(_opened(span.file, "s")), paths, span)
        for first, count, columns in _batches(parquet, paths, span):
            if old:
                seconds = next(coarse)[2]
                columns.update({name: _instants(columns[name], seconds[name]) for name in old})
            yield Raw(columns, numbered(first + 1, count))


def _instants(micros: Any, seconds: Any) -> Any:
    """Spark's INT96 times are in UTC. Those that overflow microseconds are kept out of range."""
    counts = whole(micros).cast(pa.int64())
    overflowed = mask(pc.greater(pc.abs(seconds.cast(pa.int64())), 2**62 // 10**6))
    return pc.if_else(overflowed, np.int64(2**62), counts).cast(pa.timestamp("us", "UTC"))
