"""Says whether one figure of a day is out of line with the same figure on earlier days.

A change counts only if it is large (the spec's thresholds) and surprising: well beyond both the
figure's own variation from day to day and the standard error of the day's sample.
"""

import datetime as dt
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pipeline_runtime.artifacts.check import Level

WARN_SPREADS = 3.0  # how surprising a change must be to warn
STOP_SPREADS = 4.0  # and to stop the run
# A share that reaches 100% is a break once this many rows were expected to lie outside it.
_EXPECTED_OUTSIDE = 12
_FEWEST_ROWS = 10
_MAD_TO_DEVIATION = 1.4826

Series = Mapping[dt.date, float]


@dataclass(frozen=True)
class Departure:
    usual: float
    size: float  # in the unit of the thresholds; negative if it is in the harmless direction
    surprise: float  # in spreads

    def level(self, warn: float, stop: float) -> Level | None:
        if self.size >= stop and self.surprise >= STOP_SPREADS:
            return "stop"
        return "warn" if self.size >= min(warn, stop) and self.surprise >= WARN_SPREADS else None


def spread(values: Sequence[float]) -> float:
    """A deviation that a few broken days among `values` can't inflate."""
    middle = statistics.median(values)
    return _MAD_TO_DEVIATION * statistics.median([abs(value - middle) for value in values])


def same_weekday(series: Series, date: dt.date) -> list[float]:
    return [value for day, value in series.items() if day.weekday() == date.weekday()]


def _mildest(
    series: Series, date: dt.date, against: Callable[[list[float]], Departure]
) -> Departure:
    """What is normal for all days, or for this day of the week, is normal."""
    groups = [list(series.values()), same_weekday(series, date)]
    return min((against(group) for group in groups if group), key=lambda each: each.size)


def of_figure(
    value: float, noise: float, series: Series, date: dt.date, *, both_ways: bool = False
) -> Departure:
    """`noise` is the standard error of `value`."""
    width = max(math.hypot(spread(list(series.values())), noise), 1e-9)

    def against(group: list[float]) -> Departure:
        usual = statistics.median(group)
        size = abs(value - usual) if both_ways else value - usual
        return Departure(usual, size, size / width)

    return _mildest(series, date, against)


def _angle(share: float) -> float:
    """On this scale, a share of n rows has the standard error 1 / (2 sqrt n), whatever it is."""
    return math.asin(math.sqrt(min(max(share, 0.0), 1.0)))


def of_share(share: float, rows: int, series: Series, date: dt.date) -> Departure:
    """How far a share of `rows` has risen. One that has become total has the size 1."""
    if rows < _FEWEST_ROWS:
        return Departure(share, 0.0, 0.0)
    width = math.hypot(spread([_angle(each) for each in series.values()]), 0.5 / math.sqrt(rows))

    def against(group: list[float]) -> Departure:
        usual = statistics.median(group)
        # A quarter of the days may have been broken in the same way.
        high = sorted(group)[math.ceil(0.75 * (len(group) - 1))]
        if share >= 1 and rows * (1 - high) >= _EXPECTED_OUTSIDE:
            return Departure(usual, 1.0, math.inf)
        return Departure(usual, share - usual, (_angle(share) - _angle(usual)) / width)

    return _mildest(series, date, against)
