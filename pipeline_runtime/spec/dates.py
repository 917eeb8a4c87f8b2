"""Which day a run processes, and which days it reads. The time is always passed in."""

import datetime as dt
import re
from zoneinfo import ZoneInfo

from pipeline_runtime.errors import SpecError

DATE_FIELD = re.compile(r"\{date(?::([^}]+))?\}")
_DAY = dt.timedelta(days=1)
_EPOCH = dt.date(1970, 1, 1)


def parse_date(text: str | dt.date) -> dt.date:
    if isinstance(text, dt.datetime):
        return text.date()
    if isinstance(text, dt.date):
        return text
    try:
        return dt.date.fromisoformat(text.strip())
    except ValueError:
        raise SpecError(f"{text!r} is not a date. Write it as YYYY-MM-DD.") from None


def day_before(moment: dt.datetime, timezone: str) -> dt.date:
    """The last whole day at `moment`: the date of a run that was given none."""
    return moment.astimezone(ZoneInfo(timezone)).date() - _DAY


def day_bounds(day: dt.date, timezone: str) -> tuple[dt.datetime, dt.datetime]:
    """The day's first instant, and the next day's."""
    zone = ZoneInfo(timezone)
    return (
        dt.datetime.combine(day, dt.time(), zone),
        dt.datetime.combine(day + _DAY, dt.time(), zone),
    )


def days_between(first: dt.date, last: dt.date) -> list[dt.date]:
    """Both ends included."""
    return [first + n * _DAY for n in range((last - first).days + 1)]


def days_ending(last: dt.date, count: int) -> list[dt.date]:
    return days_between(last - (count - 1) * _DAY, last)


def refit_date(day: dt.date, every: int) -> dt.date:
    """The latest date up to `day` whose days since 1970 divide by `every`."""
    return day - (day - _EPOCH).days % every * _DAY
