"""What is known of each item at a cut-off: how popular it is, and which items go with it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from pipeline_runtime.artifacts.hash_files import HASH
from pipeline_runtime.artifacts.row_hashes import Hashes
from pipeline_runtime.features.history.spans import DAY
from pipeline_runtime.features.history.states import key_name
from pipeline_runtime.features.history.windows import States
from pipeline_runtime.features.recommend.pairs import Floats, Pairs
from pipeline_runtime.features.recommend.similarity import neighbours
from pipeline_runtime.spec.recommend import ENTITY_ITEMS, ITEM_EVENTS, ITEM_HALF_LIVES

# Which items go together is learnt from a sample of the entities, so it costs the same for any log.
_SAMPLED_PAIRS = 2_000_000
_SHRINKAGE = 5  # in entities, of an item's repeat rate toward that of all items


class Catalog(NamedTuple):
    hashes: Hashes  # rising. An item's number is its place here
    items: pa.Array
    columns: dict[str, Floats]
    neighbours: csr_array  # items by items


def _counted(states: States, day: int, days: int) -> pa.Table:
    """Each item's hash, value and events."""
    found = []
    for parts in filter(None, map(states.read, states.ranges())):
        table = pa.concat_tables(parts)
        ages, counts = day - table[DAY].to_numpy(), table[f"{ITEM_EVENTS}/count"].to_numpy()
        decayed = {f"popularity_{n}d": counts * 0.5 ** (ages.clip(0) / n) for n in ITEM_HALF_LIVES}
        entries = pa.table({HASH: table[HASH], "item": table[key_name(0)], "age": ages, **decayed})
        entries = entries.filter((ages >= 1) & (ages <= days) & (counts > 0))
        totals = [("item", "first"), ("age", "min"), ("age", "max"), *((n, "sum") for n in decayed)]
        found.append(entries.group_by(HASH, use_threads=False).aggregate(totals).sort_by(HASH))
    return pa.concat_tables(found) if found else pa.table({})


def _sample(states: States, items: Hashes, day: int, days: int) -> Pairs:
    tables, pairs = [], 0
    for parts in filter(None, map(states.read, states.ranges())):
        tables.append(pa.concat_tables(parts).select([HASH, DAY, f"{ENTITY_ITEMS}/distinct"]))
        pairs += len(pc.list_flatten(tables[-1].columns[-1]))
        if pairs >= _SAMPLED_PAIRS:
            break
    table = pa.concat_tables(tables)
    entities = np.unique(table[HASH].to_numpy())
    entities = entities[: max(1, len(entities) * _SAMPLED_PAIRS // max(pairs, 1))]
    return Pairs.of(table, ENTITY_ITEMS, entities, items, day, days)


def catalog_at(day: int, days: int, of_items: States, of_entities: States) -> Catalog | None:
    """From the `days` before that day. None if they have no item."""
    counted = _counted(of_items, day, days)
    if not (counted.num_rows and of_entities.entries):
        return None
    hashes = counted[HASH].to_numpy()
    sample = _sample(of_entities, hashes, day, days)
    columns = {"item_days_since": counted["age_min"], "item_days_since_first": counted["age_max"]}
    for name in (f"popularity_{days}d" for days in ITEM_HALF_LIVES):
        events = counted[f"{name}_sum"].to_numpy()
        # Against the mean item, so that a busy season looks like any other.
        columns[name] = events / max(events.mean(), np.finfo(float).tiny)
    for half_life in ITEM_HALF_LIVES[-2:]:
        columns[f"trend_{half_life}d"] = (
            columns["popularity_7d"] / columns[f"popularity_{half_life}d"]
        )
    came, came_back = (np.bincount(sample.items, w, len(hashes)) for w in (None, sample.days > 1))
    usual = came_back.sum() / max(came.sum(), 1)
    columns["repeat_rate"] = (came_back + _SHRINKAGE * usual) / (came + _SHRINKAGE)
    return Catalog(
        hashes,
        counted["item_first"].combine_chunks(),
        {name: np.asarray(values, np.float32) for name, values in columns.items()},
        neighbours(sample),
    )
