"""The versions of an undated table, so that a row sees the one that stood on its own day.

    STORE/NAME/table_versions/TABLE-DIGEST/DATE.json

Each is named by the day after which rows see it. The file has been overwritten since, so an earlier
version is read from its typed rows. A version is recorded only once it has passed its checks.
"""

import datetime as dt

from pipeline_runtime.artifacts.partitions import Partition, Version
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.planning.overrides import data_digest
from pipeline_runtime.planning.point_in_time import ONE_DAY
from pipeline_runtime.sources.discovery.expired import ExpiredDays
from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_as
from pipeline_runtime.store.fingerprint import digest
from pipeline_runtime.store.store import Store

FIRST = dt.date.min  # rows from before the first run can only be given the first version


class _Recorded(Frozen):
    partition: Partition
    last_night: dt.date  # the newest date whose run found it


class TableVersions:
    def __init__(self, spec: Spec, name: str, store: Store) -> None:
        self._spec, self._name, self._join = spec, name, spec.enrichment.tables[name]
        # With another key or time it is another table, whose past begins anew.
        matched = [(c, self._join.columns[c].type) for c in (*self._join.key, self._join.time) if c]
        self._folder = store.path("table_versions", f"{name}-{digest(matched)[:8]}")

    @property
    def _has_past(self) -> bool:
        spec, name = self._spec, self._name
        rows_have_days = spec.source.is_dated or spec.time is not None
        is_joined = name in spec.enrichment.joined
        return rows_have_days and is_joined and spec.tables[name].changes == "news"

    def _path(self, day: dt.date) -> str:
        return files.join(self._folder, f"{day}.json")

    def _days(self) -> list[dt.date]:
        names = (name for name in files.names(self._folder) if name.endswith(".json"))
        return sorted(dt.date.fromisoformat(name.removesuffix(".json")) for name in names)

    def recorded(self, row_day: dt.date) -> dict[dt.date, _Recorded]:
        """The versions that rows from this day on can see, oldest first. The newest is one."""
        days = self._days()
        days = [day for day in days if day < row_day][-1:] + [d for d in days if d >= row_day]
        return {day: found for day in days if (found := read_as(_Recorded, self._path(day)))}

    def last_night(self) -> dt.date | None:
        return next((each.last_night for each in self.recorded(dt.date.max).values()), None)

    def partitions(
        self,
        current: Partition,
        expired: ExpiredDays,
        row_day: dt.date,
        date: dt.date,
        *,
        is_backfill: bool,
    ) -> list[Partition]:
        """The earlier versions that a run needs, oldest first, and then the file as it is now."""
        recorded = self.recorded(row_day)
        last = recorded[max(recorded)] if recorded else None
        is_new = last is None or data_digest(last.partition) != data_digest(current)
        kept = {
            day: each
            for day, each in recorded.items()
            if data_digest(each.partition) == data_digest(current)
            or expired.stand_in(each.partition)
        }
        seen = {day: data_digest(each.partition) for day, each in kept.items() if day <= date}
        if is_new and last and (day := self._seen_after(last, date, is_backfill)):
            seen[day] = data_digest(current)
        # If the store has lost the oldest version, older rows get the oldest one that is left.
        seen = seen or {FIRST: data_digest(current)}
        if min(seen) >= row_day:
            seen[FIRST] = seen.pop(min(seen))

        def days_of(partition: Partition) -> tuple[dt.date, ...]:
            own = (day for day, data in seen.items() if data == data_digest(partition))
            return tuple(sorted(own)) if self._has_past else ()

        earlier: dict[str, Partition] = {}
        for each in kept.values():
            data = data_digest(each.partition)
            if data != data_digest(current):
                found = expired.stand_in(each.partition, f"{current.key}@{data[:8]}")
                assert found
                version = Version(seen_after=days_of(found), last_night=each.last_night)
                earlier.pop(data, None)
                earlier[data] = found.model_copy(update={"version": version, "notes": ()})
        is_counted = self._spec.enrichment.counts_events(self._name)
        is_read = days_of(current) or is_counted or not self._has_past
        version = Version(
            seen_after=days_of(current), last_night=date, is_new=is_new and bool(is_read)
        )
        return [*earlier.values(), current.model_copy(update={"version": version})]

    def _seen_after(self, last: _Recorded, date: dt.date, is_backfill: bool) -> dt.date | None:
        """For a file that has changed. None if the run's rows are all from before it."""
        if date < last.last_night:
            return None
        # Without `time`, the change is dated by the run that finds it. A backfill runs too long
        # after its date for that.
        if not self._join.time:
            return None if is_backfill else date
        # `time` keeps a row from seeing later values, so this version can also serve the days that
        # had no run.
        if self._join.serve == "request":
            return last.last_night
        return min(last.last_night + ONE_DAY, date)

    def record(self, current: Partition, date: dt.date) -> None:
        """Note what the run for `date` found, unless a later run has found another version."""
        assert current.version
        for last in self.recorded(dt.date.max).values():
            is_superseded = data_digest(last.partition) != data_digest(current)
            if last.last_night > date or (is_superseded and not current.version.is_new):
                return
        day = max(current.version.seen_after, default=FIRST)
        if self._has_past and not current.version.is_new:
            day = max(self._days(), default=FIRST)
        found = _Recorded(partition=current.model_copy(update={"version": None}), last_night=date)
        files.write_bytes(self._path(day), encode_document(found))
        for later in (each for each in self._days() if each > day):
            files.remove(self._path(later))
