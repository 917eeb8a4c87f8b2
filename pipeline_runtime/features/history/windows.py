"""Merges a history's states over the days before each row's own.

Keys are taken one range of hashes at a time, so memory does not grow with their number. A span is
summed from its own entries, never as a difference of running totals, so a row's result is the
same whichever other rows and days are worked on beside it.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.artifacts.row_hashes import Hashes
from pipeline_runtime.features.history.spans import Entries, Spans, entry_code
from pipeline_runtime.features.history.states import key_name
from pipeline_runtime.features.history.statistics import STATISTICS, Query
from pipeline_runtime.features.keys import Ints
from pipeline_runtime.objectives.labels import Mask
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.enrichment import Enrichment

ENTRIES_AT_ONCE = 250_000  # few enough to stay in the CPU's cache
_SIEVE = np.uint64(2**24 - 1)
_HASHES = 2**64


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

    def _statistic(self, name: str, spans: Spans, today: Ints) -> pa.Array:
        statistic, days = self._outputs[name]
        if not (spans.has_rows.any() or STATISTICS[statistic].is_defined_without_rows):
            return pa.nulls(len(today), self._types[name])
        overall_mean = functools.partial(self._overall_mean, today - self._shift, days)
        query = Query(today, self._types[name], self._history.smoothing, overall_mean)
        return STATISTICS[statistic].finish(spans, query)

    def _answer(self, entries: Entries, key: Ints, today: Ints) -> pa.Table:
        """`key` is each query's place in `entries.keys`, or -1."""
        end = today - self._shift
        stop = np.searchsorted(entries.codes, entry_code(key, end))
        spans = {
            each.days: Spans(
                entries, np.searchsorted(entries.codes, entry_code(key, end - each.days)), stop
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
            entries = Entries(table, sieve[column(table, "hash").to_numpy() & _SIEVE])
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
            entries = Entries(table, (days < end) & (days >= end - self._history.days))
            if count := len(entries.keys):
                found = self._answer(entries, np.arange(count), np.full(count, day))
                for place, name in enumerate(self._keys):
                    found = found.append_column(name, entries.take(key_name(place), entries.firsts))
                yield found

    def of_unknown_key(self, day: int) -> pa.Table:
        entries = Entries(self._range(0)[:0], None)
        return self._answer(entries, np.array([-1]), np.array([day]))
