"""Shares a file's rows out among the days of `source.date_column`, in one pass over the file."""

import datetime as dt
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline_runtime.artifacts.partitions import InputFile, Selection
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.sources import days
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.sources.pieces import Span
from pipeline_runtime.sources.reader import conventions_of, typed_parts
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store.fingerprint import digest

# Two files share this many rows at an end only if those rows were exported twice.
_ROWS_AT_AN_END = 4


class DayRows(Frozen):
    digest: str  # of the rows with their lines, since both are stored
    rows: int
    first: int
    last: int
    first_rows: tuple[int, ...]  # the hashes of their values
    last_rows: tuple[int, ...]


class Index(Frozen):
    by_day: dict[dt.date, DayRows]
    dayless: int = 0
    first_dayless: str = ""

    def select(self, file: InputFile, day: dt.date, others: Sequence[dt.date]) -> InputFile | None:
        """The rows of the day, and those of `others` with them. None if there are none."""
        others = tuple(sorted(self.by_day.keys() & others))
        if not (entries := [self.by_day[each] for each in (day, *others) if each in self.by_day]):
            return None
        lines = min(each.first for each in entries), max(each.last for each in entries)
        rows = Selection(day=day, other_days=others, lines=lines, file_digest=file.digest)
        own = digest([each.digest for each in entries]) if others else entries[0].digest
        return file.model_copy(update={"digest": own, "selection": rows})


@dataclass
class _Tally:
    first: int
    last: int = 0
    rows: int = 0
    accepted: Any = field(default_factory=hashlib.sha256)
    rejected: Any = field(default_factory=hashlib.sha256)
    first_rows: tuple[int, ...] = ()
    last_rows: tuple[int, ...] = ()

    def accept(self, hashes: Any) -> None:
        """For each row, the hash of its values and its line."""
        self.accepted.update(hashes.tobytes())
        self.first_rows += tuple(hashes[: _ROWS_AT_AN_END - len(self.first_rows), 0].tolist())
        self.last_rows = (*self.last_rows, *hashes[-_ROWS_AT_AN_END:, 0].tolist())[
            -_ROWS_AT_AN_END:
        ]

    def entry(self) -> DayRows:
        both = hashlib.sha256(self.accepted.digest() + self.rejected.digest()).hexdigest()
        return DayRows(
            digest=both,
            rows=self.rows,
            first=self.first,
            last=self.last,
            first_rows=self.first_rows,
            last_rows=self.last_rows,
        )


def _groups(ordinals: days.Ordinals) -> list[tuple[int, Any]]:
    """Each day, with the places of its rows in order."""
    order = np.argsort(ordinals, kind="stable")
    each, starts = np.unique(ordinals[order], return_index=True)
    return [
        pair for pair in zip(each.tolist(), np.split(order, starts[1:]), strict=False) if pair[0]
    ]


def build(read_options: ReadOptions, file: InputFile, kind: str) -> Index:
    tallies: dict[int, _Tally] = {}
    dayless, first = 0, ""
    of_dates = conventions_of(days.dates_alone(read_options), file, kind)
    of_rows = conventions_of(read_options, file, kind)
    for raw in readers.module(kind).read(days.with_dates(read_options), Span(file)):
        ordinals, dates = days.days_of(read_options, of_dates, raw, file)
        dayless += len(dates.rejects)
        for reject in () if first else dates.rejects[:1]:
            first = f" (line {reject['line']}: {reject['reason'].split(' is not allowed')[0]})"
        for day, at in _groups(ordinals):
            tally = tallies.setdefault(day, _Tally(int(raw.lines[at[0]])))
            tally.last, tally.rows = int(raw.lines[at[-1]]), tally.rows + len(at)
        day_at = ordinals[ordinals > 0], raw.lines[ordinals > 0]
        for batch in typed_parts(read_options, of_rows, days.rows_where(raw, ordinals > 0), file):
            columns = [batch.table[name] for name in sorted(batch.table.column_names)]
            hashes = np.column_stack([days.row_hashes(columns), batch.lines.astype(np.uint64)])
            for day, at in _groups(day_at[0][np.searchsorted(day_at[1], batch.lines)]):
                tallies[day].accept(hashes[at])
            for reject in batch.rejects:
                day = day_at[0][np.searchsorted(day_at[1], reject["line"])]
                tallies[day].rejected.update(repr(reject).encode())
    by_day = {dt.date.fromordinal(day): tally.entry() for day, tally in tallies.items()}
    return Index(by_day=by_day, dayless=dayless, first_dayless=first)
