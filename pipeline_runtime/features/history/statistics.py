"""The table of history statistics: what each keeps for a key's day, and how it is finished.

The types that each takes and gives are in `spec/history.py`, which loads no NumPy.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.row_files import plain
from pipeline_runtime.features.history.spans import Spans
from pipeline_runtime.features.keys import Ints
from pipeline_runtime.objectives.labels import Mask
from pipeline_runtime.spec.history import Statistic as Name

Floats = NDArray[np.float64]


class KeyDays(NamedTuple):
    """Events, and an order in which those of each key and day lie together."""

    values: pa.Array
    times: Ints
    order: Ints
    starts: Ints  # of each key's day, in `order`
    counts: Ints

    def numbers(self) -> Floats:
        return np.asarray(self.values.cast(pa.float64(), safe=False).to_numpy()[self.order])


class Query(NamedTuple):
    """What is asked of some spans, beside their entries."""

    today: Ints
    type: pa.DataType
    smoothing: float
    overall_mean: Callable[[], Floats]  # of all keys, over the same days


class Statistic(NamedTuple):
    finish: Callable[[Spans, Query], pa.Array]
    # The columns that it adds to a state. Every state has `count` and `day`.
    state: Callable[[KeyDays], dict[str, Any]] = lambda days: {}
    is_defined_without_rows: bool = False
    needs_time_order: bool = False


def _floats(values: Floats, known: Mask | None = None) -> pa.Array:
    """A feature has 32 bits, so a value beyond their range is missing."""
    fits = np.isfinite(values.astype(np.float32))
    return pa.array(values, pa.float64(), mask=~fits if known is None else ~(fits & known))


def _sums(days: KeyDays) -> dict[str, Any]:
    return {"sum": np.add.reduceat(days.numbers(), days.starts)}


def _mean(spans: Spans, query: Query) -> pa.Array:
    prior = query.smoothing * query.overall_mean() if query.smoothing else 0
    return _floats((spans.sum + prior) / (spans.count + query.smoothing))


def _squares(days: KeyDays) -> dict[str, Any]:
    sums = _sums(days)["sum"]
    gaps = days.numbers() - np.repeat(sums / days.counts, days.counts)
    return {"sum": sums, "squares": np.add.reduceat(np.square(gaps), days.starts)}


def _deviation(spans: Spans, query: Query) -> pa.Array:
    """Of the population."""
    counts, sums, within = (spans.entries.values(name) for name in ("count", "sum", "squares"))
    means, mean = sums / np.maximum(counts, 1), spans.sum / np.maximum(spans.count, 1)
    whole = spans.reduce(np.add, within + sums * means)
    squares = whole - spans.sum * mean
    # That subtraction loses precision when values are large and close together, so those spans are
    # summed again, as distances from their mean.
    close = np.flatnonzero(spans.has_rows & (squares < 1e-6 * whole))
    lengths = (spans.stop - spans.start)[close]
    starts = np.cumsum(lengths) - lengths
    at = np.arange(lengths.sum()) + np.repeat(spans.start[close] - starts, lengths)
    gaps = means[at] - np.repeat(mean[close], lengths)
    squares[close] = np.add.reduceat(within[at] + counts[at] * np.square(gaps), starts)
    return _floats(np.sqrt(squares / np.maximum(spans.count, 1)), spans.has_rows)


def _extreme_state(name: str, function: np.ufunc, days: KeyDays) -> dict[str, Any]:
    found = function.reduceat(days.values.to_numpy()[days.order], days.starts)
    return {name: pa.array(found, days.values.type)}


def _extreme_value(name: str, function: np.ufunc, spans: Spans, query: Query) -> pa.Array:
    found = spans.reduce(function, spans.entries.values(name))
    return pa.array(found, query.type, mask=~spans.has_rows)


def _extreme(name: str, function: np.ufunc) -> Statistic:
    return Statistic(
        functools.partial(_extreme_value, name, function),
        functools.partial(_extreme_state, name, function),
    )


def _last_state(days: KeyDays) -> dict[str, Any]:
    last = days.order[days.starts + days.counts - 1]
    return {"last": plain(days.values.take(last)), "time": days.times[last]}


def _last(spans: Spans, query: Query) -> pa.Array:
    """The value with the latest time. Of equal times, that which came last."""
    by_time = np.argsort(spans.entries.values("time"), kind="stable")
    ranks = np.empty_like(by_time)
    ranks[by_time] = np.arange(len(by_time))
    newest = np.where(spans.has_rows, by_time[spans.reduce(np.maximum, ranks)], 0)
    return spans.entries.take("last", spans.entries.order[newest], spans.has_rows)


def _days_since(spans: Spans, query: Query) -> pa.Array:
    return pa.array(query.today - spans.entries.values("day")[spans.stop - 1], mask=~spans.has_rows)


STATISTICS: dict[Name, Statistic] = {
    "count": Statistic(lambda spans, _: pa.array(spans.count), is_defined_without_rows=True),
    "sum": Statistic(lambda spans, _: _floats(spans.sum), _sums, is_defined_without_rows=True),
    "mean": Statistic(_mean, _sums, is_defined_without_rows=True),
    "std": Statistic(_deviation, _squares),
    "min": _extreme("min", np.minimum),
    "max": _extreme("max", np.maximum),
    "last": Statistic(_last, _last_state, needs_time_order=True),
    "days_since": Statistic(_days_since),
}
