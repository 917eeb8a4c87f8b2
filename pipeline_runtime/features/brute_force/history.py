"""The events of a few keys, from one pass over the typed rows, and their statistics."""

import datetime as dt
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.history_state import HISTORY_STATE, StateRecipe
from pipeline_runtime.artifacts.row_files import plain_table
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.features.brute_force.joins import Day, with_key
from pipeline_runtime.features.brute_force.times import (
    DAY,
    INSTANT,
    WEEK,
    dates_of,
    end_of,
    start_of,
    written_at,
)
from pipeline_runtime.features.history.events import values_of
from pipeline_runtime.features.stored import joiner_for, typed_rows
from pipeline_runtime.spec.enrichment import NEXT
from pipeline_runtime.spec.expressions.evaluate import evaluate
from pipeline_runtime.spec.history import History
from pipeline_runtime.store.store import Store

MOST_ROWS = 3_000_000  # that one verification reads: about a second's work

Key = Sequence[Any]


def _days(recipe: StateRecipe, name: str, rows: pa.Table) -> pa.ChunkedArray:
    """The day on which each row counts."""
    rules, history, own = recipe.rules, recipe.histories[name], recipe.day
    join, zone = rules.tables.get(history.table or ""), rules.timezone
    time = join.time if join else rules.time
    days = arrived = pa.chunked_array([pa.repeat(pa.scalar(own, pa.date32()), rows.num_rows)])
    if time and (name == NEXT or not (own or join)):  # the day on which it happened
        days = pc.min_element_wise(dates_of(rows[time], zone), arrived)
    elif time and join:
        written = written_at(join, rows, zone)
        written = pc.if_else(pc.less(written, rows[time]), rows[time], written)
        days = pc.max_element_wise(dates_of(pc.add(written, join.delay), zone), arrived)
        if own:
            days = pc.min_element_wise(days, own + math.ceil(join.delay / DAY) * DAY)
    if time and rules.label_wait and rules.is_of_label(history):  # clocks may have gone forward
        ends = end_of(days, zone)
        happened = pc.if_else(pc.less(ends, rows[time]), ends, rows[time])
        known = dates_of(pc.add(happened, rules.label_wait), zone).cast(pa.int32())
        days = pc.max_element_wise(
            days, pc.subtract(known, rules.label_delay).cast("int32").cast("date32")
        )
    return days


def _events(store: Store, recipe: StateRecipe) -> Iterator[tuple[str, pa.Table]]:
    """For each history and file: its keys by their place, `day`, `time` and `value`."""
    rules, joiner, own = recipe.rules, joiner_for(store, recipe), recipe.day
    table = next(iter(recipe.histories.values())).table
    time = rules.tables[table].time if table else rules.time
    for rows in typed_rows(store, recipe.rows):
        if not table:
            if time and own:
                is_late = pc.less(rows[time], start_of(own - WEEK, rules.timezone))
                rows = rows.filter(pc.invert(is_late.fill_null(False)))
            rows = rows.filter(evaluate(rules.filter, rows)) if rules.filter else rows
            rows = joiner.join(rows, own)[0]
        times = rows[time] if time else pa.repeat(0, rows.num_rows)
        if time and own:
            times = times.fill_null(start_of(own, rules.timezone) - INSTANT)
        for name, history in recipe.histories.items():
            counts, values = values_of(rules, history, rows)
            found = {str(n): rows[key] for n, key in enumerate(rules.keys_of(history))}
            found |= {"day": _days(recipe, name, rows), "time": times}
            found["value"] = counts if values is None else values
            yield name, pa.table(found).filter(counts).drop_null()


