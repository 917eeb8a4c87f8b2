"""The date rule: when a schedule fires, and which day a run processes. It needs no Airflow.

All arithmetic is on the wall clock of the spec's time zone, so a change of clocks can move the
instant at which a run starts but never its day.
"""

import datetime as dt
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from pipeline_runtime.spec import dates
from pipeline_runtime.spec.schedule import cron

_DAY = dt.timedelta(days=1)
_INSTANT = dt.timedelta(seconds=1)


@dataclass(frozen=True, order=True)
class Night:
    """One firing of a schedule."""

    wall: dt.datetime  # what the local clock shows; it has no zone

    @classmethod
    def labelled(cls, label: dt.datetime) -> "Night":
        return cls(label.astimezone(dt.UTC).replace(tzinfo=None) + _DAY)

    @property
    def label(self) -> dt.datetime:
        """Airflow's logical date. In UTC its date, `ds`, is the day that the run processes."""
        return (self.wall - _DAY).replace(tzinfo=dt.UTC)

    @property
    def date(self) -> dt.date:
        return self.label.date()

    def instant(self, timezone: str) -> dt.datetime:
        return self.wall.replace(tzinfo=ZoneInfo(timezone)).astimezone(dt.UTC)


def is_schedule(schedule: str) -> bool:
    """Whether this is a cron expression of five fields, or a preset, that ever fires."""
    try:
        cron(schedule, dt.datetime(2000, 1, 1)).get_next(dt.datetime)
    except (ValueError, KeyError):
        return False
    return len(schedule.split()) in (1, 5)


def _after(schedule: str, wall: dt.datetime) -> Night:
    return Night(cron(schedule, wall).get_next(dt.datetime))


def _first_for(schedule: str, day: dt.date) -> Night:
    """The first firing that processes `day` or a later day."""
    return _after(schedule, dt.datetime.combine(day + _DAY, dt.time()) - _INSTANT)


def next_due(
    schedule: str | None,
    timezone: str,
    last: Night | None,
    earliest: dt.date | None,
    now: dt.datetime,
) -> Night | None:
    """The next scheduled run. Missed nights are left out: the latest one's window has the data."""
    if schedule is None:
        return None
    wall = now.astimezone(ZoneInfo(timezone)).replace(tzinfo=None, microsecond=0, fold=0)
    candidates = [Night(cron(schedule, wall + _INSTANT).get_prev(dt.datetime))]
    if last:
        candidates.append(_after(schedule, last.wall))
    if earliest:
        candidates.append(_first_for(schedule, earliest))
    return max(candidates)


def next_in_range(schedule: str | None, last: Night | None, first: dt.date | None) -> Night | None:
    """The next run of a backfill: one for each day, however often the schedule fires."""
    day = last.date + _DAY if last else first
    return _first_for(schedule or "@daily", day) if day else None


def neighbours(schedule: str | None, days: set[dt.date]) -> list[Night]:
    """The other runs that a backfill would have just before and just after those of these days."""
    schedule, found = schedule or "@daily", set()
    for day in days:
        earlier = cron(schedule, dt.datetime.combine(day + _DAY, dt.time())).get_prev(dt.datetime)
        found |= {_first_for(schedule, Night(earlier).date), _first_for(schedule, day + _DAY)}
    return sorted(night for night in found if night.date not in days)


def day_meant(moment: dt.datetime, timezone: str) -> dt.date:
    """The day that a user meant. Airflow turns a bare date into midnight UTC."""
    utc = moment.astimezone(dt.UTC)
    return utc.date() if utc.time() == dt.time() else moment.astimezone(ZoneInfo(timezone)).date()


def run_date(
    *,
    automated: bool,
    given: str | None,
    logical_date: dt.datetime | None,
    run_after: dt.datetime,
    timezone: str,
) -> dt.date:
    """The last day that a run reads.

    It rests on values that Airflow fixes when it creates the run, and never on the clock, so a
    retry after midnight keeps its date. `automated` is for scheduled and backfill runs.
    """
    if automated and logical_date:
        return Night.labelled(logical_date).date
    if given:
        return dates.parse_date(given)
    yesterday = dates.day_before(run_after, timezone)
    # The trigger form fills the logical date with the present, and that day is not over.
    return min(day_meant(logical_date, timezone), yesterday) if logical_date else yesterday
