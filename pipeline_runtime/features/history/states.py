"""A history's state: for each key and day, the few numbers from which any span can be merged.

A state is an Arrow table sorted by the key's hash, so any range of hashes is one slice of it.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.row_files import column, filtered, plain
from pipeline_runtime.features.history.statistics import STATISTICS, KeyDays
from pipeline_runtime.features.joins.joiner import Joiner
from pipeline_runtime.features.joins.table_times import complete_at
from pipeline_runtime.features.keys import (
    NO_DAY,
    Ints,
    day_number,
    day_of,
    hash_keys,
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
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.expressions.evaluate import evaluate
from pipeline_runtime.spec.history import History

VALUE = "__value__"
DAY = "__day__"
TIME = "__time__"


def key_name(place: int) -> str:
    return f"key {place}"


def _target(rules: Enrichment, rows: pa.Table) -> pa.Array:
    """The label as a number. One that a run rejects is missing."""
    assert rules.label
    usable = labels.mask(column(rows, rules.label.column).is_valid())
    for faulty, _, _ in labels.faults(rows, rules.label):
        usable &= ~faulty
    return pc.if_else(
        usable, labels.targets(rows, rules.label).cast(pa.float64(), safe=False), None
    )


def _counting_days(rules: Enrichment, history: History, rows: pa.Table, partition: Day) -> Ints:
    """The day on which each row became known, which for one that came late is its partition's."""
    own = day_number(partition) if partition else NO_DAY
    join = rules.tables[history.table] if history.table else None
    if join is None or join.time is None:
        days = np.full(rows.num_rows, own) if partition else row_days(rules, rows, None)
        return days + _is_overdue(rules, rows, days) if rules.is_of_label(history) else days
    times, has_time = times_of(rows, join.time)
    known = np.maximum(times, complete_at(rules, join, rows)) + micros(join.delay)
    days = local_days(pa.array(known, mask=~has_time), rules.timezone, own)
    return days.clip(own, own + point_in_time.delay_days(rules, history)) if partition else days


def _is_overdue(rules: Enrichment, rows: pa.Table, days: Ints) -> labels.Mask:
    """The rows whose label a change of clocks makes known a day later than their day's others."""
    if not (rules.label_wait and rules.time):
        return np.zeros(len(days), bool)
    short = [day for day in np.unique(days) if point_in_time.has_overdue_labels(rules, day_of(day))]
    known = times_of(rows, rules.time)[0] + micros(rules.label_wait)
    return np.isin(days, short) & (known >= midnights(rules, days + rules.label_delay + 1))


def events(joiner: Joiner, history: History, rows: pa.Table, partition: Day) -> pa.Table:
    """The rows that count in the history: keys, value, day and time, in the source's order."""
    rules, time = joiner.rules, joiner.rules.time
    if history.table:
        time = rules.tables[history.table].time
    else:
        if time and partition:
            rows = filtered(rows, ~is_too_late(rows, rules, partition))
        if rules.filter:
            rows = filtered(rows, labels.mask(evaluate(rules.filter, rows)))
        rows, _ = joiner.join(rows, partition)
    days = _counting_days(rules, history, rows, partition)
    found = {key_name(n): column(rows, name) for n, name in enumerate(rules.keys_of(history))}
    if history.of:
        found[VALUE] = (
            _target(rules, rows) if rules.is_of_target(history) else column(rows, history.of)
        )
    usable = days > NO_DAY
    for array in (each for each in found.values() if each.null_count):
        usable &= labels.mask(array.is_valid())
    times = np.zeros(rows.num_rows, np.int64)
    if time:
        times, has_time = times_of(rows, time)
        if partition:  # for `last`, a row without a time is the first of its day
            times = np.where(
                has_time,
                times,
                micros(point_in_time.midnight(rules, partition) - point_in_time.INSTANT),
            )
    return filtered(pa.table({**found, DAY: days, TIME: times}), usable)


def state_of(history: History, found: pa.Table) -> pa.Table:
    """Of rows as `events` gives them."""
    keys = [name for name in found.column_names if name not in (VALUE, DAY, TIME)]
    hashes, days, times = (
        hash_keys(found, keys)[0],
        *(column(found, n).to_numpy() for n in (DAY, TIME)),
    )
    statistics, by = [STATISTICS[name] for name in history.stats], [hashes]
    if len(days) and np.ptp(days):
        by.insert(0, days)
    if any(each.needs_time_order for each in statistics):
        by.insert(0, times)
    order = np.lexsort(by)
    hashes, days = hashes[order], days[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (hashes[1:] != hashes[:-1]) | (days[1:] != days[:-1])
    starts = np.flatnonzero(is_first)
    counts = np.diff(starts, append=len(order))
    state = {name: plain(column(found, name).take(order[starts])) for name in keys}
    state |= {"hash": hashes[starts], "day": days[starts].astype(np.int32), "count": counts}
    values = column(found, VALUE) if history.of else pa.nulls(len(order))
    for add_columns in dict.fromkeys(each.state for each in statistics):
        state |= add_columns(KeyDays(values, times, order, starts, counts))
    return pa.table(state)
