"""Which rows count in a group of histories, on which day, and with which values."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.row_files import column, filtered, plain
from pipeline_runtime.features.joins.joiner import Joiner
from pipeline_runtime.features.joins.table_times import complete_at
from pipeline_runtime.features.keys import (
    NO_DAY,
    Ints,
    day_number,
    day_of,
    local_days,
    micros,
    midnights,
    row_days,
    times_of,
)
from pipeline_runtime.features.splits.assign import is_too_late
from pipeline_runtime.objectives import labels
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.point_in_time import Day
from pipeline_runtime.spec.enrichment import NEXT, Enrichment, parse_expression
from pipeline_runtime.spec.expressions.evaluate import evaluate
from pipeline_runtime.spec.history import OF_LABEL, History


class Events(NamedTuple):
    keys: pa.Table
    days: Ints  # NO_DAY for a row that has none
    times: Ints
    # For each history, which rows count in it, and their values if it has `of`.
    values: dict[str, tuple[labels.Mask, pa.Array | None]]


def _target(rules: Enrichment, rows: pa.Table) -> pa.Array:
    """The label as a number. One that a run rejects is missing."""
    assert rules.label
    usable = labels.mask(column(rows, rules.label.column).is_valid())
    for faulty, _, _ in labels.faults(rows, rules.label):
        usable &= ~faulty
    return pc.if_else(
        usable, labels.targets(rows, rules.label).cast(pa.float64(), safe=False), None
    )


def _counting_days(
    rules: Enrichment, name: str, history: History, rows: pa.Table, partition: Day
) -> Ints:
    """The day on which each row became known, which for one that came late is its partition's.

    An entity's label goes by the day on which a row happened.
    """
    own = day_number(partition) if partition else NO_DAY
    join = rules.tables[history.table] if history.table else None
    if join and join.time and name == NEXT:
        days = local_days(column(rows, join.time), rules.timezone, own)
        return np.minimum(days, own) if partition else days
    if join and join.time:
        times, has_time = times_of(rows, join.time)
        known = np.maximum(times, complete_at(rules, join, rows)) + micros(join.delay)
        days = local_days(pa.array(known, mask=~has_time), rules.timezone, own)
        return days.clip(own, own + point_in_time.delay_days(rules, history)) if partition else days
    is_by_arrival = join or (partition and name != NEXT)
    days = np.full(rows.num_rows, own) if is_by_arrival else row_days(rules, rows, partition)
    return days + _is_overdue(rules, rows, days) if rules.is_of_label(history) else days


def _is_overdue(rules: Enrichment, rows: pa.Table, days: Ints) -> labels.Mask:
    """The rows whose label a change of clocks makes known a day later than their day's others."""
    if not (rules.label_wait and rules.time):
        return np.zeros(len(days), bool)
    short = [day for day in np.unique(days) if point_in_time.has_overdue_labels(rules, day_of(day))]
    known = times_of(rows, rules.time)[0] + micros(rules.label_wait)
    return np.isin(days, short) & (known >= midnights(rules, days + rules.label_delay + 1))


def values_of(
    rules: Enrichment, history: History, rows: pa.Table
) -> tuple[labels.Mask, pa.Array | None]:
    """Which of the joined rows pass the history's `where` and have a value, and those values."""
    types = rules.types_seen(history, rules.all_types)
    if OF_LABEL in types and OF_LABEL not in rows.column_names and rules.is_of_label(history):
        rows = rows.append_column(OF_LABEL, _target(rules, rows))
    counts, values = np.ones(rows.num_rows, bool), None
    if history.where:
        counts = labels.mask(evaluate(parse_expression(history.where, types, rules.timezone), rows))
    if rules.is_of_target(history):
        values = _target(rules, rows)
    elif history.of and history.of in types:
        values = plain(column(rows, history.of))
    elif history.of:
        values = evaluate(parse_expression(history.of, types, rules.timezone), rows)
    return counts if values is None else counts & labels.mask(values.is_valid()), values


def events(
    joiner: Joiner, histories: Mapping[str, History], rows: pa.Table, partition: Day
) -> Events:
    """Of a group's typed rows, in the source's order."""
    rules, time = joiner.rules, joiner.rules.time
    name, first = next(iter(histories.items()))
    if first.table:
        time = rules.tables[first.table].time
    else:
        if time and partition:
            rows = filtered(rows, ~is_too_late(rows, rules, partition))
        if rules.filter:
            rows = filtered(rows, labels.mask(evaluate(rules.filter, rows)))
        rows, _ = joiner.join(rows, partition)
    times = np.zeros(rows.num_rows, np.int64)
    if time:
        times, has_time = times_of(rows, time)
        if partition:  # for `last`, a row without a time is the first of its day
            before = point_in_time.midnight(rules, partition) - point_in_time.INSTANT
            times = np.where(has_time, times, micros(before))
    return Events(
        keys=rows.select(list(rules.keys_of(first))),
        days=_counting_days(rules, name, first, rows, partition),
        times=times,
        values={each: values_of(rules, history, rows) for each, history in histories.items()},
    )
