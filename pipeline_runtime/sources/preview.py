"""Shows a source's typed rows as JSON Lines, reading no more of it than it must."""

import datetime as dt
import json
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.sources.parsing.outcome import whole
from pipeline_runtime.sources.pieces import PIECE_BYTES, Batch, Reject, Span
from pipeline_runtime.sources.reader import read_file, read_span
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.read_options import ReadOptions

_FEW_BYTES = 1 << 20
_REJECTS_SHOWN = 5
_PRINTED_AT_ONCE = 10_000


def _batches(
    spec: Spec, partition: Partition | None, file: str, size: int, warn: Callable[[str], None]
) -> Iterator[Batch]:
    read_options = ReadOptions.of(spec)
    if partition is None:
        yield from read_file(read_options, file, size)
        return
    for note in partition.notes:
        warn(note)
    for each, kind in readers.of_files(read_options, partition.files):
        yield from read_span(read_options, Span(each, chunk_bytes=size), kind)


def _peek(spec: Spec, day: dt.date | None) -> Partition:
    connector = connect(ReadOptions.of(spec))
    if spec.source.is_dated:
        connector.require_separate_days([])
    return connector.peek(day)


def _plain(column: Any) -> Any:
    """The column in types that JSON has."""
    column = whole(column)
    if pa.types.is_timestamp(column.type):
        text = pc.replace_substring(column.cast(pa.timestamp("us")).cast(pa.string()), " ", "T")
        return pc.replace_substring_regex(text, r"(?:\.000000|(\.\d+))$", r"\1Z")
    if column.type == pa.binary():
        size = pc.binary_length(column).cast(pa.string())
        return pc.binary_join_element_wise("<image of", size, "bytes>", " ")
    if column.type == pa.list_(pa.float32()):  # through text, so that 0.1 is not 0.10000000149
        return column.cast(pa.list_(pa.string())).cast(pa.list_(pa.float64()))
    return column


def json_lines(table: pa.Table) -> str:
    rows = pa.table([_plain(column) for column in table.columns], table.column_names).to_pylist()
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _described(reject: Reject) -> str:
    column = f", column {reject['column']}" if reject["column"] else ""
    return f"  {reject['file']}, line {reject['line']}{column}: {reject['reason']}"


def preview(
    spec: Spec,
    *,
    file: str | None = None,
    day: dt.date | None = None,
    limit: int = 0,
    output: Callable[[str], None],
    warn: Callable[[str], None],
    enriching: Callable[[dt.date | None], Callable[[pa.Table], pa.Table]] | None = None,
) -> None:
    """Give `limit` rows, or all for 0. Raises DataError where a run would stop.

    `enriching` is given the rows' day, and gives a function that adds their made columns.
    """
    partition = None if file else _peek(spec, day)
    enrich = enriching(partition.date if partition else day) if enriching else lambda rows: rows
    shown = read = rejected = 0
    first_rejects: list[Reject] = []
    warned: set[str] = set()
    is_whole = True
    for batch in _batches(spec, partition, file or "", _FEW_BYTES if limit else PIECE_BYTES, warn):
        if limit and shown == limit:
            is_whole = False
            break
        for warning in sorted(set(batch.warnings) - warned):
            warn(warning)
        warned.update(batch.warnings)
        table = enrich(batch.table).slice(0, limit - shown if limit else None)
        for at in range(0, table.num_rows, _PRINTED_AT_ONCE):
            output(json_lines(table.slice(at, _PRINTED_AT_ONCE)))
        shown, rejected = shown + table.num_rows, rejected + len(batch.rejects)
        read += len(batch.lines) + len(batch.rejects)
        first_rejects += batch.rejects[: _REJECTS_SHOWN - len(first_rejects)]
        if limit and not shown and rejected > 10_000:
            break
    if not read:
        warn("There are no rows." + (" Try another --date." if spec.source.is_dated else ""))
    if not rejected:
        return
    rows = f"{read:,} rows" if is_whole else f"the first {read:,} rows"
    lines = [f"{rejected:,} of {rows} were rejected.", *map(_described, first_rejects)]
    if is_whole and rejected > spec.source.allowed_rejects(read):
        lines.append("Fix the data or the column's type, or raise `source.max_rejected`.")
        raise DataError("\n".join(lines))
    warn("\n".join(lines))
