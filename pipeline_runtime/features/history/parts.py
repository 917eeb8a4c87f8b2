"""What a state keeps for its statistics, and how each such part merges.

One merge turns events into a day's state, several states of a day into one, and days into a span.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.row_hashes import hash_values
from pipeline_runtime.features.history.spans import Spans, expand
from pipeline_runtime.features.keys import Ints
from pipeline_runtime.spec.history import History

Columns = dict[str, Any]


class Part(NamedTuple):
    of_events: Callable[[pa.Array, Ints], Columns]  # from their values and times, one entry each
    merge: Callable[[Spans, History], Columns]  # one entry for each span


def _numbers(values: pa.Array) -> np.ndarray:
    return np.asarray(values.cast(pa.float64(), safe=False).fill_null(0).to_numpy())


def _lists(values: Any, lengths: Ints) -> pa.Array:
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), values)


def _singles(values: Any) -> pa.Array:
    return _lists(values, np.ones(len(values), np.int64))


def _merge_squares(spans: Spans, _: History) -> Columns:
    """The sum of the squared distances from the mean."""
    counts, sums, within = (spans.entries.values(name) for name in ("count", "sum", "squares"))
    means, mean = sums / np.maximum(counts, 1), spans.sum / np.maximum(spans.count, 1)
    whole = spans.reduce(np.add, within + sums * means)
    squares = whole - spans.sum * mean
    # That subtraction loses precision when values are large and close together, so those spans are
    # summed again, as distances from their mean.
    close = np.flatnonzero(spans.has_rows & (squares < 1e-6 * whole))
    at, runs = expand(spans.start[close], spans.stop[close])
    gaps = within[at] + counts[at] * np.square(means[at] - mean[close][runs])
    squares[close] = np.bincount(runs, gaps, len(close))
    return {"squares": squares}


def _extreme(name: str, function: np.ufunc) -> Part:
    def merge(spans: Spans, _: History) -> Columns:
        found = spans.reduce(function, spans.entries.values(name))
        return {name: pa.array(found.astype(spans.entries.column(name).to_numpy().dtype))}

    def of_events(values: pa.Array, _: Ints) -> Columns:
        is_time = pa.types.is_timestamp(values.type)
        return {name: (values.cast(pa.int64()) if is_time else values).fill_null(0)}

    return Part(of_events, merge)


def _merge_last(spans: Spans, _: History) -> Columns:
    """The value with the latest time. Of equal times, that which came last."""
    entries, times = spans.entries, spans.entries.values("time")
    by_time = np.argsort(times, kind="stable")
    ranks = np.empty_like(by_time)
    ranks[by_time] = np.arange(len(by_time))
    newest = by_time[spans.reduce(np.maximum, ranks)]
    places = pa.array(np.append(entries.order, 0)[newest], mask=~spans.has_rows)
    return {"last": entries.column("last").take(places), "time": times[newest].astype(np.int64)}


def _merge_distinct(spans: Spans, _: History) -> Columns:
    hashes, offsets = spans.entries.items("distinct")
    at, runs = expand(offsets[spans.start], offsets[spans.stop])
    values = hashes.to_numpy()[at]
    order = np.lexsort([values, runs])
    values, is_new = values[order], np.ones(len(order), bool)
    is_new[1:] = (values[1:] != values[:-1]) | (runs[1:] != runs[:-1])
    lengths = np.bincount(runs[is_new], minlength=len(spans.start))
    return {"distinct": _lists(values[is_new], lengths)}


def _merge_recent(spans: Spans, history: History) -> Columns:
    """The last values by time, oldest first."""
    (values, offsets), (stamps, _) = (spans.entries.items(n) for n in ("recent", "recent times"))
    times, start, stop = stamps.to_numpy(), offsets[spans.start], offsets[spans.stop]
    # Only a span with a late row in it has to be sorted whole.
    falls = np.concatenate([[0, 0], np.cumsum(times[1:] < times[:-1])])
    is_sorted = falls[stop] == falls[np.minimum(start + 1, stop)]
    start = np.where(is_sorted, np.maximum(start, stop - history.max_length), start)
    at, runs = expand(start, stop)
    if not is_sorted.all():
        at = at[np.lexsort([times[at], runs])]
    ends, lengths = np.cumsum(stop - start), np.minimum(stop - start, history.max_length)
    at = at[expand(ends - lengths, ends)[0]]
    return {"recent": _lists(values.take(at), lengths), "recent times": _lists(times[at], lengths)}


SUM = Part(lambda values, _: {"sum": _numbers(values)}, lambda spans, _: {"sum": spans.sum})
SQUARES = Part(lambda _, times: {"squares": np.zeros(len(times))}, _merge_squares)
MIN = _extreme("min", np.minimum)
MAX = _extreme("max", np.maximum)
LAST = Part(lambda values, times: {"last": values, "time": times}, _merge_last)
DISTINCT = Part(lambda values, _: {"distinct": _singles(hash_values(values))}, _merge_distinct)
RECENT = Part(
    lambda values, times: {"recent": _singles(values), "recent times": _singles(times)},
    _merge_recent,
)
