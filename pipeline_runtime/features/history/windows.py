"""Merges a history's states over the days before each row's own.

Keys are taken one range of hashes at a time, so memory does not grow with their number. A span is
summed from its own entries, never as a difference of running totals, so a row's result is the
same whichever other rows and days are worked on beside it.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.artifacts.row_hashes import Hashes
from pipeline_runtime.features.history.states import key_name
from pipeline_runtime.features.keys import NO_DAY, Ints
from pipeline_runtime.objectives.labels import Mask
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.enrichment import Enrichment

ENTRIES_AT_ONCE = 250_000  # few enough to stay in the CPU's cache
_DAY_BITS = 21
_SIEVE = np.uint64(2**24 - 1)
_HASHES = 2**64


class _Entries:
    """The states' entries for one range of hashes, sorted by key, day and time."""

    def __init__(self, table: pa.Table, kept: Mask | None) -> None:
        self._table = table
        hashes, days = (column(table, name).to_numpy() for name in ("hash", "day"))
        order = np.arange(len(hashes)) if kept is None else np.flatnonzero(kept)
        order = order[np.argsort(hashes[order], kind="stable")]
        hashes = hashes[order]
        is_first = np.ones(len(order), bool)
        is_first[1:] = hashes[1:] != hashes[:-1]
        codes = _code(np.cumsum(is_first) - 1, days[order])
        if (codes[1:] <= codes[:-1]).any():  # a day has several files, or a file several days
            times = (
                [column(table, "time").to_numpy()[order]] if "time" in table.schema.names else []
            )
            again = np.lexsort([*times, codes])
            order, codes = order[again], codes[again]
        self.order, self.codes = order, codes
        self.keys, self.firsts = hashes[is_first], order[is_first]
        # A cache that held `self` would keep each range in memory until Python's collector ran.
        self._values: dict[str, NDArray[Any]] = {}

    def values(self, name: str) -> NDArray[Any]:
        """With one more at the end, at which a span may stop."""
        if name not in self._values:
            values = column(self._table, name).to_numpy()[self.order]
            self._values[name] = np.append(values, np.zeros(1, values.dtype))
        return self._values[name]

    def take(self, name: str, places: Ints, where: Mask | None = None) -> pa.Array:
        return column(self._table, name).take(
            pa.array(places, mask=None if where is None else ~where)
        )


def _code(key: Ints, days: Ints) -> Ints:
    return (key << _DAY_BITS) + (np.maximum(days, NO_DAY).astype(np.int64) - NO_DAY)


