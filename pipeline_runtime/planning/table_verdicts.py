"""Which partitions of the tables fail their checks. One that has no profile yet is taken to pass.

A table changes what is served as much as weights do, so it is checked before it reaches a lookup.
"""

import datetime as dt
import functools
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pipeline_runtime.artifacts.check import Finding
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.table_profile import TABLE_PROFILE, ProfileRecipe, TableProfile
from pipeline_runtime.planning import overrides, point_in_time
from pipeline_runtime.planning import table_measures as measures
from pipeline_runtime.planning.ingests import PlannedRows
from pipeline_runtime.planning.point_in_time import ONE_DAY, Day
from pipeline_runtime.planning.table_measures import Change
from pipeline_runtime.planning.verdicts import FEWEST_DAYS
from pipeline_runtime.spec import Spec, dates
from pipeline_runtime.store.fingerprint import ArtifactRef
from pipeline_runtime.store.store import Store


class TableVerdict(NamedTuple):
    partition: Partition
    findings: tuple[Finding, ...]
    failure: str | None  # why it fails, unless someone has accepted each finding that stops it


class TableChecks:
    """Of one table. `own` has the source's partitions that the run trains on."""

    def __init__(
        self,
        spec: Spec,
        store: Store,
        date: dt.date,
        name: str,
        partitions: Sequence[PlannedRows],
        own: Mapping[Day, PlannedRows],
    ) -> None:
        self._spec, self._store, self._date, self._name, self._own = spec, store, date, name, own
        self._join, self._checks = spec.enrichment.tables[name], spec.table_checks(name)
        self._compared_days = self._checks.baseline_days(spec.window)
        self.profiles: dict[str, tuple[PlannedRows, ArtifactRef]] = {}
        self.verdicts: dict[dt.date, TableVerdict] = {}  # an undated table's is of the run's date
        self._row_days: dict[str, tuple[dt.date, ...]] = {}
        if not (self._compared_days and spec.enrichment.reaches_lookups_or_labels(name)):
            return
        self._overrides = {each.date: each for each in overrides.of_table(store, name, date)}
        if self._join.is_dated:
            self._judge_days({d: each for each in partitions if (d := each.partition.date)})
        elif partitions:
            self._judge_file(partitions[-1], partitions[:-1])

    def passes(self, day: Day) -> bool:
        """The run's own day is never left out: it stops the run."""
        is_kept = day in (None, self._date) or self._checks.failed_days == "keep"
        return is_kept or not self.failure(day)

    def failure(self, day: Day) -> str | None:
        return self.verdicts[day].failure if day in self.verdicts else None

    def row_days(self, table: PlannedRows) -> Iterable[dt.date]:
        """The days on which the events of a partition happened."""
        if table.key not in self._row_days:
            profile = self._profile(table, self._own.get(table.partition.date))
            self._row_days[table.key] = tuple(profile.rows_by_day) if profile else ()
        return self._row_days[table.key]

    def _profile(self, table: PlannedRows, source: PlannedRows | None) -> TableProfile | None:
        recipe = ProfileRecipe(
            rows=table.rows.fingerprint,
            join=self._join,
            timezone=self._spec.timezone,
            source_rows=source.rows.fingerprint if source else None,
        )
        ref = TABLE_PROFILE.ref(recipe, table.key)
        self.profiles[table.key] = table, ref
        found = self._store.find(TABLE_PROFILE, ref.fingerprint)
        return found.facts if found else None

    def _judge_days(self, partitions: Mapping[dt.date, PlannedRows]) -> None:
        found = {day: self._profile(each, self._own.get(day)) for day, each in partitions.items()}
        profiles = {day: profile for day, profile in sorted(found.items()) if profile}
        span = self._compared_days * ONE_DAY
        for day, own in profiles.items():
            near = dates.days_between(day - span, day + span)
            others = {each: profiles[each] for each in near if each in profiles and each != day}
            compare = functools.partial(self._of_partition, day, own, others)
            self._conclude(day, partitions[day].partition, compare)

    def _of_partition(
        self,
        day: dt.date,
        own: TableProfile,
        others: Mapping[dt.date, TableProfile],
        since: dt.date,
    ) -> Iterator[Change]:
        others = {each: profile for each, profile in others.items() if each >= since}
        earlier = {each: profile for each, profile in others.items() if each < day}
        if len(earlier) < FEWEST_DAYS and since == dt.date.min:
            # Too few days come before it, so compare it with later ones too.
            earlier = dict(others)
        if not earlier:
            return
        if self._spec.enrichment.is_snapshot_join(self._name):
            yield from self._of_snapshot(own, list(earlier.values()))
            return
        if self._join.time and self._spec.enrichment.counts_events(self._name):
            yield from measures.of_repeats(own, {d: p for d, p in others.items() if d < day})
        # The same weekday shows the weekly rhythm, whether it comes before or after.
        peers = {each: p for each, p in others.items() if each.weekday() == day.weekday()}
        counts = {each: profile.rows for each, profile in {**peers, **earlier}.items()}
        if own.rows:
            volumes = [each.source_rows for each in earlier.values() if each.source_rows]
            share = (
                own.source_rows / statistics.median(volumes) if own.source_rows and volumes else 1
            )
            yield from measures.of_event_volume(day, own.rows, counts, share)
        elif self._spec.tables[self._name].source.missing_days == "fail":
            empty = {each for each, profile in others.items() if not profile.rows}
            yield from measures.of_empty_days(_run_around(day, empty), counts)
        yield from self._of_values(own, list(earlier.values()), is_snapshot=False)

    def _of_snapshot(self, own: TableProfile, earlier: Sequence[TableProfile]) -> Iterator[Change]:
        yield from measures.of_snapshot_volume(own, earlier)
        yield from measures.of_matches(own, earlier)
        yield from self._of_values(own, earlier, is_snapshot=True)

    def _of_values(
        self, own: TableProfile, earlier: Sequence[TableProfile], *, is_snapshot: bool
    ) -> Iterator[Change]:
        for name in self._spec.enrichment.columns_read(self._name, self._spec.input_columns):
            # New ids are normal, so a key is checked only for missing values here. The match rate
            # covers the rest.
            is_key = name in self._join.key
            for change in measures.of_values(own, earlier, name, is_snapshot=is_snapshot):
                if change.check == "missing" or not is_key:
                    yield change

    def _judge_file(self, current: PlannedRows, replaced: Sequence[PlannedRows]) -> None:
        """An undated table, against the versions that it replaced."""
        version = current.partition.version
        is_new = bool(version and version.is_new and replaced)
        has_events = self._spec.enrichment.counts_events(self._name) and self._join.time
        if not (is_new or has_events):
            return
        newest = self._own[max(self._own, key=str)] if self._own and is_new else None
        own, earlier = self._profile(current, newest), {}
        for each in replaced[-self._compared_days :] if is_new else ():
            profile = self._profile(each, newest if each is replaced[-1] else None)
            if profile and each.partition.version:
                earlier[each.key] = each.partition.version.last_night, profile

        def compare(since: dt.date) -> Iterator[Change]:
            if own and (usual := [each for night, each in earlier.values() if night >= since]):
                yield from self._of_snapshot(own, usual)
            if own and has_events and own.rows_by_day:
                yield from self._of_early_end(own.rows_by_day)

        self._conclude(self._date, current.partition, compare)

    def _of_early_end(self, rows_by_day: Mapping[dt.date, int]) -> Iterator[Change]:
        """A table of events that was exported before the run's date has none for the rest."""
        last, source = max(rows_by_day), self._own.get(None)
        # Events that go on after the source's last row may simply have run out.
        if source and source.partition.newest_day and last > source.partition.newest_day:
            return
        needed = point_in_time.last_counted_day(self._spec.enrichment, self._name, self._date)
        if self._spec.label.table == self._name:
            needed = self._date
        elif not needed or self._spec.tables[self._name].source.missing_days == "skip":
            return
        for change in measures.of_early_end(rows_by_day, needed, self._compared_days):
            words = f"ends on {last}, so later events would read as absent. Give --date {last}"
            yield change._replace(words=f"{words}, or export it again")

    def _findings(self, partition: Partition, changes: Iterable[Change]) -> Iterator[Finding]:
        subject = f"The table {self._name}{f' of {partition.date}' if partition.date else ''}"
        for change in changes:
            warn, stop = self._checks.limits(change.check, change.column)
            if change.size >= min(warn, stop) and change.size > 0:
                yield Finding(
                    check=change.check,
                    column=change.column,
                    table=self._name,
                    level="stop" if change.size >= stop else "warn",
                    message=f"{subject} {change.words}.",
                )

    def _conclude(
        self, day: dt.date, partition: Partition, compare: Callable[[dt.date], Iterable[Change]]
    ) -> None:
        """`compare` holds the partition to the others from a date on.

        A change that someone has accepted stops no later day that is like it.
        """
        earlier = (each for date, each in sorted(self._overrides.items()) if date < day)
        accepted = {finding.key: each.date for each in earlier for finding in each.findings}
        findings = [
            finding
            for finding in self._findings(partition, compare(dt.date.min))
            if finding.key not in accepted
            or finding.key
            in {e.key for e in self._findings(partition, compare(accepted[finding.key]))}
        ]
        override = self._overrides.get(day)
        failures = (
            each.message
            for each in findings
            if each.level == "stop" and not (override and override.accepts(partition, each))
        )
        self.verdicts[day] = TableVerdict(partition, tuple(findings), next(failures, None))


def _run_around(day: dt.date, empty: set[dt.date]) -> list[dt.date]:
    first = last = day
    while first - ONE_DAY in empty:
        first -= ONE_DAY
    while last + ONE_DAY in empty:
        last += ONE_DAY
    return dates.days_between(first, last)


def lost_labels(spec: Spec, checks: Mapping[str, TableChecks], day: dt.date) -> str | None:
    """Why the labels of the source's rows of this day can't be known. None if they can."""
    name = spec.label.table
    if not (name and spec.enrichment.tables[name].is_dated):
        return None
    for each in dates.days_between(day, point_in_time.labels_known_on(spec.enrichment, day)):
        if each in spec.tables[name].source.exclude:
            return f"Its labels are not known: {each} is in `tables.{name}.source.exclude`."
        if failure := checks[name].failure(each):
            return f"Its labels are not known. {failure}"
    return None
