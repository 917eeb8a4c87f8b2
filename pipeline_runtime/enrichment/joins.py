"""Joins tables to rows as they were known at each row's time, and finds late labels in them."""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.enrichment.keys import (
    NO_DAY,
    Ints,
    day_of,
    hash_keys,
    local_days,
    micros,
    row_days,
    times_of,
)
from pipeline_runtime.enrichment.table_index import TableIndex
from pipeline_runtime.errors import SpecError
from pipeline_runtime.planning import reach
from pipeline_runtime.planning.reach import Day
from pipeline_runtime.rows.labels import Mask
from pipeline_runtime.rows.tables import FILE, LINE, plain_table
from pipeline_runtime.sources.values.columns import arrow_type
from pipeline_runtime.spec.enrichment import Enrichment

# For each table and each of its partitions, a function that gives the typed rows.
Loaders = Mapping[str, Mapping[Day, Callable[[], Iterable[pa.Table]]]]


class Matches(NamedTuple):
    found: Mask
    newest: Day  # the day of the newest row or snapshot among them


def _placed(count: int, parts: Sequence[tuple[Ints, pa.Table]]) -> pa.Table:
    """From the matched rows of each group and their places, one row for each of `count`."""
    places = np.full(count, -1)
    matched = np.concatenate([at for at, _ in parts])
    places[matched] = np.arange(len(matched))
    return pa.concat_tables(rows for _, rows in parts).take(pa.array(places, mask=places < 0))