class _Spans:
    """For each query, the entries from `start` up to `stop`."""

    def __init__(self, entries: _Entries, start: Ints, stop: Ints) -> None:
        self.entries, self.start, self.stop, self.has_rows = entries, start, stop, stop > start
        self._bounds = np.column_stack([start, stop])[self.has_rows].ravel()

    def reduce(self, function: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        found = np.zeros(len(self.start), values.dtype)
        found[self.has_rows] = function.reduceat(values, self._bounds)[::2]
        return found

    @functools.cached_property
    def count(self) -> Ints:
        running = np.concatenate([[0], np.cumsum(self.entries.values("count"))])
        return running[self.stop] - running[self.start]

    @functools.cached_property
    def sum(self) -> NDArray[np.float64]:
        return self.reduce(np.add, self.entries.values("sum"))

    def newest(self) -> Ints:
        """The entry with the latest time. Of equal ones, that which came last."""
        by_time = np.argsort(self.entries.values("time"), kind="stable")
        ranks = np.empty_like(by_time)
        ranks[by_time] = np.arange(len(by_time))
        return np.where(self.has_rows, by_time[self.reduce(np.maximum, ranks)], 0)

    def deviation(self) -> NDArray[np.float64]:
        """Of the population."""
        counts, sums, within = (self.entries.values(n) for n in ("count", "sum", "squares"))
        means, mean = sums / np.maximum(counts, 1), self.sum / np.maximum(self.count, 1)
        whole = self.reduce(np.add, within + sums * means)
        squares = whole - self.sum * mean
        # That difference loses large, close values, so those spans are summed about their mean.
        close = np.flatnonzero(self.has_rows & (squares < 1e-6 * whole))
        lengths = (self.stop - self.start)[close]
        starts = np.cumsum(lengths) - lengths
        at = np.arange(lengths.sum()) + np.repeat(self.start[close] - starts, lengths)
        gaps = means[at] - np.repeat(mean[close], lengths)
        squares[close] = np.add.reduceat(within[at] + counts[at] * np.square(gaps), starts)
        return np.sqrt(squares / np.maximum(self.count, 1))


def _floats(values: NDArray[np.float64], known: Mask | None = None) -> pa.Array:
    """A feature has 32 bits, so a value beyond their range is missing."""
    fits = np.isfinite(values.astype(np.float32))
    return pa.array(values, pa.float64(), mask=~fits | (False if known is None else ~known))


class Windows:
    """`states` are in the order of the source, oldest first."""

    def __init__(self, rules: Enrichment, name: str, states: Sequence[pa.Table]) -> None:
        self._history, self._states = rules.history[name], [s for s in states if s.num_rows]
        self._shift, self._outputs = rules.shift(self._history), self._history.outputs(name)
        self._keys = list(rules.keys_of(self._history).values())
        self._types = {n: arrow_type(Column(type=kind)) for n, kind in rules.all_types.items()}
        self._hashes = [column(each, "hash").to_numpy() for each in self._states]
        self.ranges = max(1, math.ceil(sum(map(len, self._hashes)) / ENTRIES_AT_ONCE))

    def _slice(self, hashes: Hashes, number: int) -> slice:
        start, stop = (_HASHES * n // self.ranges for n in (number, number + 1))
        first = int(np.searchsorted(hashes, np.uint64(start)))
        return slice(first, int(np.searchsorted(hashes, np.uint64(stop - 1), "right")))

    def _range(self, number: int) -> pa.Table:
        parts = [s[self._slice(h, number)] for s, h in zip(self._states, self._hashes, strict=True)]
        nothing = {"hash": np.zeros(0, np.uint64), "day": np.zeros(0, np.int32)}
        return pa.concat_tables(parts) if parts else pa.table(nothing)

    @functools.cached_property
    def _totals(self) -> dict[int, tuple[float, float]]:
        """The sum and the count of all keys, by day."""
        totals: dict[int, tuple[float, float]] = {}
        for state in self._states:
            days = column(state, "day").to_numpy()
            first = int(days.min())
            sums, counts = (np.bincount(days - first, column(state, n)) for n in ("sum", "count"))
            for at in np.flatnonzero(counts).tolist():
                before = totals.get(first + at, (0.0, 0.0))
                totals[first + at] = before[0] + sums[at], before[1] + counts[at]
        return totals

    def _overall_mean(self, ends: Ints, days: int) -> NDArray[np.float64]:
        distinct, at = np.unique(ends, return_inverse=True)
        spans = (
            [self._totals.get(d, (0, 0)) for d in range(e - days, e)] for e in distinct.tolist()
        )
        pairs = np.array([np.sum(each, axis=0) for each in spans], np.float64).reshape(-1, 2)
        return (pairs[:, 0] / pairs[:, 1])[at]

    def _statistic(self, name: str, spans: _Spans, today: Ints) -> pa.Array:
        statistic, days = self._outputs[name]
        entries, smoothing, has_rows = spans.entries, self._history.smoothing, spans.has_rows
        count, total = np.zeros(len(today), np.int64), np.zeros(len(today))
        if has_rows.any():
            count, total = spans.count, spans.sum if statistic in ("sum", "mean") else total
        if statistic in ("count", "sum"):
            return pa.array(count) if statistic == "count" else _floats(total)
        if statistic == "mean":
            prior = smoothing and smoothing * self._overall_mean(today - self._shift, days)
            return _floats((total + prior) / (count + smoothing))
        if not has_rows.any():
            return pa.nulls(len(today), self._types[name])
        if statistic == "std":
            return _floats(spans.deviation(), has_rows)
        if statistic == "last":
            return entries.take("last", entries.order[spans.newest()], has_rows)
        if statistic == "days_since":
            return pa.array(today - entries.values("day")[spans.stop - 1], mask=~has_rows)
        extreme = np.minimum if statistic == "min" else np.maximum
        found = spans.reduce(extreme, entries.values(statistic))
        return pa.array(found, self._types[name], mask=~has_rows)

    def _answer(self, entries: _Entries, key: Ints, today: Ints) -> pa.Table:
        """`key` is each query's place in `entries.keys`, or -1."""
        end = today - self._shift
        stop = np.searchsorted(entries.codes, _code(key, end))
        spans = {
            each.days: _Spans(
                entries, np.searchsorted(entries.codes, _code(key, end - each.days)), stop
            )
            for each in self._history.over
        }
        with np.errstate(all="ignore"):
            return pa.table(
                {
                    n: self._statistic(n, spans[days], today)
                    for n, (_, days) in self._outputs.items()
                }
            )

    def of_rows(self, hashes: Hashes, whole: Mask, days: Ints) -> pa.Table:
        """The history's columns for rows with these keys, on these days."""
        order = np.argsort(hashes)
        hashes, whole, days, parts = hashes[order], whole[order], days[order], []
        # Most entries can be told apart from every wanted key without being sorted.
        sieve = np.zeros(int(_SIEVE) + 1, bool)
        sieve[hashes & _SIEVE] = True
        for number in range(self.ranges):
            table, asked = self._range(number), self._slice(hashes, number)
            entries = _Entries(table, sieve[column(table, "hash").to_numpy() & _SIEVE])
            key = np.searchsorted(entries.keys, hashes[asked])
            is_known = whole[asked] & (key < len(entries.keys))
            is_known[is_known] = entries.keys[key[is_known]] == hashes[asked][is_known]
            parts.append(self._answer(entries, np.where(is_known, key, -1), days[asked]))
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return pa.concat_tables(parts).combine_chunks().take(places)

    def of_keys(self, day: int, ranges: range) -> Iterator[pa.Table]:
        """Each key that has a history on this day, with its columns, for some of the ranges."""
        end = day - self._shift
        for table in map(self._range, ranges):
            days = column(table, "day").to_numpy()
            entries = _Entries(table, (days < end) & (days >= end - self._history.days))
            if count := len(entries.keys):
                found = self._answer(entries, np.arange(count), np.full(count, day))
                for place, name in enumerate(self._keys):
                    found = found.append_column(name, entries.take(key_name(place), entries.firsts))
                yield found

    def of_unknown_key(self, day: int) -> pa.Table:
        entries = _Entries(self._range(0)[:0], None)
        return self._answer(entries, np.array([-1]), np.array([day]))
