"""The partitions of the joined tables that a run may need."""

import datetime as dt
import functools
from collections.abc import Iterator

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.days import days_used, first_row_day
from pipeline_runtime.planning.point_in_time import ONE_DAY
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.discovery.expired import ExpiredDays
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.sources.discovery.table_versions import FIRST, TableVersions
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.dates import days_between
from pipeline_runtime.spec.enrichment import span_key
from pipeline_runtime.spec.read_options import ReadOptions

_DAYS_AT_ONCE = 7  # of the search for an old snapshot


class TableFinder:
    def __init__(self, spec: Spec, name: str, source_cache: SourceCache) -> None:
        self._spec, self._name, self._source_cache = spec, name, source_cache
        self._join = spec.enrichment.tables[name]
        self.connector = connect(ReadOptions.of_partition(spec, name), source_cache)
        self._expired = ExpiredDays(spec, name, source_cache)

    def partitions(
        self, date: dt.date, required: list[dt.date], *, is_backfill: bool = False
    ) -> list[Partition]:
        first = days_used(self._spec, date)[0]
        found = self.for_rows(first, date, required)
        return self.with_versions(found, first, date, is_backfill=is_backfill)

    def with_versions(
        self, found: list[Partition], first: dt.date, last: dt.date, *, is_backfill: bool
    ) -> list[Partition]:
        """For an undated table, also the earlier versions that the rows of these days saw."""
        if self._join.is_dated or not self._source_cache.store:
            return found
        versions = TableVersions(self._spec, self._name, self._source_cache.store)
        found = versions.partitions(
            found[0], self._expired, self._first_row_day(first), last, is_backfill=is_backfill
        )
        columns = self._spec.enrichment.columns_read(self._name, self._spec.input_columns)
        for each in (each for each in found if each.version and each.version.seen_after):
            fix = f"set `tables.{self._name}.changes: corrections` to give old rows the new file"
            self._expired.require(each, columns, "The join", fix)
        return found

    def _first_row_day(self, first: dt.date | None) -> dt.date:
        return first_row_day(self._spec, first) if first and self._spec.source.is_dated else FIRST

    def for_rows(self, first: dt.date, last: dt.date, required: list[dt.date]) -> list[Partition]:
        """All that the rows of these days can see. The table must have the `required` days."""
        if not self._join.is_dated:
            if not (found := self._found([last])):
                lack = self.connector.lacks(last)
                raise SpecError(f"No data for the table {self._name}: {lack}. Check its `source`.")
            return list(found.values())
        start = first_row_day(self._spec, first)
        days = days_between(
            min(*self._first_days(start), last - self._compared_days * ONE_DAY), last
        )
        if self._holds_events:
            self.connector.require_separate_days(days)
        found = self._found(days)
        if self._holds_events:
            found = self._with_expired(found, [day for day in days if day not in required])
        else:
            found = self._with_expired(found, days)
            found = self._older_snapshot(start, found) | found
        self._require(found, required)
        self._require_columns(found, start)
        return [found[day] for day in sorted(found) if day not in self.connector.source.exclude]

    @property
    def _compared_days(self) -> int:
        """How many days before the last its checks go by."""
        spec, name = self._spec, self._name
        is_checked = spec.enrichment.reaches_lookups_or_labels(name)
        return spec.table_checks(name).baseline_days(spec.window) if is_checked else 0

    @property
    def _holds_events(self) -> bool:
        return not self._spec.enrichment.is_snapshot_join(self._name)

    def _first_days(self, row_day: dt.date) -> Iterator[dt.date]:
        rules = self._spec.enrichment
        yield row_day - ONE_DAY
        if self._name in rules.joined and self._join.time:
            yield point_in_time.table_span(rules, self._name, row_day, None)[0]
        for name in (name for name, each in rules.history.items() if each.table == self._name):
            yield point_in_time.history_span(rules, name, row_day)[0]

    def _found(self, days: list[dt.date]) -> dict[dt.date, Partition]:
        return {
            day: each.model_copy(update={"key": f"{self._name}/{each.key}", "table": self._name})
            for day, each in self.connector.partitions(days).items()
        }

    def _older_snapshot(
        self, row_day: dt.date, found: dict[dt.date, Partition]
    ) -> dict[dt.date, Partition]:
        days = days_between(
            *point_in_time.table_span(self._spec.enrichment, self._name, row_day, None)
        )
        while days and not any(day < row_day for day in found):
            week, days = days[-_DAYS_AT_ONCE:], days[:-_DAYS_AT_ONCE]
            found = self._with_expired(self._found(week), week)
        return found

    def _with_expired(
        self, found: dict[dt.date, Partition], days: list[dt.date]
    ) -> dict[dt.date, Partition]:
        self._expired.remember(found)
        if found and not self._holds_events:
            # Files expire oldest first. A snapshot that went before an older one was withdrawn.
            days = [day for day in days if day < min(found)]
        return found | self._expired.among(day for day in days if day not in found)

    def _require_columns(self, found: dict[dt.date, Partition], row_day: dt.date) -> None:
        """Expired days must hold what the rows from `row_day` on take from them."""
        spec, name, join = self._spec, self._name, self._join
        rules, matching = spec.enrichment, [*join.key, *filter(None, [join.time])]
        used = rules.upstream([*spec.input_columns, spec.label.column])
        for day in sorted((day for day in found if found[day].lacking), reverse=True):
            require = functools.partial(self._expired.require, found[day])
            for own, history in rules.history.items():
                if (
                    history.table == name
                    and day >= point_in_time.history_span(rules, own, row_day)[0]
                ):
                    columns = [*matching, *rules.columns_of(history)]
                    require(columns, f"The history {own}", f"shorten {span_key(own)}")
            if (
                name in rules.joined
                and day >= point_in_time.table_span(rules, name, row_day, None)[0]
            ):
                columns = [*matching, *(each for each in join.values if f"{name}_{each}" in used)]
                require(columns, "The join", f"shorten `tables.{name}.max_age`")
            if spec.label.table == name:
                columns = [*matching, *filter(None, [spec.label.table_column])]
                require(columns, "The label", "list the day in the table's `source.exclude`")

    def only_copies(self, first: dt.date | None) -> list[str]:
        """The stored rows that the rows from this day on will need, once raw data has expired."""
        if not self._join.is_dated and self._source_cache.store:
            versions = TableVersions(self._spec, self._name, self._source_cache.store)
            recorded = versions.recorded(self._first_row_day(first)).values()
            return [rows for each in recorded if (rows := self._expired.rows_of(each.partition))]
        if first is None:
            return []
        return self._expired.needed_from(min(self._first_days(first_row_day(self._spec, first))))

    def _require(self, found: dict[dt.date, Partition], days: list[dt.date]) -> None:
        source, key = self.connector.source, f"tables.{self._name}.source"
        absent = [day for day in days if day not in found and day not in source.exclude]
        for day in filter(self.connector.is_unfinished, absent):
            lack = self.connector.lacks(day)
            raise DataError(f"The table {self._name} is not ready: {lack}. Run again when it is.")
        # A snapshot stands until the next, so a gap between snapshots loses nothing.
        is_lacking = self._holds_events or not found
        if absent and is_lacking and source.missing_days == "fail":
            raise DataError(
                f"The table {self._name} has no data for {absent[-1]}: "
                f"{self.connector.lacks(absent[-1])}. Run again when it has arrived, or set "
                f"`{key}.missing_days: skip` if some days have none."
            )
