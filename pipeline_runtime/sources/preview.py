"""Shows a source's typed rows as JSON Lines, reading no more of it than it must."""

import datetime as dt
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.dates import DATE_FIELD, day_before, fill_date
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.sources import formats
from pipeline_runtime.sources.pieces import PIECE_BYTES, Batch, Reading, Reject, Span
from pipeline_runtime.sources.reading import input_files, read_file, read_span
from pipeline_runtime.sources.values.outcome import whole
from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files

_FEW_BYTES = 1 << 20
_REJECTS_SHOWN = 5
_PRINTED_AT_ONCE = 10_000


def _latest(pattern: str) -> str:
    """The pattern, for the last day that has files."""

    def any_day(field: re.Match[str]) -> str:
        return re.sub(r"\*+", "*", re.sub(r"%-?\w", "*", field[1] or "*"))

    first = DATE_FIELD.search(pattern)
    assert first
    # One listing says which days are worth a closer look.
    present = "\n".join(files.glob(DATE_FIELD.sub(any_day, pattern)))
    for days in range(-366, 20_000) if present else ():
        day = dt.date.today() - dt.timedelta(days)
        if fill_date(first[0], day) in present and files.glob(path := fill_date(pattern, day)):
            return path
    raise SpecError(f"Nothing matches {pattern} for any day. Check `source.path`.")


def _batches(spec: Spec, file: str | None, day: dt.date | None, size: int) -> Iterator[Batch]:
    reading, source = Reading.of(spec), spec.source
    if file:
        yield from read_file(reading, file, size)
    elif source.is_sql:
        from pipeline_runtime.sources.sql import query_file

        day = day or day_before(dt.datetime.now(dt.UTC), spec.timezone)
        query = query_file(day if source.is_dated else None)
        yield from read_span(reading, Span(query, block_bytes=size), "sql")
    else:
        path = source.path or ""
        if source.is_dated:
            path = fill_date(path, day) if day else _latest(path)
        found = [each for each in input_files(path) if each.name != source.ready_marker]
        for each, kind in formats.of_files(reading, found):
            yield from read_span(reading, Span(each, block_bytes=size), kind)


def _plain(column: Any) -> Any:
    """The column in types that JSON has."""
    column = whole(column)
    if column.type == pa.float32():  # through text, so that 0.1 is not 0.10000000149
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(column.type):
        text = pc.replace_substring(column.cast(pa.timestamp("us")).cast(pa.string()), " ", "T")
        return pc.replace_substring_regex(text, r"(?:\.000000|(\.\d+))$", r"\1Z")
    if column.type == pa.binary():
        size = pc.binary_length(column).cast(pa.string())
        return pc.binary_join_element_wise("<image of", size, "bytes>", " ")
    if column.type == pa.list_(pa.float32()):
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
) -> None:
    """Give `limit` rows, or all for 0. Raises DataError where a run would stop."""
    shown = read = rejected = 0
    first_rejects: list[Reject] = []
    warned: set[str] = set()
    is_whole = True
    for batch in _batches(spec, file, day, _FEW_BYTES if limit else PIECE_BYTES):
        if limit and shown == limit:
            is_whole = False
            break
        for warning in sorted(set(batch.warnings) - warned):
            warn(warning)
        warned.update(batch.warnings)
        table = batch.table.slice(0, limit - shown if limit else None)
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
        lines.append("Mend the data or the column's type, or raise `source.max_rejected`.")
        raise DataError("\n".join(lines))
    warn("\n".join(lines))
