"""Merges a group's states over the days before each row's own.

Keys are taken one range of hashes at a time, so memory does not grow with their number. A span is
summed from its own entries, never as a difference of running totals, so a row's result is the
same whichever other rows and days are worked on beside it.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.hash_files import HASH, HashRange
from pipeline_runtime.artifacts.history_state import Totals
from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.features.history.spans import (
    DAY,
    Entries,
    Spans,
    entry_code,
    key_of_code,
    sort_entries,
)
from pipeline_runtime.features.history.states import key_name
from pipeline_runtime.features.history.statistics import STATISTICS, Query
from pipeline_runtime.features.keys import Ints, hash_keys
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.enrichment import NEXT, Enrichment

ENTRIES_AT_ONCE = 500_000  # and so in one task
_SIEVE = np.uint64(2**22 - 1)
_NO_STATES = pa.schema({HASH: pa.uint64(), DAY: pa.int32()})


class States(NamedTuple):
    """A group's states, in the order of the source. It can be sent to other machines."""

    entries: int
    read: Callable[[HashRange], list[pa.Table]]
    totals: Sequence[Totals]

    def ranges(self, queries: int = 0) -> list[HashRange]:
        return HashRange.split(math.ceil((self.entries + queries) / ENTRIES_AT_ONCE) or 1)


def queries_of(rows: pa.Table, keys: Sequence[str], days: Ints) -> tuple[pa.Table, Ints]:
    """The rows' distinct keys and days, in order, and each row's place among them."""
    hashes = hash_keys(rows, keys)[0]  # no state has a key with a missing value
    order, codes = sort_entries(hashes, days, np.arange(len(days)))
    is_new, places = np.diff(codes, prepend=-1) > 0, np.empty_like(order)
    places[order] = np.cumsum(is_new) - 1
    return pa.table({HASH: hashes[order[is_new]], DAY: days[order[is_new]]}), places


class _Sorted(NamedTuple):
    table: pa.Table
    order: Ints
    codes: Ints

    @property
    def firsts(self) -> Ints:
        """Each key's first entry."""
        return self.order[np.flatnonzero(np.diff(key_of_code(self.codes), prepend=-1))]


class Windows:
    def __init__(self, rules: Enrichment, group: str, states: States) -> None:
        self._rules, self._states, self._keys = rules, states, rules.group_keys(group)
        self._shifts = {name: rules.shift(name) for name in rules.groups[group]}

    def _read(self, wanted: HashRange) -> pa.Table:
        parts = self._states.read(wanted)
        return pa.concat_tables(parts).combine_chunks() if parts else _NO_STATES.empty_table()

    @staticmethod
    def _sorted(table: pa.Table, kept: NDArray[np.bool_]) -> _Sorted:
        hashes, days = (column(table, name).to_numpy() for name in (HASH, DAY))
        return _Sorted(table, *sort_entries(hashes, days, np.flatnonzero(kept)))

    def _overall_mean(self, name: str, ends: Ints, days: int) -> NDArray[np.float64]:
        listed = [day for each in self._states.totals for day in each.get(name, ())]
        totals = np.array(sorted(listed), np.float64).reshape(-1, 3)
        distinct, at = np.unique(ends, return_inverse=True)
        starts, stops = (np.searchsorted(totals[:, 0], distinct - each) for each in (days, 0))
        pairs = [totals[start:stop, 1:].sum(0) for start, stop in zip(starts, stops, strict=True)]
        sums, counts = np.reshape(pairs, (-1, 2)).T
        return (sums / counts)[at]

    def _answer(self, found: _Sorted, key: Ints, today: Ints) -> pa.Table:
        """`key` is each query's number among the sorted keys, or -1."""
        rules, columns = self._rules, {}
        for name, shift in self._shifts.items():
            history, end = rules.history[name], today - shift
            entries = Entries(found.table, name, found.order, found.codes)
            spans = {
                days: Spans(entries, entry_code(key, end - days), entry_code(key, end))
                for days in (each.days for each in history.over)
            }
            for made, (statistic, days) in rules.outputs(name).items():
                kind, rule = arrow_type(Column(type=rules.all_types[made])), STATISTICS[statistic]
                if not (spans[days].has_rows.any() or rule.is_defined_without_rows):
                    columns[made] = pa.nulls(len(today), kind)
                    continue
                overall_mean = functools.partial(self._overall_mean, name, end, days)
                query = Query(history, np.maximum(today, end), days, overall_mean)
                with np.errstate(all="ignore"):
                    columns[made] = rule.finish(spans[days], query).cast(kind)
                if name == NEXT and rules.label and rules.label.is_any_event:
                    columns[made] = pa.array(np.sign(spans[days].count))
        return pa.table(columns)

    def answer(self, queries: pa.Table, wanted: HashRange) -> pa.Table:
        """The group's columns for queries whose hashes all lie in that range."""
        hashes, days = (queries[name].to_numpy() for name in (HASH, DAY))
        table = self._read(wanted)
        # Most entries can be told apart from every wanted key without being sorted.
        sieve = np.zeros(int(_SIEVE) + 1, bool)
        sieve[hashes & _SIEVE] = True
        found = self._sorted(table, sieve[column(table, HASH).to_numpy() & _SIEVE])
        keys = column(table, HASH).to_numpy()[found.firsts]
        key = np.searchsorted(keys, hashes)
        is_known = key < len(keys)
        is_known[is_known] = keys[key[is_known]] == hashes[is_known]
        return self._answer(found, np.where(is_known, key, -1), days.astype(np.int64))

    def of_keys(self, day: int, wanted: HashRange) -> pa.Table | None:
        """Each key of that range that has a history on this day, with the group's columns."""
        table, history = self._read(wanted), self._rules.history
        days, kept = column(table, DAY).to_numpy(), np.zeros(table.num_rows, bool)
        for name, shift in self._shifts.items() if table.num_rows else ():
            is_within = (days < day - shift) & (days >= day - shift - history[name].days)
            kept |= is_within & (column(table, f"{name}/count").to_numpy() > 0)
        found = self._sorted(table, kept)
        if not len(firsts := found.firsts):
            return None
        answers = self._answer(found, np.arange(len(firsts)), np.full(len(firsts), day))
        columns = dict(zip(answers.column_names, answers.columns, strict=True))
        keys = {name: column(table, key_name(n)).take(firsts) for n, name in enumerate(self._keys)}
        return pa.table(keys | columns)

    def of_unknown_key(self, day: int) -> pa.Table:
        nothing = self._sorted(_NO_STATES.empty_table(), np.zeros(0, bool))
        return self._answer(nothing, -np.ones(1, int), np.array([day]))

    def of_rows(self, rows: pa.Table, days: Ints) -> pa.Table:
        """The group's columns for these rows, on these days, worked out in this process."""
        queries, places = queries_of(rows, self._keys, days)
        asked = [(each.rows(queries), each) for each in self._states.ranges()]
        parts = [self.answer(some, wanted) for some, wanted in asked if some.num_rows]
        return pa.concat_tables(parts or [self.of_unknown_key(0)]).combine_chunks().take(places)
