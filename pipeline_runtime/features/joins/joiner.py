"""Joins tables to rows as they were known at each row's time, and finds late labels in them."""

import datetime as dt
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.row_files import FILE, LINE, plain_table
from pipeline_runtime.errors import SpecError
from pipeline_runtime.features.joins.table_index import COMPLETE, TableIndex
from pipeline_runtime.features.joins.table_times import complete_at
from pipeline_runtime.features.keys import (
    NO_DAY,
    Ints,
    day_number,
    day_of,
    draw_days_ahead,
    hash_keys,
    lookup_days,
    micros,
    midnights,
    row_days,
    times_of,
)
from pipeline_runtime.objectives.labels import Mask
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.point_in_time import Day
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.spec.enrichment import Enrichment, Made
from pipeline_runtime.spec.expressions.evaluate import evaluate

# For each table and each of its partitions, a function that gives the typed rows.
Loaders = Mapping[str, Mapping[Day, Callable[[], Iterable[pa.Table]]]]


# Comes with a table's columns: the time of the matched row or snapshot, in microseconds. It is 0
# for a match without a time, and missing without a match.
MATCHED = "__matched__"


def _placed(count: int, parts: Sequence[tuple[Ints, pa.Table]]) -> pa.Table:
    """From the matched rows of each group and their places, one row for each of `count`."""
    places = np.full(count, -1)
    matched = np.concatenate([at for at, _ in parts])
    places[matched] = np.arange(len(matched))
    return pa.concat_tables(rows for _, rows in parts).take(pa.array(places, mask=places < 0))


def _groups(
    days: Ints, wanted: Mask, sees: Callable[[dt.date], list[Day]]
) -> Iterator[tuple[Sequence[Day], Ints]]:
    """The wanted rows that see the same partitions of a table, oldest first. One at least."""
    places = np.flatnonzero(wanted)
    distinct, day_of_row = np.unique(days[places], return_inverse=True)
    numbers: dict[tuple[Day, ...], int] = {}
    of_day = [numbers.setdefault(tuple(sees(day_of(each))), len(numbers)) for each in distinct]
    group_of_row = np.array(of_day, np.int64)[day_of_row]
    for seen, number in (numbers or {(): 0}).items():
        yield seen, places[group_of_row == number]


