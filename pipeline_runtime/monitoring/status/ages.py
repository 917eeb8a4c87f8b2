"""How old the live model's weights and lookups are, and how old they may be."""

import datetime as dt
from dataclasses import dataclass

from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.dates import day_bounds
from pipeline_runtime.spec.durations import duration_text

_DAY = dt.timedelta(days=1)
# One night that fails or is held is no cause for alarm, and the run after it needs time to end.
_GAPS_ALLOWED = 2


@dataclass(frozen=True)
class Limit:
    span: dt.timedelta
    words: str


def since(spec: Spec, date: dt.date, now: dt.datetime) -> dt.timedelta:
    """Since that day ended."""
    return max(now - day_bounds(date, spec.timezone)[1], dt.timedelta())


def words(elapsed: dt.timedelta) -> str:
    count, unit = (elapsed.days, "day") if elapsed.days else (elapsed.seconds // 3600, "hour")
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def of_schedule(spec: Spec) -> Limit | None:
    if spec.schedule is None:
        return None
    from pipeline_runtime.spec.schedule import longest_gap  # most commands have no use for cron

    if (gap := longest_gap(spec.schedule)) is None:
        return None
    span = _GAPS_ALLOWED * gap + _DAY
    return Limit(span, f"the schedule allows {duration_text(span)}")


def of_weights(spec: Spec) -> Limit | None:
    if (span := spec.gate.max_age) is not None:
        return Limit(span, f"`gate.max_age` is {duration_text(span)}")
    limit = of_schedule(spec)
    return limit and Limit(limit.span, f"{limit.words}, unless `gate.max_age` is set")


def of_lookups(spec: Spec) -> Limit | None:
    """They are made on every night, so a long `gate.max_age` does not excuse them."""
    limits = filter(None, [of_schedule(spec), of_weights(spec)])
    return min(limits, key=lambda each: each.span, default=None)
