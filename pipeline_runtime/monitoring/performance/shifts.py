"""Finds inputs that matter and have left the live model's training data. It needs no labels.

A change is measured from the training rows, so a slow slide adds up. Chance is measured from one
training day to the next, so a slide does not widen it, while a column that jumps about by nature,
such as the day's weather, is not reported.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline_runtime.artifacts.column_summaries import ColumnSummary
from pipeline_runtime.monitoring.checks.measures import number, quoted
from pipeline_runtime.monitoring.performance import drift
from pipeline_runtime.monitoring.performance.input_checks import InputCheck, Measure, Shift

Columns = Mapping[str, ColumnSummary]

# The least change that is reported, as a share of the rows. A storm moves a whole distribution by
# a third, but real data seldom piles up on one value, as a default or a stuck sensor does.
_LEAST_CHANGE: dict[Measure, float] = {"distance": 0.4, "value": 0.07, "missing": 0.15}
# A value or a gap must also have become this many times as common.
_LEAST_GROWTH = 2.0
# A change must be this many times what the training days show from one day to the next.
_BEYOND_CHANCE = 1.5
# And this many standard errors of a share. For a distance, that of a half: one sample in a thousand
# has such a Kolmogorov-Smirnov distance by chance.
_STANDARD_ERRORS = 4.0
# Of the training days, so that a long window costs no more than this.
_DAYS_COMPARED = 56
# With this many steps from day to day, the largest is passed over: it may be the fault itself.
_STEPS_TO_TRIM = 4
# A column matters if shuffling it raises the loss by this share.
_LEAST_IMPORTANCE = 0.02


def _of_distance(name: str, usual: ColumnSummary, own: ColumnSummary) -> Shift | None:
    distance = drift.distance(usual, own)
    return None if distance is None else Shift(column=name, measure="distance", share=distance)


def _of_missing(name: str, usual: ColumnSummary, own: ColumnSummary) -> Shift | None:
    share, before = own.missing / own.rows, usual.missing / usual.rows
    return Shift(column=name, measure="missing", share=share, usual=before)


def _risen_most(shares: NDArray[np.float64], before: NDArray[np.float64]) -> int:
    return int(np.where(shares >= _LEAST_GROWTH * before, shares - before, 0).argmax())


def _of_value(name: str, usual: ColumnSummary, own: ColumnSummary) -> Shift | None:
    """Of the values that have become much commoner, the one whose share has risen most."""
    if drift.distance(usual, own) is None:
        return None
    if own.categories and usual.categories:
        tokens = list(own.categories.counts)
        shares = np.array(list(own.categories.counts.values())) / own.categories.total
        before = np.array([usual.categories.counts.get(t, 0) for t in tokens])
        before = before / usual.categories.total
        at = _risen_most(shares, before)
        value = quoted(tokens[at])
    else:
        assert own.numbers and usual.numbers
        sketch, earlier = drift.alike(own.numbers.sketch, usual.numbers.sketch)
        points, shares = sketch.values, sketch.weights / sketch.weights.sum()
        before = earlier.shares_up_to(points) - earlier.shares_up_to(np.nextafter(points, -np.inf))
        at = _risen_most(shares, before)
        value = number(points[at], 7)
    return Shift(column=name, measure="value", share=shares[at], usual=before[at], value=value)


Measuring = Callable[[str, ColumnSummary, ColumnSummary], Shift | None]
_MEASURES: tuple[Measuring, ...] = (_of_distance, _of_value, _of_missing)


def _chance(
    name: str, days: Sequence[ColumnSummary], measuring: Measuring, has_shifted: bool
) -> float:
    """A column that `has_shifted` is not excused by a few training days with the same fault."""
    steps = []
    for one, other in itertools.pairwise(days[-_DAYS_COMPARED:]):
        both_ways = (measuring(name, one, other), measuring(name, other, one))
        steps.append(max((each.change for each in both_ways if each), default=0.0))
    steps.sort()
    if has_shifted:
        del steps[(len(steps) + 1) // 2 :]
    elif len(steps) >= _STEPS_TO_TRIM:
        steps.pop()
    return max(steps, default=0.0)


def _shift_of(
    name: str, days: Sequence[ColumnSummary], own: ColumnSummary, *, has_shifted: bool
) -> Shift | None:
    usual = ColumnSummary.merge(days)
    for measuring in _MEASURES:
        found = measuring(name, usual, own)
        if found is None or found.share < _LEAST_GROWTH * found.usual:
            continue
        counted = own.rows if found.measure == "missing" else own.rows - own.missing
        share = 0.5 if found.measure == "distance" else min(found.share, 0.5)
        error = math.sqrt(share * (1 - share) / max(counted, 1))
        least = max(_LEAST_CHANGE[found.measure], _STANDARD_ERRORS * error)
        if found.change >= least and (
            found.change >= _BEYOND_CHANCE * _chance(name, days, measuring, has_shifted)
        ):
            return found
    return None


def that_matter(importance: Mapping[str, float]) -> list[str]:
    """The most important first."""
    ranked = sorted(importance, key=lambda name: -importance[name])
    return [name for name in ranked if importance[name] >= _LEAST_IMPORTANCE]


def find(
    training: Sequence[Columns], day: Columns, names: Sequence[str], last: InputCheck | None
) -> Iterator[Shift]:
    """`training` is day by day, oldest first. `last` is what was found before this day."""
    shifted = {each.column for each in last.shifts} if last else set()
    for name in names:
        days = [each[name] for each in training if name in each and each[name].rows]
        if not (days and name in day and day[name].rows):
            continue
        if found := _shift_of(name, days, day[name], has_shifted=name in shifted):
            yield found
