"""The table of history statistics: the parts of a state that each needs, and how it is finished.

The types that each takes and gives are in `spec/history.py`, which loads no NumPy.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.features.history import parts
from pipeline_runtime.features.history.spans import Spans, day_of_code, expand, key_of_code
from pipeline_runtime.features.keys import Ints
from pipeline_runtime.objectives.labels import Mask
from pipeline_runtime.spec.history import History
from pipeline_runtime.spec.history import Statistic as Name

Floats = NDArray[np.float64]

HALF_LIVES = 4  # in the span of a `decayed_mean`
_HALVINGS_AT_ONCE = 500  # a float can be halved about 1,000 times


class Query(NamedTuple):
    """What is asked of some spans, beside their entries."""

    history: History
    today: Ints
    days: int
    overall_mean: Callable[[], Floats]  # of all keys, over the same days


class Statistic(NamedTuple):
    finish: Callable[[Spans, Query], pa.Array]
    needs: tuple[parts.Part, ...] = ()  # every state has `count` and `day`
    is_defined_without_rows: bool = False


def _floats(values: Floats, known: Mask | None = None) -> pa.Array:
    """A feature has 32 bits, so a value beyond their range is missing."""
    fits = np.isfinite(values.astype(np.float32))
    return pa.array(values, pa.float64(), mask=~fits if known is None else ~(fits & known))


def _merged(name: str, part: parts.Part) -> Statistic:
    """A statistic that is one of the part's own columns."""

    def finish(spans: Spans, query: Query) -> pa.Array:
        places = pa.array(np.arange(len(spans.start)), mask=~spans.has_rows)
        return part.merge(spans, query.history)[name].take(places)

    return Statistic(finish, (part,))


def _mean(spans: Spans, query: Query) -> pa.Array:
    smoothing = query.history.smoothing
    prior = smoothing * query.overall_mean() if smoothing else 0
    return _floats((spans.sum + prior) / (spans.count + smoothing))


def _deviation(spans: Spans, query: Query) -> pa.Array:
    """Of the population."""
    squares = parts.SQUARES.merge(spans, query.history)["squares"]
    return _floats(np.sqrt(squares / np.maximum(spans.count, 1)), spans.has_rows)


def _days_since(spans: Spans, query: Query) -> pa.Array:
    return pa.array(query.today - spans.entries.days[spans.stop - 1], mask=~spans.has_rows)


def _days_since_first(spans: Spans, query: Query) -> pa.Array:
    return pa.array(query.today - spans.entries.days[spans.start], mask=~spans.has_rows)


def _active_days(spans: Spans, query: Query) -> pa.Array:
    return pa.array(spans.total(np.diff(spans.entries.codes, prepend=-1) > 0))


def _distinct(spans: Spans, query: Query) -> pa.Array:
    """A value counts in a span where it is first seen there, so no span is listed."""
    if not spans.has_rows.any():
        return pa.array(spans.count)
    hashes, offsets = spans.entries.items("distinct")
    codes = spans.entries.codes[expand(offsets[:-1], offsets[1:])[1]]
    order = np.argsort(hashes.to_numpy(), kind="stable")
    values, codes = hashes.to_numpy()[order], codes[order]
    is_again = (values[1:] == values[:-1]) & (key_of_code(codes[1:]) == key_of_code(codes[:-1]))
    # It is first seen in the spans that end after `opens`, and no later than `closes`.
    opens, closes = codes.copy(), codes + query.days
    opens[1:][is_again] = np.maximum(codes[1:], closes[:-1])[is_again]
    opened, closed = (np.searchsorted(np.sort(each), spans.end) for each in (opens, closes))
    return pa.array(np.where(spans.has_rows, opened - closed, 0))


def _decayed_mean(spans: Spans, query: Query) -> pa.Array:
    """Weights count only against each other, so spans that end in one period can share them."""
    entries, half_life = spans.entries, query.days / HALF_LIVES
    period = int(half_life * _HALVINGS_AT_ONCE)
    periods, found = day_of_code(spans.end) // period, np.zeros(len(spans.start))
    for each in np.unique(periods[spans.has_rows]):
        halvings = ((each + 1) * period - entries.days) / half_life
        weights = 0.5 ** halvings.clip(0, 2 * _HALVINGS_AT_ONCE)
        sums, counts = (spans.reduce(np.add, weights * entries.values(n)) for n in ("sum", "count"))
        found = np.where(periods == each, sums / counts, found)
    return _floats(found, spans.has_rows)


STATISTICS: dict[Name, Statistic] = {
    "count": Statistic(lambda spans, _: pa.array(spans.count), is_defined_without_rows=True),
    "sum": Statistic(lambda spans, _: _floats(spans.sum), (parts.SUM,), True),
    "mean": Statistic(_mean, (parts.SUM,), is_defined_without_rows=True),
    "std": Statistic(_deviation, (parts.SUM, parts.SQUARES)),
    "min": _merged("min", parts.MIN),
    "max": _merged("max", parts.MAX),
    "last": _merged("last", parts.LAST),
    "days_since": Statistic(_days_since),
    "days_since_first": Statistic(_days_since_first),
    "active_days": Statistic(_active_days, is_defined_without_rows=True),
    "distinct": Statistic(_distinct, (parts.DISTINCT,), is_defined_without_rows=True),
    "decayed_mean": Statistic(_decayed_mean, (parts.SUM,)),
    "recent": _merged("recent", parts.RECENT),
}


def parts_of(history: History) -> list[parts.Part]:
    return list(dict.fromkeys(part for name in history.stats for part in STATISTICS[name].needs))