class Joiner:
    def __init__(self, rules: Enrichment, loaders: Loaders) -> None:
        self.rules, self._loaders = rules, loaders
        self._last: dict[str, tuple[Sequence[Day], TableIndex]] = {}

    def table(self, name: str, days: Iterable[Day]) -> pa.Table:
        """These partitions' typed rows, with each one's file and line."""
        types = {key: arrow_type(each) for key, each in self.rules.tables[name].columns.items()}
        schema = pa.schema({**types, FILE: pa.string(), LINE: pa.int64()})
        parts = [each for day in days for each in self._loaders[name][day]()]
        typed = (plain_table(each.select(schema.names)).cast(schema) for each in parts)
        return pa.concat_tables([schema.empty_table(), *typed]).combine_chunks()

    def days(self, name: str) -> list[Day]:
        return list(self._loaders.get(name, ()))

    def _index(self, name: str, days: Sequence[Day], values: Sequence[str]) -> TableIndex:
        if name not in self._last or self._last[name][0] != days:
            join = self.rules.tables[name]
            self._last[name] = days, TableIndex(name, join, self.table(name, days), values)
        return self._last[name][1]

    def _groups(self, name: str, days: Ints, whole: Mask) -> Iterator[tuple[Day, Ints]]:
        """The rows that see the same partitions of the table. There is at least one group."""
        if not (self.rules.tables[name].is_dated and whole.any()):
            yield None, np.flatnonzero(whole)
            return
        for number in np.unique(days[whole]):
            yield day_of(number), np.flatnonzero(whole & (days == number))

    def _midnights(self, days: Ints) -> Ints:
        distinct, at = np.unique(days, return_inverse=True)
        starts = [micros(reach.midnight(self.rules, day_of(each))) for each in distinct]
        return np.array(starts, np.int64)[at]

    def _match(
        self, name: str, rows: pa.Table, days: Ints, partition: Day
    ) -> tuple[pa.Table, Matches]:
        rules, join = self.rules, self.rules.tables[name]
        hashes, whole = hash_keys(rows, join.key.values())
        asked = now = np.zeros(rows.num_rows, np.int64)
        if join.time:
            whole &= days > NO_DAY
            if join.serve == "lookup":
                asked = now = self._midnights(days)
            if rules.time and (join.serve == "request" or rules.expires(join)):
                now, has_time = times_of(rows, rules.time)
                whole &= has_time
                asked = now if join.serve == "request" else asked
        parts, matched, newest = [], np.zeros(rows.num_rows, bool), None
        for day, group in self._groups(name, days, whole):
            seen = reach.table_days(rules, name, day, partition, self.days(name))
            index = self._index(name, seen if len(group) else [], join.values)
            at, found = index.newest(hashes[group], asked[group] - micros(join.delay))
            if join.time and join.max_age is not None:
                found &= now[group] - index.times_at(at) <= micros(join.max_age)
            parts.append((group[found], index.rows.select(join.values).take(at[found])))
            matched[group[found]] = True
            if found.any():  # the groups come oldest first
                latest = index.times_at(at[found]).max(keepdims=True)
                days_then = local_days(pa.array(latest), rules.timezone, 0)
                newest = day_of(days_then[0]) if join.time else seen[-1]
        return _placed(rows.num_rows, parts), Matches(matched, newest)

    def join(
        self, rows: pa.Table, partition: Day, *, is_mature: bool = True
    ) -> tuple[pa.Table, dict[str, Matches]]:
        """The rows with their joined columns and label, and which rows matched in each table."""
        rules, matched = self.rules, {}
        days = row_days(rules, rows, partition) if rules.tables else np.zeros(0, np.int64)
        for name in rules.joined:
            found, matched[name] = self._match(name, rows, days, partition)
            for value in found.column_names:
                rows = rows.append_column(f"{name}_{value}", found[value])
        if rules.label and rules.label.table:
            labels = self._labels(rows, days, partition, is_mature)
            rows = rows.append_column(rules.label.column, labels)
        return rows, matched

    def _labels(self, rows: pa.Table, days: Ints, partition: Day, is_mature: bool) -> pa.Array:
        rules, label = self.rules, self.rules.label
        assert label and label.table
        name, value = label.table, label.table_column
        hashes, whole = hash_keys(rows, rules.tables[name].key.values())
        times, known = np.full(rows.num_rows, -1), np.full(rows.num_rows, is_mature)
        if label.within and rules.time:
            times, has_time = times_of(rows, rules.time)
            known &= has_time
        parts = []
        for day, group in self._groups(name, days, whole & known):
            seen = reach.label_days(rules, day, partition, self.days(name))
            index = self._index(name, seen if len(group) else [], [value] if value else [])
            at, found = index.next_after(hashes[group], times[group])
            if label.within:
                found &= index.times_at(at) - times[group] <= micros(label.within)
            parts.append((group[found], index.rows.select([value or LINE]).take(at[found])))
        labels = _placed(rows.num_rows, parts).column(0)
        if value is None:
            labels = labels.is_valid().cast(pa.int64())
        elif label.absent is not None:
            is_absent = np.ones(rows.num_rows, bool)
            is_absent[np.concatenate([at for at, _ in parts])] = False
            labels = pc.if_else(is_absent, _absent(label.absent, labels.type), labels)
        return pc.if_else(known, labels, None)

    def as_of(self, name: str, day: Day) -> pa.Table:
        """What any row of this day finds: one row for each key, under our columns' names."""
        rules, join = self.rules, self.rules.tables[name]
        seen = reach.table_days(rules, name, day, None, self.days(name))
        index = self._index(name, seen, join.values)
        start = micros(reach.midnight(rules, day)) if day and join.time else 0
        at, found = index.newest(index.keys, start - micros(join.delay))
        if join.time and join.max_age is not None:
            # A request may have a time that is somewhat before midnight.
            slack = dt.timedelta(days=rules.expires(join))
            found &= start - index.times_at(at) <= micros(join.max_age + slack)
        rows = index.rows.take(at[found])
        keys = {ours: rows[its] for its, ours in join.key.items()}
        return pa.table(keys | {f"{name}_{value}": rows[value] for value in join.values})


def _absent(text: str, kind: pa.DataType) -> pa.Scalar:
    try:
        return pa.scalar(text).cast(kind)
    except pa.ArrowInvalid:
        raise SpecError(
            f"`label.absent` is {text!r}, but the label column holds {kind} values. "
            "Change one of them."
        ) from None
