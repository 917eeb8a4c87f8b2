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
from pipeline_runtime.sources.formats import columnar
from pipeline_runtime.sources.formats.columnar import Path
from pipeline_runtime.sources.parsing.outcome import mask, whole
from pipeline_runtime.sources.pieces import RawBatch, Span, numbered
from pipeline_runtime.spec.read_options import ReadOptions

_MOST_PARTS = 8  # each part of a row group must decode the rows before it


@contextlib.contextmanager
def _opened(file: InputFile, int96_unit: str = "us") -> Iterator[pq.ParquetFile]:
    with columnar.opened(file, "Parquet") as data:
        yield pq.ParquetFile(
            data,
            coerce_int96_timestamp_unit=int96_unit,
            buffer_size=1 << 18,
            pre_buffer=False,
            page_checksum_verification=True,
        )


def column_names(read_options: ReadOptions, span: Span) -> list[str]:
    with _opened(span.file) as parquet:
        return columnar.column_names(parquet.schema_arrow)


def _groups(parquet: pq.ParquetFile) -> Iterator[tuple[int, int, int]]:
    """Each row group's first row, its rows, and its bytes before compression."""
    start = 0
    for index in range(parquet.metadata.num_row_groups):
        group = parquet.metadata.row_group(index)
        yield start, group.num_rows, max(group.total_byte_size, 1)
        start += group.num_rows


def cut(read_options: ReadOptions, whole_file: Span) -> list[Span]:
    with _opened(whole_file.file) as parquet:
        groups = list(_groups(parquet))
    edges, held, target = [0], 0, whole_file.chunk_bytes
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
        max(1, min(int(span.chunk_bytes / row_bytes), columnar.rows_at_once(paths))),
        list(groups),
        [".".join(path) for path in paths.values()],
        use_threads=False,
    ):
        first, last = max(at, span.start), min(at + batch.num_rows, end)
        if first < last:
            part = batch.slice(first - at, last - first)
            yield (
                first,
                last - first,
                {name: columnar.column(part, path) for name, path in paths.items()},
            )
        at += batch.num_rows
        if at >= end:
            return


def _stored_as(parquet: pq.ParquetFile, paths: dict[str, Path], kind: str) -> list[str]:
    leaves = (parquet.schema.column(at) for at in range(len(parquet.schema)))
    found = {leaf.path for leaf in leaves if kind in (leaf.physical_type, leaf.converted_type)}
    return [name for name, path in paths.items() if ".".join(path) in found]


def read(read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
    with _opened(span.file) as parquet, contextlib.ExitStack() as stack:
        paths = columnar.locate(read_options, parquet.schema_arrow, span.file)
        has_times = any(read_options.columns[name].type == "timestamp" for name in paths)
        old = _stored_as(parquet, paths, "INT96") if has_times else []
        if old:
            coarse = _batches(stack.enter_context(_opened(span.file, "s")), paths, span)
        has_intervals = pa.binary(12) in parquet.schema_arrow.types
        intervals = _stored_as(parquet, paths, "INTERVAL") if has_intervals else []
        for first, count, columns in _batches(parquet, paths, span):
            raw = RawBatch(columns, numbered(first + 1, count))
            if old:
                seconds = next(coarse)[2]
                columns.update({name: _instants(columns[name], seconds[name]) for name in old})
            columns.update({name: _durations(raw, name) for name in intervals})
            yield raw


def _durations(raw: RawBatch, name: str) -> Any:
    """Arrow gives an INTERVAL, as DuckDB writes it, as bytes: months, days and milliseconds."""
    values = whole(raw.columns[name])
    parts = np.frombuffer(values.buffers()[1], "<u4", 3 * len(values), 12 * values.offset)
    months, days, milliseconds = parts.reshape(-1, 3).T.astype(np.int64)
    known, why = mask(values.is_valid()), "an interval of months has no fixed length; use days"
    raw.rejects += [(line, name, why) for line in raw.lines[known & (months > 0)].tolist()]
    return pa.array(days * 86_400_000 + milliseconds, pa.duration("ms"), mask=~known)


def _instants(micros: Any, seconds: Any) -> Any:
    """Spark's INT96 times are in UTC. Those that overflow microseconds are kept out of range."""
    counts = whole(micros).cast(pa.int64())
    overflowed = mask(pc.greater(pc.abs(seconds.cast(pa.int64())), 2**62 // 10**6))
    return pc.if_else(overflowed, np.int64(2**62), counts).cast(pa.timestamp("us", "UTC"))
