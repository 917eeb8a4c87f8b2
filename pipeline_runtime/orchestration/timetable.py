"""Airflow's view of the date rule.

No built-in timetable gives "the day before it fires". The interval and partition ones step back
by one firing, which is a week on a weekly schedule, and leave the last date out of a backfill.
Asset events of a partitioned run also start no ordinary DAG.
"""

import datetime as dt
from typing import Any

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable

from pipeline_runtime.orchestration import nights
from pipeline_runtime.orchestration.nights import Night


class DayBeforeTimetable(Timetable):
    """Fires on a cron schedule, for the day before. Without a schedule, it can only backfill."""

    def __init__(self, schedule: str | None, timezone: str) -> None:
        self._schedule, self._timezone = schedule, timezone
        self.can_be_scheduled = schedule is not None
        self.description = (
            f"{schedule} in {timezone}, for the day before" if schedule else "Only when triggered"
        )

    @property
    def summary(self) -> str:
        return self._schedule or "None"

    def serialize(self) -> dict[str, Any]:
        return {"schedule": self._schedule, "timezone": self._timezone}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> "DayBeforeTimetable":
        return cls(data["schedule"], data["timezone"])

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return DataInterval.exact(run_after)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        interval = last_automated_data_interval
        last = Night.labelled(_plain(interval.start)) if interval else None
        earliest, latest = (
            bound and nights.day_meant(_plain(bound), self._timezone)
            for bound in (restriction.earliest, restriction.latest)
        )
        # Airflow lists a backfill's runs by asking to catch up.
        if restriction.catchup:
            night = nights.next_in_range(self._schedule, last, earliest)
        else:
            now = dt.datetime.now(dt.UTC)
            night = nights.next_due(self._schedule, self._timezone, last, earliest, now)
        if night is None or (latest and night.date > latest):
            return None
        start, end = night.label, night.instant(self._timezone)
        return DagRunInfo.interval(pendulum.instance(start), pendulum.instance(end))


def _plain(moment: dt.datetime) -> dt.datetime:
    """Without pendulum's own arithmetic, which croniter does not expect."""
    return dt.datetime.fromtimestamp(moment.timestamp(), dt.UTC)
