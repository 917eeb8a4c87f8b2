"""`schedule`: a cron expression, or one of Airflow's presets."""

import datetime as dt
import itertools

from croniter import croniter

_PRESETS = {"@quarterly": "0 0 1 */3 *"}  # Airflow has this one, and croniter lacks it
# Counting this many days on which it fires covers every month of a monthly schedule.
_DAYS_SAMPLED = 40


def cron(schedule: str, start: dt.datetime) -> croniter:
    return croniter(_PRESETS.get(schedule, schedule), start)


def longest_gap(schedule: str) -> dt.timedelta | None:
    """Between two days on which it fires. None if it is not a schedule."""
    days = [dt.date(2000, 1, 1)]
    try:
        for _ in range(_DAYS_SAMPLED):
            end = dt.datetime.combine(days[-1], dt.time(23, 59, 59))
            days.append(cron(schedule, end).get_next(dt.datetime).date())
    except (ValueError, KeyError):
        return None
    return max(later - earlier for earlier, later in itertools.pairwise(days[1:]))
