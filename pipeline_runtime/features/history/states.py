"""A state: for each key and day, the few numbers from which any span can be merged.

It is an Arrow table sorted by the key's hash, so any range of hashes is one slice of it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.hash_files import HASH
from pipeline_runtime.artifacts.history_state import Totals
from pipeline_runtime.artifacts.row_files import column, plain
from pipeline_runtime.features.history.events import Events
from pipeline_runtime.features.history.spans import DAY, Entries, Spans, sort_entries
from pipeline_runtime.features.history.statistics import parts_of
from pipeline_runtime.features.keys import NO_DAY, Ints, hash_keys
from pipeline_runtime.spec.history import History


def key_name(place: int) -> str:
    return f"key {place}"


def state_of(histories: Mapping[str, History], events: Events) -> pa.Table:
    hashes, whole = hash_keys(events.keys, events.keys.column_names)
    entries = {key_name(place): each for place, each in enumerate(events.keys.columns)}
    entries |= {HASH: hashes, DAY: events.days.astype(np.int32)}
    counts_somewhere = np.zeros(len(hashes), bool)
    for name, (counts, values) in events.values.items():
        columns = {"count": counts.astype(np.int64)}
        for part in parts_of(histories[name]):
            columns |= part.of_events(values, events.times)
        entries |= {f"{name}/{part}": each for part, each in columns.items()}
        counts_somewhere |= counts
    usable = whole & counts_somewhere & (events.days > NO_DAY)
    return _merged(histories, pa.table(entries), np.flatnonzero(usable))


def merge_states(histories: Mapping[str, History], states: Sequence[pa.Table]) -> pa.Table:
    """They are in the order of the source."""
    table = pa.concat_tables(states).combine_chunks()
    return _merged(histories, table, np.arange(table.num_rows))


def _merged(histories: Mapping[str, History], table: pa.Table, places: Ints) -> pa.Table:
    order, codes = sort_entries(table[HASH].to_numpy(), table[DAY].to_numpy(), places)
    firsts = np.flatnonzero(np.diff(codes, prepend=-1))
    shared = (name for name in table.column_names if "/" not in name)
    state = {name: plain(column(table, name).take(order[firsts])) for name in shared}
    for name, history in histories.items():
        spans = Spans(Entries(table, name, order, codes), codes[firsts], codes[firsts] + 1)
        columns = {"count": spans.count}
        with np.errstate(all="ignore"):
            for part in parts_of(history):
                columns |= part.merge(spans, history)
        state |= {f"{name}/{part}": each for part, each in columns.items()}
    return pa.table(state)


def totals_of(histories: Mapping[str, History], state: pa.Table) -> Totals:
    days, at = np.unique(state[DAY].to_numpy(), return_inverse=True)
    found: Totals = {}
    for name in (name for name, history in histories.items() if history.smoothing):
        sums, counts = (np.bincount(at, state[f"{name}/{part}"]) for part in ("sum", "count"))
        found[name] = list(zip(days.tolist(), sums.tolist(), map(int, counts), strict=True))
    return found
