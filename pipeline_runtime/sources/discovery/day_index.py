"""Shares a file's rows out among the days of `source.date_column`, a piece at a time."""

import datetime as dt
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.partitions import InputFile, Partition, Selection
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.sources import days
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.sources.pieces import Piece, Span
from pipeline_runtime.sources.reader import cut, span_conventions, spans_of, typed_parts
from pipeline_runtime.sources.scans import Scan, Scanner
from pipeline_runtime.spec.read_options import ReadOptions

# Two files share this many rows at an end only if those rows were exported twice.
_ROWS_AT_AN_END = 4


class DayRows(Frozen):
    tally: days.Tally  # of the rows with their lines, since both are stored
    rows: int
    first: int
    last: int
    first_rows: tuple[int, ...]  # the hashes of their values
    last_rows: tuple[int, ...]

    def __add__(self, later: "DayRows") -> "DayRows":
        return DayRows(
            tally=self.tally + later.tally,
            rows=self.rows + later.rows,
            first=self.first,
            last=later.last,
            first_rows=(self.first_rows + later.first_rows)[:_ROWS_AT_AN_END],
            last_rows=(self.last_rows + later.last_rows)[-_ROWS_AT_AN_END:],
        )


class Index(Frozen):
    by_day: dict[dt.date, DayRows]
    dayless: int = 0
    first_dayless: str = ""

    def __add__(self, later: "Index") -> "Index":
        by_day = dict(self.by_day)
        for day, entry in later.by_day.items():
            by_day[day] = by_day[day] + entry if day in by_day else entry
        dayless, first = self.dayless + later.dayless, self.first_dayless or later.first_dayless
        return Index(by_day=by_day, dayless=dayless, first_dayless=first)

    def select(self, file: InputFile, day: dt.date, others: Sequence[dt.date]) -> InputFile | None:
        """The rows of the day, and those of `others` with them. None if there are none."""
        others = tuple(sorted(self.by_day.keys() & others))
        if not (entries := [self.by_day[each] for each in (day, *others) if each in self.by_day]):
            return None
        lines = min(each.first for each in entries), max(each.last for each in entries)
        rows = Selection(day=day, other_days=others, lines=lines, file_digest=file.digest)
        own = sum((each.tally for each in entries), days.Tally()).digest
        return file.model_copy(update={"digest": own, "selection": rows})


def _groups(ordinals: days.Ordinals) -> list[tuple[int, Any]]:
    """Each day, with the places of its rows in order."""
    order = np.argsort(ordinals, kind="stable")
    each, starts = np.unique(ordinals[order], return_index=True)
    return [
        pair for pair in zip(each.tolist(), np.split(order, starts[1:]), strict=False) if pair[0]
    ]


def _of_span(read_options: ReadOptions, span: Span, kind: str) -> Iterator[Index]:
    """One for each batch of its rows."""
    of_dates = span_conventions(days.dates_alone(read_options), span, kind)
    of_rows = span_conventions(read_options, span, kind)
    for raw in readers.module(kind).read(days.with_dates(read_options), span):
        ordinals, dates = days.days_of(read_options, of_dates, raw, span.file)
        dated, ordinals = days.rows_where(raw, ordinals > 0), ordinals[ordinals > 0]
        hashes, is_accepted = np.zeros(len(ordinals), np.uint64), np.zeros(len(ordinals), bool)
        for batch in typed_parts(read_options, of_rows, dated, span.file):
            at = np.searchsorted(dated.lines, batch.lines)
            columns = [batch.table[name] for name in sorted(batch.table.column_names)]
            hashes[at], is_accepted[at] = days.row_hashes(columns), True
            at = np.searchsorted(dated.lines, [reject["line"] for reject in batch.rejects])
            hashes[at] = days.row_hashes([pa.array(map(repr, batch.rejects), pa.string())])
        with_lines = days.row_hashes([pa.array(hashes.view(np.int64)), pa.array(dated.lines)])
        by_day = {}
        for day, at in _groups(ordinals):
            accepted = hashes[at[is_accepted[at]]]
            by_day[dt.date.fromordinal(day)] = DayRows(
                tally=days.Tally.of(with_lines[at]),
                rows=len(at),
                first=int(dated.lines[at[0]]),
                last=int(dated.lines[at[-1]]),
                first_rows=accepted[:_ROWS_AT_AN_END].tolist(),
                last_rows=accepted[-_ROWS_AT_AN_END:].tolist(),
            )
        first = ""
        for reject in dates.rejects[:1]:
            first = f" (line {reject['line']}: {reject['reason'].split(' is not allowed')[0]})"
        yield Index(by_day=by_day, dayless=len(dates.rejects), first_dayless=first)


def _of_piece(read_options: ReadOptions, piece: Piece) -> list[Index]:
    """One for each of its files."""
    spans = spans_of(piece)
    return [sum(_of_span(read_options, each, piece.format), Index(by_day={})) for each in spans]


def build(
    read_options: ReadOptions, found: Sequence[InputFile], scanner: Scanner
) -> dict[InputFile, Index]:
    pieces = cut(read_options, Partition(key="", files=tuple(found)), scanner=scanner)
    scans = [Scan(_of_piece, (read_options, piece), piece.size) for piece in pieces]
    indexes = dict.fromkeys(found, Index(by_day={}))
    for piece, parts in zip(pieces, scanner.run(scans, list[Index]), strict=True):
        for file, part in zip(piece.files, parts, strict=True):
            indexes[file] += part
    return indexes
