"""Gives some rows their made columns, one row at a time."""

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.enriched import Joining
from pipeline_runtime.artifacts.history_state import HISTORY_STATE
from pipeline_runtime.features.brute_force.history import Events, Key
from pipeline_runtime.features.brute_force.joins import Day, Row, Table
from pipeline_runtime.features.brute_force.times import DAY, WEEK
from pipeline_runtime.features.enrich import with_derived
from pipeline_runtime.features.history.windows import Windows
from pipeline_runtime.features.keys import NO_DAY, day_number, day_of
from pipeline_runtime.features.stored import states_of
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.enrichment import DAYS_AHEAD, NEXT, Enrichment
from pipeline_runtime.store.store import Store


class Question(NamedTuple):
    """Rows of a partition or, given `served_on`, rows that get the lookups of that day."""

    recipe: Joining
    states: Mapping[str, Sequence[str]]  # they only say which typed rows feed each history
    rows: pa.Table  # a made column that they have already is kept
    served_on: Day = None
    is_served: bool = False

    def own_day(self, row: Row) -> Day:
        rules, partition = self.recipe.rules, self.recipe.day
        if self.is_served:
            return self.served_on
        if not (rules.looks_back and rules.time and (time := row[rules.time])):
            return partition or day_of(NO_DAY)
        day: dt.date = time.astimezone(ZoneInfo(rules.timezone)).date()
        return min(max(day, partition - WEEK), partition) if partition else day

    def lookup_day(self, row: Row) -> Day:
        day, ahead = self.own_day(row), 1 if self.is_served else row.get(DAYS_AHEAD, 1)
        return day and day - (ahead - 1) * DAY


def _table(rules: Enrichment, rows: Sequence[Row]) -> pa.Table:
    types = {name: arrow_type(Column(type=rules.all_types[name])) for name in rows[0]}
    return pa.Table.from_pylist(rows, pa.schema(types))


def _joined(store: Store, question: Question) -> list[Row]:
    recipe, rows = question.recipe, question.rows.to_pylist()
    rules, partition = recipe.rules, None if question.is_served else recipe.day
    for name in rules.owners("tables"):
        join, rows = rules.tables[name], with_derived(rules, _table(rules, rows)).to_pylist()
        if all(f"{name}_{value}" not in rows[0] for value in join.values):
            table = Table(store, recipe, name, rows)
            day_of_row = question.lookup_day if join.serve == "lookup" else question.own_day
            for row in rows:
                found = table.match(row, day_of_row(row), partition)
                row |= {f"{name}_{value}": found.get(value) for value in join.values}
    return list(with_derived(rules, _table(rules, rows)).to_pylist())


def _keys(rules: Enrichment, group: str, rows: Sequence[Row]) -> list[Key]:
    return [[row[name] for name in rules.group_keys(group)] for row in rows]


def _add_history(
    store: Store, events: Events, question: Question, group: str, rows: list[Row]
) -> None:
    """A span with more events than could be read is taken from the states, as training took it."""
    rules, states = question.recipe.rules, question.states[group]
    days = [question.lookup_day(row) or day_of(NO_DAY) for row in rows]
    if unread := events.newest_unread(states):
        windows = Windows(rules, group, states_of(store.get(HISTORY_STATE, e) for e in states))
        trained = windows.of_rows(_table(rules, rows), np.array([*map(day_number, days)]))
    for name in rules.groups[group]:
        history, own = rules.history[name], events.of(states, name)
        delay = math.ceil(rules.tables[history.table].delay / DAY) if history.table else 0
        for at, (row, key, day) in enumerate(
            zip(rows, _keys(rules, group, rows), days, strict=True)
        ):
            end = day - rules.shift(name) * DAY
            for column, (statistic, span) in rules.outputs(name).items():
                if unread and unread >= end - (span + delay + 1) * DAY:
                    row[column] = trained[column][at].as_py()
                    continue
                row[column] = own.value(history, statistic, key, max(day, end), end, span)
                if name == NEXT and rules.label and rules.label.is_any_event:
                    row[column] = min(row[column], 1)


def work_out(store: Store, questions: Sequence[Question]) -> list[pa.Table]:
    """Each question's rows, with their joins and history. Each typed row is read at most once."""
    joined, keys = [_joined(store, each) for each in questions], dict[str, list[Key]]()
    for question, rows in zip(questions, joined, strict=True):
        for group, states in question.states.items():
            wanted = _keys(question.recipe.rules, group, rows)
            for state in states:
                keys.setdefault(state, []).extend(wanted)
    events = Events(store, keys)
    for question, rows in zip(questions, joined, strict=True):
        for group in question.states:
            _add_history(store, events, question, group, rows)
    return [_table(each.recipe.rules, rows) for each, rows in zip(questions, joined, strict=True)]
