"""The rows of a cut-off: each key that had an event in the `active` span before it."""

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.hash_files import HASH, HashRange
from pipeline_runtime.artifacts.row_files import FILE, LINE, column
from pipeline_runtime.artifacts.rows import Cutoff
from pipeline_runtime.features.history.spans import DAY
from pipeline_runtime.features.history.states import key_name
from pipeline_runtime.features.history.windows import States
from pipeline_runtime.features.keys import day_number
from pipeline_runtime.features.stored import typed_rows
from pipeline_runtime.spec.dates import day_bounds
from pipeline_runtime.spec.enrichment import ACTIVE
from pipeline_runtime.store.store import Store


def cutoff_rows(
    cutoff: Cutoff, timezone: str, states: States, wanted: HashRange
) -> pa.Table | None:
    """Of the keys in that range, as typed rows are stored. None if there are none.

    A row's line is its key's hash, so that it is the same whichever other keys there are.
    """
    if not (parts := states.read(wanted)):
        return None
    keys = {name: key_name(place) for place, name in enumerate(cutoff.by)}
    table = pa.concat_tables(parts).select([*keys.values(), HASH, DAY, f"{ACTIVE}/count"])
    ages = day_number(cutoff.day) - table[DAY].to_numpy()
    is_active = (ages >= 1) & (ages <= cutoff.active.days) & (table.columns[-1].to_numpy() > 0)
    places = np.flatnonzero(is_active)
    hashes, firsts = np.unique(table[HASH].to_numpy()[places], return_index=True)
    if not len(hashes):
        return None
    rows = {name: table[own].take(places[firsts]).combine_chunks() for name, own in keys.items()}
    rows[LINE] = pa.array((hashes >> np.uint64(1)).astype(np.int64))
    return as_stored(cutoff, timezone, pa.table(rows))


def digest_of(store: Store, rows: str) -> str:
    """Equal for two cut-offs with the same keys, whichever events made them active."""
    key_hashes = (column(each, LINE).to_numpy() for each in typed_rows(store, rows))
    return str(sum(int(each.sum()) for each in key_hashes) % 2**64)


def as_stored(cutoff: Cutoff, timezone: str, rows: pa.Table) -> pa.Table:
    """With the cut-off as their time and their file, and strings as dictionaries."""
    columns = {name: column(rows, name) for name in rows.column_names}
    if cutoff.time:
        midnight = pa.scalar(day_bounds(cutoff.day, timezone)[0], pa.timestamp("us", "UTC"))
        columns[cutoff.time] = pa.repeat(midnight, rows.num_rows)
    columns[FILE] = pa.repeat(f"the cut-off of {cutoff.day}", rows.num_rows)
    return pa.table(
        {n: c.dictionary_encode() if c.type == pa.string() else c for n, c in columns.items()}
    )
