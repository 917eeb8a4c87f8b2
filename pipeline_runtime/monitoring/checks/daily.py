"""Columns that describe the day, such as its weather or a promotion.

All of a day's rows share one value, or a few, so the day is one observation however many rows it
has. A new day may bring any value. Only one that no run of days would give is a fault.
"""

import dataclasses
import datetime as dt
import math
import statistics
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pipeline_runtime.artifacts.column_summaries import Categories, ColumnSummary
from pipeline_runtime.artifacts.number_summaries import Numbers
from pipeline_runtime.monitoring.checks import baseline, measures
from pipeline_runtime.monitoring.checks.baseline import Departure
from pipeline_runtime.monitoring.checks.measures import Measurement, number

Past = Mapping[dt.date, ColumnSummary]

# A column that describes the day has at most this many values a day, such as one for each place.
# With more, a day's own values show how much the column varies.
_FEW_VALUES = 12
# Each value must be shared by this many rows. Fewer rows may agree by chance.
_ROWS_PER_VALUE = 5
# A day is a jump if this share of its rows, beyond chance, differs from the usual mix of values.
_JUMP = 0.1
# More than this share of the days must be jumps. Fewer may simply be broken days.
_JUMPY_DAYS = 0.25
# With fewer earlier days, no number is called impossible.
_FEWEST_DAYS = 5
# A wholly missing column stops a run only if it was there for this long. A reading that calm days
# lack may be there for a week by luck.
_WITHOUT_A_GAP = dt.timedelta(days=13)
# A fine reading has this many distinct values per earlier day. A discount or a count has fewer,
# and 0 may well be one of them.
_FINE = 0.5
# 0 is impossible if the nearest value lies this far from it, as a share of the values' range.
_CLEARANCE = 0.25
# A day's mean is suspect once it lies this many ranges of the earlier means from their median.
_RANGES = 4.0


def _counts(column: ColumnSummary) -> Mapping[Any, int]:
    if column.numbers:
        sketch = column.numbers.sketch
        return dict(zip(sketch.values.tolist(), sketch.weights.tolist(), strict=True))
    return column.categories.counts if column.categories else {}


def distinct(column: ColumnSummary) -> int:
    if column.numbers:
        return len(column.numbers.sketch.values)
    return len(column.categories.counts) if column.categories else 0


def describes_the_day(past: Past) -> bool:
    sizes = [size for each in past.values() if (size := distinct(each))]
    if not sizes or statistics.median(sizes) > _FEW_VALUES:
        return False
    days = {day: _counts(each) for day, each in past.items() if distinct(each)}
    rows = np.array([sum(each.values()) for each in days.values()])
    beside_top = rows - [max(each.values()) for each in days.values()]
    # Most days have one value. So does a rare flag, but that differs in only a few rows at a time.
    if not np.median(beside_top):
        return not beside_top.any() or np.median(beside_top[beside_top > 0]) >= _ROWS_PER_VALUE
    if np.median(rows / sizes) < _ROWS_PER_VALUE:
        return False
    values = list(set[Any]().union(*days.values()))
    shares = np.array([[each.get(value, 0) for value in values] for each in days.values()])
    shares = shares / rows[:, None]
    weekdays = np.array([day.weekday() for day in days])
    gaps = _gap(shares, np.median(shares, 0))
    is_jump = gaps > (limits := _JUMP + np.sqrt(sizes / rows))
    for at in np.flatnonzero(is_jump):  # a day that is like others of its weekday is no jump
        peers = (weekdays == weekdays[at]) & (np.arange(len(days)) != at)
        is_jump[at] = not peers.any() or _gap(shares[at], np.median(shares[peers], 0)) > limits[at]
    return bool(is_jump.mean() > _JUMPY_DAYS)


def _gap(shares: Any, usual: Any) -> Any:
    """The share of the rows that would have to change. `usual` need not add up to 1."""
    return np.maximum(shares - usual, 0).sum(-1)


def _missing(own: ColumnSummary, past: Past, date: dt.date) -> Iterator[Measurement]:
    """A gap in a column that never had one. The days just before may be the same outage."""
    shares = {day: each.missing / each.rows for day, each in past.items()}
    share, sound = own.missing / own.rows, dict(shares)
    for day in sorted((each for each in shares if each < date), reverse=True):
        if shares[day] < share / 2:
            break
        del sound[day]
    if max(sound.values(), default=1) < share / 2:
        is_known = share == 1 and date - min(sound) >= _WITHOUT_A_GAP
        yield dataclasses.replace(measures.of_missing(own, past, date), can_stop=is_known)


def _zeroed(own: Numbers, past: Mapping[dt.date, Numbers]) -> Iterator[Measurement]:
    """Exactly 0, in a fine reading that never was so, or came near it."""
    values = np.concatenate([each.sketch.values for each in past.values()])
    is_fine = len(np.unique(values)) >= _FINE * len(past)
    is_clear = min(abs(values)) > _CLEARANCE * np.ptp(values) and (
        min(values) > 0 or max(values) < 0
    )
    # Several places that always differ do not agree on 0 by chance.
    always_differ = all(len(each.sketch.values) > 1 and not each.zeros for each in past.values())
    if own.zeros == own.moments.count and is_fine and (is_clear or always_differ):
        words = f"is 0 in all rows, against a usual {number(float(np.median(values)))}"
        yield Measurement("constant", Departure(0, 1, math.inf), words)


def _scale(own: Numbers, past: Mapping[dt.date, Numbers], date: dt.date) -> Iterator[Measurement]:
    means = np.array([each.moments.mean for each in past.values()])
    # Leave out the lowest and the highest day, so that one broken day can't widen the range.
    low, high = np.sort(means)[[1, -2]]
    if abs(own.moments.mean - np.median(means)) <= _RANGES * (high - low):
        return
    sizes = [size[0] for each in past.values() if (size := each.sketch.magnitude)]
    # What is 0 on most days, as rainfall is, may be of any size on the others. A flag may not.
    is_known = len(sizes) >= len(past) / 2 or not any(sizes)
    if len(sizes) >= _FEWEST_DAYS and is_known and (size := own.sketch.magnitude):
        noise = math.hypot(size[1], baseline.spread(sizes) / math.sqrt(len(sizes)))
        yield from measures.of_scale(own, past, date, noise)


def _zeroed_words(own: Categories, past: Past) -> Iterator[Measurement]:
    tokens = {
        token for each in past.values() if each.categories for token in each.categories.counts
    }
    if own.tokens == {"0"} and tokens and not any(token[:1].isdigit() for token in tokens):
        yield Measurement(
            "constant", Departure(0, 1, math.inf), "is '0' in all rows, and never was"
        )


def measurements(own: ColumnSummary, past: Past, date: dt.date) -> Iterator[Measurement]:
    yield from _missing(own, past, date)
    numbers = {day: e.numbers for day, e in past.items() if e.numbers and e.numbers.moments.count}
    if own.numbers and own.numbers.moments.count and len(numbers) >= _FEWEST_DAYS:
        yield from _zeroed(own.numbers, numbers)
        yield from _scale(own.numbers, numbers, date)
    elif own.categories:
        yield from _zeroed_words(own.categories, past)
