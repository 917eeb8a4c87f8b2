"""Shares a file's rows out among the days of `source.date_column`, in one pass over the file."""

import datetime as dt
import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline_runtime.artifacts.partitions import InputFile, Selection
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.sources import days, formats
from pipeline_runtime.sources.pieces import Span
from pipeline_runtime.sources.reading import conventions_of, typed_parts
from pipeline_runtime.spec.reading import Reading


class Entry(Frozen):
    digest: str  # of the rows with their lines, since both are stored
    rows: int
    first: int
    last: int


class Index(Frozen):
    by_day: dict[dt.date, Entry]
    dayless: int = 0
    first_dayless: str = ""

    def select(self, file: InputFile, day: dt.date) -> InputFile:
        entry = self.by_day[day]
        rows = Selection(day=day, lines=(entry.first, entry.last), file_digest=file.digest)
        return file.model_copy(update={"digest": entry.digest, "selection": rows})


@dataclass
class _Tally:
    first: int
    last: int = 0
    rows: int = 0
    accepted: Any = field(default_factory=hashlib.sha256)
    rejected: Any = field(default_factory=hashlib.sha256)

    def entry(self) -> Entry:
        digest = hashlib.sha256(self.accepted.digest() + self.rejected.digest()).hexdigest()
        return Entry(digest=digest, rows=self.rows, first=self.first, last=self.last)


def _groups(ordinals: days.Ordinals) -> list[tuple[int, Any]]:
    """Each day, with the places of its rows in order."""
    order = np.argsort(ordinals, kind="stable")
    each, starts = np.unique(ordinals[order], return_index=True)
    return [
        pair for pair in zip(each.tolist(), np.split(order, starts[1:]), strict=False) if pair[0]
    ]


def build(reading: Reading, file: InputFile, kind: str) -> Index:
    tallies: dict[int, _Tally] = {}
    dayless, first = 0, ""
    of_dates = conventions_of(days.dates_alone(reading), file, kind)
    of_rows = conventions_of(reading, file, kind)
    for raw in formats.module(kind).read(days.with_dates(reading), Span(file)):
        ordinals, dates = days.days_of(reading, of_dates, raw, file)
        dayless += len(dates.rejects)
        for reject in () if first else dates.rejects[:1]:
            first = f" (line {reject['line']}: {reject['reason'].split(' is not allowed')[0]})"
        for day, at in _groups(ordinals):
            tally = tallies.setdefault(day, _Tally(int(raw.lines[at[0]])))
            tally.last, tally.rows = int(raw.lines[at[-1]]), tally.rows + len(at)
        day_at = ordinals[ordinals > 0], raw.lines[ordinals > 0]
        for batch in typed_parts(reading, of_rows, days.rows_where(raw, ordinals > 0), file):
            columns = [batch.table[name] for name in sorted(batch.table.column_names)]
            hashes = np.column_stack([days.row_hashes(columns), batch.lines.astype(np.uint64)])
            for day, at in _groups(day_at[0][np.searchsorted(day_at[1], batch.lines)]):
                tallies[day].accepted.update(hashes[at].tobytes())
            for reject in batch.rejects:
                day = day_at[0][np.searchsorted(day_at[1], reject["line"])]
                tallies[day].rejected.update(repr(reject).encode())
    by_day = {dt.date.fromordinal(day): tally.entry() for day, tally in tallies.items()}
    return Index(by_day=by_day, dayless=dayless, first_dayless=first)
