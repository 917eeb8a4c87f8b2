"""A cut-off's rows of entities and candidates: to learn from, or to be ranked for serving."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.hash_files import HASH, HashRange
from pipeline_runtime.artifacts.row_files import LINE
from pipeline_runtime.artifacts.row_hashes import Hashes, hash_rows
from pipeline_runtime.artifacts.rows import Cutoff
from pipeline_runtime.features.history.spans import DAY
from pipeline_runtime.features.history.states import key_name
from pipeline_runtime.features.history.windows import States
from pipeline_runtime.features.keys import Ints, day_number, hash_keys
from pipeline_runtime.features.recommend.candidates import candidates
from pipeline_runtime.features.recommend.catalog import Catalog, catalog_at
from pipeline_runtime.features.recommend.pairs import Pairs, places_in
from pipeline_runtime.spec.enrichment import ACTIVE, NEXT, Enrichment
from pipeline_runtime.spec.recommend import CATALOG, ENTITY_ITEMS, WANTED, Recommend

_ENTITIES_AT_ONCE = 2000


class Chunk(NamedTuple):
    """Some entities, each with its candidates together."""

    hashes: Hashes
    keys: pa.Table  # a row for each entity
    entities: Ints  # for each candidate: its entity's place in those, and its item's in the catalog
    items: Ints
    barred: Ints
    rows: pa.Table


def read(states: States, wanted: HashRange) -> pa.Table | None:
    return pa.concat_tables(parts).sort_by(HASH) if (parts := states.read(wanted)) else None


def with_events(states: pa.Table, name: str, end: int, days: int) -> Hashes:
    """The entities that count in that history, in the days before the day `end`."""
    ages = end - states[DAY].to_numpy()
    counts = (ages >= 1) & (ages <= days) & (states[f"{name}/count"].to_numpy() > 0)
    return np.unique(states[HASH].to_numpy()[counts])


def in_chunks(entities: Hashes) -> list[Hashes]:
    return [
        entities[at : at + _ENTITIES_AT_ONCE] for at in range(0, len(entities), _ENTITIES_AT_ONCE)
    ]


class Recommender(NamedTuple):
    rules: Recommend
    by: tuple[str, ...]
    day: int
    catalog: Catalog

    def chunk(self, states: pa.Table, hashes: Hashes) -> Chunk:
        """For some of the entities of these states. Both are sorted by hash."""
        rules, catalog = self.rules, self.catalog
        part = HashRange(int(hashes[0]), int(hashes[-1])).rows(states)
        span = hashes, catalog.hashes, self.day, rules.days
        own = Pairs.of(part, ENTITY_ITEMS, *span)
        barred = own.codes[:0] if rules.repeats else Pairs.of(part, rules.had, *span).codes
        codes, columns = candidates(rules, catalog, own, barred)
        entity, item = np.divmod(codes, len(catalog.hashes))
        firsts = part.take(np.searchsorted(part[HASH].to_numpy(), hashes))
        keys = pa.table({name: firsts[key_name(n)] for n, name in enumerate(self.by)})
        rows = {name: keys[name].take(entity) for name in self.by}
        rows |= {rules.item: catalog.items.take(item)}
        rows |= {n: pa.array(v.astype(np.float64), from_pandas=True) for n, v in columns.items()}
        return Chunk(hashes, keys, entity, item, barred, pa.table(rows))

    def labelled(self, chunk: Chunk, following: pa.Table, label: str, days: int) -> pa.Table:
        """The rows of the entities that went on to want an item, whether a candidate or not."""
        catalog, count = self.catalog.hashes, len(chunk.hashes)
        items = np.unique(following[f"{NEXT}/distinct"].combine_chunks().flatten().to_numpy())
        wanted = Pairs.of(following, NEXT, chunk.hashes, items, self.day + days, days)
        item, is_known = places_in(catalog, items[wanted.items])
        codes = wanted.entities * len(catalog) + item
        is_barred = is_known & places_in(chunk.barred, codes)[1]
        counts = np.bincount(wanted.entities[~is_barred], minlength=count)[chunk.entities]
        is_hit = places_in(codes[is_known], chunk.entities * len(catalog) + chunk.items)[1]
        pair = chunk.hashes[chunk.entities], catalog[chunk.items]
        line = hash_rows([pa.array(each.view(np.int64)) for each in pair])
        columns = {
            label: is_hit.astype(np.int64),
            WANTED: counts,
            CATALOG: np.full(len(counts), len(catalog)),
            LINE: (line >> np.uint64(1)).astype(np.int64),
        }
        rows = chunk.rows
        for name, values in columns.items():
            rows = rows.append_column(name, pa.array(values))
        return rows.filter(counts > 0)


def training_rows(
    cutoff: Cutoff, of_entities: States, of_items: States, of_labels: States
) -> Iterator[pa.Table]:
    """Each table has all the candidates of some entities, with their labels."""
    asked, day = cutoff.candidates, day_number(cutoff.day)
    assert asked
    if not (catalog := catalog_at(day, asked.rules.days, of_items, of_entities)):
        return
    recommender, left = Recommender(asked.rules, cutoff.by, day, catalog), asked.most_entities
    for wanted in of_entities.ranges():
        if (
            left
            and (states := read(of_entities, wanted))
            and (following := read(of_labels, wanted))
        ):
            entities = np.intersect1d(
                with_events(states, ACTIVE, day, cutoff.active.days),
                with_events(following, NEXT, day + asked.next.days, asked.next.days),
            )[:left]
            left -= len(entities)
            for hashes in in_chunks(entities):
                chunk = recommender.chunk(states, hashes)
                yield recommender.labelled(chunk, following, asked.label, asked.next.days)


def wanted_items(
    rules: Enrichment,
    day: int,
    rows: pa.Table,
    of_entities: States,
    of_items: States,
    of_labels: States,
) -> pa.Array:
    """For `preview`: the list of items that each of these entities went on to want."""
    asked, by = rules.recommend, rules.entities and rules.entities.by
    assert asked and by
    past, following, items = (read(e, HashRange()) for e in (of_entities, of_labels, of_items))
    if not (past and following and items):
        return pa.array([[]] * rows.num_rows)
    entities, places = np.unique(hash_keys(rows, by)[0], return_inverse=True)
    hashes, firsts = np.unique(items[HASH].to_numpy(), return_index=True)
    days = rules.history[NEXT].days
    codes = Pairs.of(following, NEXT, entities, hashes, day + days, days).codes
    if not asked.repeats:
        had = Pairs.of(past, asked.had, entities, hashes, day, asked.days)
        codes = np.setdiff1d(codes, had.codes)
    offsets = np.searchsorted(codes // len(hashes), np.arange(len(entities) + 1)).astype(np.int32)
    values = items[key_name(0)].take(firsts[codes % len(hashes)]).combine_chunks()
    return pa.ListArray.from_arrays(offsets, values).take(places)
