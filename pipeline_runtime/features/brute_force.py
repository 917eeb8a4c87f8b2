"""Works a few rows' joins and history out again from typed rows, one row at a time.

It shares no hash, sort or state with the code that it checks: each value is found by filtering
on the key itself, and comparing times.
"""

import datetime as dt
import statistics
from collections.abc import Iterable, Mapping
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.history_state import HISTORY_STATE
from pipeline_runtime.artifacts.row_files import plain_table
from pipeline_runtime.features.history.states import DAY, TIME, VALUE, events, key_name
from pipeline_runtime.features.joins.joiner import Joiner
from pipeline_runtime.features.joins.table_index import COMPLETE
from pipeline_runtime.features.keys import NO_DAY, day_number, day_of
from pipeline_runtime.features.stored import joiner_for, typed_rows
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.point_in_time import Day
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.store.store import Store

Row = dict[str, Any]


def _with_key(table: pa.Table, key: Mapping[str, Any]) -> pa.Table:
    for name, value in key.items():
        table = table.filter(pc.equal(table[name], pa.scalar(value, table[name].type)))
    return table


class BruteForce:
    """`states` only says which typed rows feed each history; no state is read."""

    def __init__(self, store: Store, joiner: Joiner, states: Mapping[str, Iterable[str]]) -> None:
        self._store, self._joiner, self._states, self._rules = store, joiner, states, joiner.rules

    def day_of(self, row: Row, partition: Day) -> Day:
        if partition and not self._rules.looks_back:
            return partition
        if not (self._rules.time and (time := row[self._rules.time])):
            return partition or day_of(NO_DAY)
        day: dt.date = time.astimezone(ZoneInfo(self._rules.timezone)).date()
        return min(day, partition or day)

    def enrich(self, table: pa.Table, days: list[Day], partition: Day) -> pa.Table:
        """Of rows that are scored on these days. A joined column that they have already is kept."""
        rules, rows = self._rules, table.to_pylist()
        for name in rules.joined:
            if not any(f"{name}_{v}" in table.schema.names for v in rules.tables[name].values):
                loaded: dict[tuple[Day, ...], pa.Table] = {}
                for row, day in zip(rows, days, strict=True):
                    found = self._match(name, row, day, partition, loaded)
                    row |= {f"{name}_{v}": found.get(v) for v in rules.tables[name].values}
        for name in rules.history:
            self._add_history(name, rows, days)
        names = [name for name in rules.all_types if name not in rules.derive]
        schema = pa.schema({name: arrow_type(Column(type=rules.all_types[name])) for name in names})
        return pa.Table.from_pylist(rows, schema)

    def _match(
        self, name: str, row: Row, day: Day, partition: Day, loaded: dict[tuple[Day, ...], pa.Table]
    ) -> Row:
        rules, join = self._rules, self._rules.tables[name]
        seen = tuple(point_in_time.table_days(rules, name, day, partition, self._joiner.days(name)))
        if seen not in loaded:
            loaded[seen] = self._joiner.table(name, seen)
        found = _with_key(loaded[seen], {its: row.get(ours) for its, ours in join.key.items()})
        if not join.time:
            return found[:1].to_pylist()[0] if found.num_rows else {}
        midnight = point_in_time.midnight(rules, day) if day else None
        now = row.get(rules.time) if rules.time else midnight
        asked = now if join.serve == "request" else midnight
        if asked is None or (now is None and join.max_age is not None):
            return {}
        written = found[COMPLETE].cast(found[join.time].type)
        is_known = pc.less_equal(written, asked - join.delay)
        if join.serve == "lookup":
            is_known = pc.and_(is_known, pc.less(written, asked))
        for newest in found.filter(is_known).sort_by([(COMPLETE, "descending")])[:1].to_pylist():
            return newest if join.max_age is None or now - newest[join.time] <= join.max_age else {}
        return {}

    def _add_history(self, name: str, rows: list[Row], days: list[Day]) -> None:
        history, shift = self._rules.history[name], self._rules.shift(self._rules.history[name])
        names = self._rules.keys_of(history).values()
        keys = [{key_name(n): row.get(each) for n, each in enumerate(names)} for row in rows]
        theirs, totals = self._events(name, [key[key_name(0)] for key in keys])
        for row, key, day in zip(rows, keys, days, strict=True):
            own = (
                _with_key(theirs, key).sort_by([(DAY, "ascending"), (TIME, "ascending")])
                if theirs
                else None
            )
            today = day_number(day) if day else -(10**9)
            for made, (statistic, span) in history.outputs(name).items():
                first, end = today - shift - span, today - shift
                chosen = own and own.filter((pc.field(DAY) >= first) & (pc.field(DAY) < end))
                overall = [each for each in totals if first <= each[DAY] < end]
                row[made] = _statistic(statistic, chosen, today, history.smoothing, overall)

    def _events(self, name: str, wanted: list[Any]) -> tuple[pa.Table | None, list[Row]]:
        """The rows whose first key is among those wanted, and all keys' totals by day."""
        recipes = [self._store.get(HISTORY_STATE, each).recipe for each in self._states[name]]
        kept, totals = [], []
        for recipe in recipes:
            joiner = joiner_for(self._store, recipe)
            for rows in typed_rows(self._store, recipe.rows):
                found = plain_table(events(joiner, recipe.history, rows, recipe.day))
                first = found[key_name(0)]
                kept.append(found.filter(pc.is_in(first, pa.array(wanted, first.type))))
                if self._rules.history[name].smoothing:
                    numbers = pa.table({DAY: found[DAY], "x": found[VALUE].cast("float64", False)})
                    sums = numbers.group_by(DAY).aggregate([("x", "sum"), ("x", "count")])
                    totals += sums.to_pylist()
        return pa.concat_tables(kept) if kept else None, totals


def _statistic(
    name: str, rows: pa.Table | None, today: int, smoothing: float, overall: list[Row]
) -> Any:
    count = rows.num_rows if rows else 0
    if name in ("count", "days_since"):
        return count if name == "count" else today - rows[DAY][-1].as_py() if rows else None
    if name in ("min", "max", "last"):
        found = (
            (rows.sort_by(TIME)[VALUE][-1] if name == "last" else getattr(pc, name)(rows[VALUE]))
            if rows
            else None
        )
        return None if found is None else found.as_py()
    values = rows[VALUE].cast("float64", False) if rows else pa.array([], pa.float64())
    total = pc.sum(values, min_count=0).as_py()
    if name == "sum":
        return total
    if name == "std":
        return pc.stddev(values).as_py()
    if smoothing and overall:
        means = [each["x_sum"] / each["x_count"] for each in overall]
        total += smoothing * statistics.fmean(means, [each["x_count"] for each in overall])
        return total / (count + smoothing)
    return total / count if count else None