class Events:
    """Reads the newest partitions, as far as MOST_ROWS allows. No state is read."""

    def __init__(self, store: Store, keys: dict[str, list[Key]]) -> None:
        """`keys` has those that are wanted of each state's rows, by the state's fingerprint."""
        self._recipes = {each: store.get(HISTORY_STATE, each).recipe for each in keys}
        self._found: dict[tuple[str, str], list[pa.Table]] = {}
        self._totals: dict[tuple[str, str], list[dict[str, Any]]] = {}
        self._unread: set[str] = set()
        rows = 0
        for state in sorted(keys, key=lambda e: self._recipes[e].day or dt.date.max, reverse=True):
            rows += (count := store.get(ROWS, self._recipes[state].rows).facts.typed)
            if rows > MOST_ROWS:
                self._unread.add(state)
                rows -= count
                continue
            for name, events in _events(store, self._recipes[state]):
                self._keep(state, name, plain_table(events), [key[0] for key in keys[state]])

    def _keep(self, state: str, name: str, events: pa.Table, wanted: list[Any]) -> None:
        is_wanted = pc.is_in(events["0"], pa.array(wanted, events["0"].type))
        self._found.setdefault((state, name), []).append(events.filter(is_wanted))
        if self._recipes[state].histories[name].smoothing:
            numbers = pa.table({"day": events["day"], "x": events["value"].cast("float64", False)})
            sums = numbers.group_by("day").aggregate([("x", "sum"), ("x", "count")])
            self._totals.setdefault((state, name), []).extend(sums.to_pylist())

    def newest_unread(self, states: Iterable[str]) -> Day:
        days = (self._recipes[each].day or dt.date.max for each in states if each in self._unread)
        return max(days, default=None)

    def of(self, states: Sequence[str], name: str) -> "KeyEvents":
        tables = [table for each in states for table in self._found.get((each, name), ())]
        totals = [day for each in states for day in self._totals.get((each, name), ())]
        return KeyEvents(pa.concat_tables(tables) if tables else None, totals)


def _numbers(rows: pa.Table) -> pa.ChunkedArray:
    return rows["value"].cast("float64", False)


def _decayed_mean(rows: pa.Table, today: dt.date, days: int) -> float:
    halvings = pc.divide(pc.days_between(rows["day"], today).cast("float64"), days / 4)
    weights = pc.power(0.5, halvings)
    return pc.sum(pc.multiply(weights, _numbers(rows))).as_py() / pc.sum(weights).as_py()


def _by_time(rows: pa.Table) -> pa.ChunkedArray:
    return rows.sort_by([("time", "ascending"), ("day", "ascending")])["value"]


# Of one or more rows, on a day, over a number of days.
_STATISTICS: dict[str, Callable[[pa.Table, dt.date, int], Any]] = {
    "count": lambda rows, *_: rows.num_rows,
    "sum": lambda rows, *_: pc.sum(_numbers(rows)).as_py(),
    "mean": lambda rows, *_: pc.mean(_numbers(rows)).as_py(),
    "std": lambda rows, *_: pc.stddev(_numbers(rows)).as_py(),
    "min": lambda rows, *_: pc.min(rows["value"]).as_py(),
    "max": lambda rows, *_: pc.max(rows["value"]).as_py(),
    "last": lambda rows, *_: _by_time(rows)[-1].as_py(),
    "days_since": lambda rows, today, _: (today - pc.max(rows["day"]).as_py()).days,
    "days_since_first": lambda rows, today, _: (today - pc.min(rows["day"]).as_py()).days,
    "active_days": lambda rows, *_: len(rows["day"].unique()),
    "distinct": lambda rows, *_: len(rows["value"].unique()),
    "decayed_mean": _decayed_mean,
    "recent": lambda rows, *_: _by_time(rows),
}
_WITHOUT_ROWS = {"count": 0, "sum": 0.0, "active_days": 0, "distinct": 0}


class KeyEvents:
    """One history's events of the wanted keys, and all keys' totals by day."""

    def __init__(self, events: pa.Table | None, totals: list[dict[str, Any]]) -> None:
        self._events, self._totals = events, totals

    def value(
        self, history: History, statistic: str, key: Key, today: dt.date, end: dt.date, days: int
    ) -> Any:
        first, rows = end - days * DAY, self._events
        if rows:
            rows = with_key(rows, {str(n): each for n, each in enumerate(key)})
            rows = rows.filter((pc.field("day") >= first) & (pc.field("day") < end))
        found: Any = (
            _STATISTICS[statistic](rows, today, days) if rows else _WITHOUT_ROWS.get(statistic)
        )
        if statistic == "recent" and rows:
            return found[-history.max_length :].to_pylist()
        overall = [each for each in self._totals if first <= each["day"] < end]
        if statistic == "mean" and history.smoothing and overall:
            prior = sum(e["x_sum"] for e in overall) / sum(e["x_count"] for e in overall)
            count = rows.num_rows if rows else 0
            return ((found or 0) * count + prior * history.smoothing) / (count + history.smoothing)
        return found
