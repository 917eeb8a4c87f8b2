"""One row's match in a table."""

import datetime as dt
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.enriched import Joining
from pipeline_runtime.artifacts.partitions import UNDATED
from pipeline_runtime.artifacts.row_files import plain_table
from pipeline_runtime.features.brute_force.times import DAY, start_of, written_at
from pipeline_runtime.features.stored import typed_rows
from pipeline_runtime.store.store import Store

Row = dict[str, Any]
Day = dt.date | None

_WRITTEN = "__written__"
_SEARCHED = 366 * DAY  # of a dated table without `max_age`


def with_key(table: pa.Table, key: Mapping[str, Any]) -> pa.Table:
    for name, value in key.items():
        table = table.filter(pc.equal(table[name], pa.scalar(value, table[name].type)))
    return table


class Table:
    """The partitions of one table that a recipe names. It holds only the keys that `rows` have."""

    def __init__(self, store: Store, recipe: Joining, name: str, rows: Sequence[Row]) -> None:
        self._store, self._rules, self._join = store, recipe.rules, recipe.rules.tables[name]
        self._stored = recipe.tables.get(name, {})
        self._days = sorted(dt.date.fromisoformat(key) for key in self._stored if key != UNDATED)
        self._wanted = {
            its: [row.get(ours) for row in rows] for its, ours in self._join.key.items()
        }
        self._rows = functools.cache(self._read)

    def _with_wanted_keys(self, table: pa.Table) -> pa.Table:
        for name, values in self._wanted.items():
            table = table.filter(pc.is_in(table[name], pa.array(values, table[name].type)))
        return table

    def _read(self, day: Day) -> list[pa.Table]:
        files = typed_rows(self._store, self._stored[str(day or UNDATED)])
        kept = [self._with_wanted_keys(plain_table(each)) for each in files]
        tables = [pa.concat_tables(kept)] if kept else []
        if not self._join.time:
            return tables
        zone = self._rules.timezone
        return [each.append_column(_WRITTEN, written_at(self._join, each, zone)) for each in tables]

    def _seen(self, day: Day, partition: Day) -> list[Day]:
        """An undated table's versions are named by the day after which they are seen."""
        join, zone = self._join, self._rules.timezone
        if not (day and self._days):
            return [*self._days] or [None for key in self._stored if key == UNDATED]
        before: list[Day] = [each for each in self._days if each < day]
        if not join.is_dated:
            is_sent = join.serve == "request" and not join.time  # so it has that day's new keys
            return before[-1:] + (
                [each for each in self._days if each >= day][:1] if is_sent else []
            )
        age = _SEARCHED if join.max_age is None else join.max_age
        if not join.time:
            return [each for each in before[-1:] if each and day - each - DAY < age]
        last = (partition or day) if join.serve == "request" else day - DAY
        oldest = start_of(day, zone) - age
        return [each for each in self._days if each <= last and start_of(each + DAY, zone) > oldest]

    def match(self, row: Row, day: Day, partition: Day) -> Row:
        """`day` is that of the row's lookups or, for `serve: request`, its own."""
        join, time = self._join, self._rules.time
        key = {its: row.get(ours) for its, ours in join.key.items()}
        tables = (table for each in self._seen(day, partition) for table in self._rows(each))
        found = [each for table in tables for each in with_key(table, key).to_pylist()]
        if not join.time:
            return found[0] if found else {}
        midnight = start_of(day, self._rules.timezone) if day else None
        now = row.get(time) if time else midnight
        asked = now if join.serve == "request" else midnight
        if asked is None or (now is None and join.max_age is not None):
            return {}
        known = [
            each
            for each in found
            if each[_WRITTEN] and each[_WRITTEN] + join.delay <= asked
            if join.serve == "request" or each[_WRITTEN] < asked
        ]
        newest: Row = max(known, key=lambda each: each[_WRITTEN], default={})
        is_fresh = join.max_age is None or (newest and now - newest[join.time] <= join.max_age)
        return newest if is_fresh else {}
