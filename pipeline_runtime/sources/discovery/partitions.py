"""The partitions of a run: its window, the days that it may lack, and splits given by a path."""

import datetime as dt
from collections.abc import Collection

from pipeline_runtime.artifacts.partitions import RECENT_DAYS, Partition
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.days import (
    days_needed,
    days_used,
    first_row_day,
    fit_days,
    window_days,
)
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.discovery import copies, patterns
from pipeline_runtime.sources.discovery.expired import ExpiredDays
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.sources.discovery.tables import TableFinder
from pipeline_runtime.sources.scans import Scanner
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.dates import DATE_FIELD, day_before
from pipeline_runtime.spec.enrichment import span_key
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store.store import Store


class Finder:
    """Lists partitions, each once. With `remember`, digests are kept in the store for next time."""

    def __init__(
        self, spec: Spec, store: Store, *, remember: bool = True, scanner: Scanner | None = None
    ) -> None:
        self._spec, self._source_cache = spec, SourceCache(store, remember, scanner or Scanner())
        self._source = connect(ReadOptions.of(spec), self._source_cache)
        self._expired = ExpiredDays(spec, None, self._source_cache)
        self._tables = [TableFinder(spec, name, self._source_cache) for name in spec.tables]

    def partitions(self, date: dt.date, *, is_backfill: bool = False) -> list[Partition]:
        """All that a run for `date` may read: days in order, splits by path, then tables."""
        spec, held_out = self._spec, self._path_splits(date)
        days = days_needed(spec, date) if spec.source.is_dated else [date]
        if spec.source.is_dated:
            self._source.require_separate_days(days)
        # A file that belongs to a held-out split is never also trained on.
        taken = {file.path for partition in held_out for file in partition.files}
        found = {}
        for day, partition in self._source.partitions(days).items():
            if kept := tuple(file for file in partition.files if file.path not in taken):
                found[day] = partition.model_copy(update={"files": kept})
        if not spec.entities:
            self._require(date, found.keys())
        if spec.source.is_dated and (spec.refit_every > 1 or spec.enrichment.history):
            self._expired.remember(found)
            found = dict(sorted((found | self._expired_days(date, found)).items()))
        if spec.entities:  # events only feed states, so their stored rows are as good as raw ones
            self._require(date, found.keys())
        own = copies.with_warnings(self._source.read_options, [*found.values(), *held_out])
        if spec.time and not spec.source.is_dated:
            own = [self._with_days(each) for each in own]
        required = self._window(date, found.keys())
        tables = (each.partitions(date, required, is_backfill=is_backfill) for each in self._tables)
        return [*own, *(each for found in tables for each in found)]

    def _row_days(self, partition: Partition) -> dict[dt.date, int]:
        from pipeline_runtime.sources.discovery.row_days import (
            row_days,  # parsing a DAG loads no Arrow
        )

        return row_days(self._spec, partition, self._source_cache)

    def _with_days(self, partition: Partition) -> Partition:
        counts, today = self._row_days(partition), dt.date.today() + point_in_time.ONE_DAY
        past = sorted(day for day in counts if day <= today)
        recent = tuple((day, counts[day]) for day in past[-RECENT_DAYS:])
        found = {"newest_day": max(counts, default=None), "recent_rows": recent}
        return partition.model_copy(update=found)

    def default_date(self, now: dt.datetime) -> dt.date:
        """Yesterday or, for an undated source with `time`, the day of its newest row so far."""
        spec, yesterday = self._spec, day_before(now, self._spec.timezone)
        if spec.source.is_dated or not spec.time:
            return yesterday
        try:
            found = [*self._source.partitions([yesterday]).values(), *self._path_splits(yesterday)]
        except (HeadraceError, OSError):  # the run meets this too, and leaves a report of it
            return yesterday
        days = (day for each in found for day in self._row_days(each))
        return max(
            (day for day in days if day <= yesterday + point_in_time.ONE_DAY), default=yesterday
        )

    def newest_day(self, now: dt.datetime) -> dt.date:
        """The last day that has data."""
        day = self._source.peek(None).date if self._spec.source.is_dated else None
        return day or self.default_date(now)

    def _expired_days(
        self, date: dt.date, found: dict[dt.date, Partition]
    ) -> dict[dt.date, Partition]:
        spec, rules = self._spec, self._spec.enrichment
        window = window_days(spec, date)
        needs_raw_data = () if spec.entities else window
        expired = self._expired.among(sorted({*days_used(spec, date)} - {*needs_raw_data, *found}))
        oldest_row = first_row_day(spec, min(window[0], *fit_days(spec, date)))
        for name, history in rules.history.items():
            if history.table:
                continue
            first = point_in_time.history_span(rules, name, oldest_row)[0]
            columns = [*rules.only(rules.feeds(history)).types]
            if rules.is_of_target(history) and spec.label.weight:
                columns.append(spec.label.weight)
            fix = f"shorten {span_key(name)}"
            for day in sorted((day for day in expired if day >= first), reverse=True):
                self._expired.require(expired[day], columns, f"The history {name}", fix)
        return expired

    def only_copies(self) -> list[str]:
        """The stored rows that coming runs will look back on, once their raw data has expired."""
        spec = self._spec
        days = [day for day in self._expired.stored_days if day <= dt.date.today()]
        first = days_used(spec, days[-1])[0] if days else None
        tables = [rows for table in self._tables for rows in table.only_copies(first)]
        if first and (spec.refit_every > 1 or spec.enrichment.looks_back):
            return [*self._expired.needed_from(first), *tables]
        return tables

    def _window(self, date: dt.date, present: Collection[dt.date]) -> list[dt.date]:
        """The days that must have data. A window of `entities` may begin before the events do."""
        first = min(present) if self._spec.entities and present else dt.date.min
        return [day for day in window_days(self._spec, date) if day >= first]

    def _require(self, date: dt.date, present: Collection[dt.date]) -> None:
        spec = self._spec
        window = [day for day in self._window(date, present) if day not in spec.source.exclude]
        absent = [day for day in window if day not in present]
        if not absent:
            return
        lack = self._source.lacks(absent[-1]) or "its files all belong to a split's `path`"
        if not spec.source.is_dated:
            raise SpecError(f"No data: {lack}. Check `source` in the spec.")
        if len(absent) == len(window):
            span = f"{window[0]} to {date}" if len(window) > 1 else str(date)
            raise DataError(f"No data for {span}: {lack}. Check `source`, or give another --date.")
        if spec.source.missing_days == "fail":
            more = f" and {len(absent) - 1} earlier days" if len(absent) > 1 else ""
            raise DataError(
                f"No data for {absent[-1]}{more}: {lack}. Run again when it has arrived, or set "
                "`source.missing_days: skip` if some days have none."
            )
        # `skip` is for days without data. Skipping one that is half written would hide it.
        for day in filter(self._source.is_unfinished, absent):
            raise DataError(f"{day} is not ready: {self._source.lacks(day)}. Run again when it is.")

    def _path_splits(self, date: dt.date) -> list[Partition]:
        partitions = []
        for name, part in self._spec.split.holdouts.items():
            if part.path:
                path = patterns.fill(part.path, date)
                source = connect(ReadOptions.of(self._spec).at(path), self._source_cache)
                if not (found := source.partitions([date])):
                    kind = DataError if DATE_FIELD.search(part.path) else SpecError
                    lack = str(source.lacks(date)).removeprefix("nothing")
                    raise kind(f"Nothing{lack}. Check `split.{name}.path`.")
                partitions.append(found[date].model_copy(update={"key": name, "split": name}))
        if len(partitions) == 2:
            first, second = ({file.path for file in each.files} for each in partitions)
            if both := first & second:
                raise SpecError(f"{min(both)} is in both `split.validation` and `split.test`.")
        return partitions


def find_partitions(
    spec: Spec, date: dt.date, store: Store, *, remember: bool = True, is_backfill: bool = False
) -> list[Partition]:
    return Finder(spec, store, remember=remember).partitions(date, is_backfill=is_backfill)