class Joiner:
    def __init__(self, rules: Enrichment, loaders: Loaders) -> None:
        self.rules, self._loaders = rules, loaders
        self._last: dict[str, tuple[Sequence[Day], TableIndex]] = {}

    def table(self, name: str, days: Iterable[Day]) -> pa.Table:
        """These partitions' typed rows, with each one's file and line."""
        join, found = self.rules.tables[name], self._prepared(name, [])
        parts = [self.partition(name, day) for day in days]
        if not join.is_dated and len(parts) == 2:  # the later version only adds its new keys
            old, new = (hash_keys(part, join.key)[0] for part in parts)
            parts[1] = parts[1].filter(~np.isin(new, old))
        return pa.concat_tables([found, *parts]).combine_chunks()

    def partition(self, name: str, day: Day) -> pa.Table:
        return self._prepared(name, self._loaders[name][day]())

    def _prepared(self, name: str, files: Iterable[pa.Table]) -> pa.Table:
        join = self.rules.tables[name]
        types = {key: arrow_type(each) for key, each in join.columns.items()}
        schema = pa.schema({**types, FILE: pa.string(), LINE: pa.int64()})
        typed = (plain_table(each.select(schema.names)).cast(schema) for each in files)
        rows = pa.concat_tables([schema.empty_table(), *typed]).combine_chunks()
        if not join.time:
            return rows
        return rows.append_column(COMPLETE, pa.array(complete_at(self.rules, join, rows)))

    def days(self, name: str) -> list[Day]:
        return list(self._loaders.get(name, ()))

    def _index(self, name: str, days: Sequence[Day], values: Sequence[str]) -> TableIndex:
        if name not in self._last or self._last[name][0] != tuple(days):
            join = self.rules.tables[name]
            self._last[name] = tuple(days), TableIndex(name, join, self.table(name, days), values)
        return self._last[name][1]

    def matches(self, name: str, rows: pa.Table, days: Ints, partition: Day) -> pa.Table:
        """The table's columns for each row, under our names, and MATCHED."""
        rules, join = self.rules, self.rules.tables[name]
        hashes, whole = hash_keys(rows, join.key.values())
        asked = now = np.zeros(rows.num_rows, np.int64)
        if join.time:
            whole &= days > NO_DAY
            if join.serve == "lookup":
                asked = now = midnights(rules, days)
            if rules.time and (join.serve == "request" or rules.expires(join)):
                now, has_time = times_of(rows, rules.time)
                whole &= has_time
                asked = now if join.serve == "request" else asked
        parts, present = [], self.days(name)
        names = [*(f"{name}_{value}" for value in join.values), MATCHED]
        for seen, group in _groups(
            days, whole, lambda day: point_in_time.table_days(rules, name, day, partition, present)
        ):
            index = self._index(name, seen, join.values)
            at, found = index.newest(
                hashes[group], asked[group] - micros(point_in_time.table_lag(join))
            )
            if join.time and join.max_age is not None:
                found &= now[group] - index.times_at(at) <= micros(join.max_age)
            values = index.rows.select(join.values).take(at[found])
            times = index.times_at(at[found])
            if join.is_snapshots and seen and seen[-1]:
                times = np.full(len(times), micros(point_in_time.midnight(rules, seen[-1])))
            parts.append((group[found], pa.table([*values.columns, times], names)))
        return _placed(rows.num_rows, parts)

    def join(
        self,
        rows: pa.Table,
        partition: Day,
        *,
        is_mature: bool = True,
        only: Collection[str] | None = None,
        answered: Mapping[str, pa.Table] | None = None,
    ) -> tuple[pa.Table, dict[str, pa.ChunkedArray]]:
        """The rows with each column that can be made before history, and each table's MATCHED.

        `answered` has what `look_up` gave elsewhere, by `Made.key`.
        """
        rules, matched = self.rules, {}
        for name, made in rules.made.items():
            if name in rows.column_names or not set(made.reads) <= set(rows.column_names):
                continue
            if only is not None and name not in only:
                continue
            if made.section == "horizon":
                rows = rows.append_column(name, pa.array(draw_days_ahead(rules, rows, partition)))
            elif made.section == "derive":
                rows = rows.append_column(name, evaluate(rules.derived(name), rows))
            elif rules.table_of(made):
                if (found := (answered or {}).get(made.key)) is None:
                    days = self.row_days(made, rows, partition)
                    found = self.look_up(made, rows, days, partition, is_mature)
                for each in found.column_names:
                    if each == MATCHED:
                        matched[made.owner] = found[each]
                    else:
                        rows = rows.append_column(each, found[each])
        return rows, matched

    def look_up(
        self, made: Made, rows: pa.Table, days: Ints, partition: Day, is_mature: bool
    ) -> pa.Table:
        """The columns of the table or the label to which this one belongs."""
        if made.section == "tables":
            return self.matches(made.owner, rows, days, partition)
        assert self.rules.label
        return pa.table({self.rules.label.column: self._labels(rows, days, partition, is_mature)})

    def row_days(self, made: Made, rows: pa.Table, partition: Day) -> Ints:
        """The day as of which each row is given this column."""
        rules = self.rules
        is_looked_up = made.section == "tables" and rules.tables[made.owner].serve == "lookup"
        # Without a look back, `time` may lie far from the partition's day, so go by the partition.
        if partition and not rules.looks_back:
            return np.full(rows.num_rows, day_number(partition))
        if rules.time and rules.time not in rows.column_names:  # this join gives it
            return np.full(rows.num_rows, NO_DAY)
        return (lookup_days if is_looked_up else row_days)(rules, rows, partition)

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
        present = self.days(name)
        for seen, group in _groups(
            days,
            whole & known,
            lambda day: point_in_time.label_days(rules, day, partition, present),
        ):
            index = self._index(name, seen, [value] if value else [])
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
        seen = point_in_time.table_days(rules, name, day, None, self.days(name))
        index = self._index(name, seen, join.values)
        start = micros(point_in_time.midnight(rules, day)) if day and join.time else 0
        at, found = index.newest(index.keys, start - micros(point_in_time.table_lag(join)))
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
