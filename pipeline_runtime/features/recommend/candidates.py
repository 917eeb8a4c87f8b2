"""The items that a ranker chooses among, with what is known of each pair."""

import numpy as np

from pipeline_runtime.features.keys import Ints
from pipeline_runtime.features.recommend.catalog import Catalog
from pipeline_runtime.features.recommend.pairs import Floats, Pairs, places_in
from pipeline_runtime.objectives.recommend import best
from pipeline_runtime.spec.recommend import OWN_HALF_LIVES, Recommend

# How many each source gives an entity, and never fewer than `k`.
_OWN = 50
_SIMILAR = 30
_POPULAR = 30
_NEW = 5
_NEW_DAYS = 7  # an item is new for this long after its first event
_SEEDS = 200  # the entity's own items whose neighbours are looked at
_SPARE = 5  # times as many popular items are tried, where those that it has had are left out


def most_popular(catalog: Catalog, count: int, *, only_new: bool = False) -> Ints:
    is_new = catalog.columns["item_days_since_first"] <= _NEW_DAYS
    order = np.argsort(-catalog.columns["popularity_7d"], kind="stable")
    return (order[is_new[order]] if only_new else order)[:count]


def _similar(catalog: Catalog, own: Pairs, half_life: int) -> tuple[Ints, Floats]:
    """Rising codes of pairs, and their mean similarity to the entity's own items."""
    seeds = own.matrix(np.minimum(own.decayed(half_life), 1), _SEEDS)
    found = seeds @ catalog.neighbours
    found.sort_indices()
    entities = np.repeat(np.arange(own.shape[0]), np.diff(found.indptr))
    totals = np.maximum(seeds.sum(1), np.finfo(np.float32).tiny)
    return entities * own.shape[1] + found.indices, found.data / totals[entities]


def candidates(
    rules: Recommend, catalog: Catalog, own: Pairs, barred: Ints
) -> tuple[Ints, dict[str, Floats]]:
    """Rising codes of pairs, and their columns. `barred` has those that must be left out."""
    entities, items = own.shape

    def choose(codes: Ints, scores: Floats, count: int) -> Ints:
        allowed = ~places_in(barred, codes)[1]
        return codes[allowed][best(codes[allowed] // items, scores[allowed], count)[0]]

    def for_all(chosen: Ints, count: int) -> Ints:
        codes = (np.arange(entities)[:, None] * items + chosen).ravel()
        ranks = np.tile(-np.arange(len(chosen), dtype=np.float32), entities)
        return choose(codes, ranks, count) if len(barred) else codes

    similar = {"similarity": _similar(catalog, own, 120)}
    similar["similarity_to_recent"] = _similar(catalog, own, 14)
    popular, spare = max(_POPULAR, rules.k), _SPARE if len(barred) else 1
    sources = [
        choose(own.codes, own.decayed(OWN_HALF_LIVES[-1]), max(_OWN, rules.k)),
        choose(
            *similar["similarity"], max(_SIMILAR if rules.repeats else _SIMILAR + _OWN, rules.k)
        ),
        for_all(most_popular(catalog, popular * spare), popular),
        for_all(most_popular(catalog, _NEW, only_new=True), _NEW),
    ]
    codes = np.unique(np.concatenate(sources))

    def of_pairs(known: Ints, values: np.ndarray, other: float) -> Floats:
        places, is_known = places_in(known, codes)
        return np.where(is_known, np.append(values, 0)[places], other).astype(np.float32)

    slow, highest = own.decayed(OWN_HALF_LIVES[-1]), np.zeros(entities, np.float32)
    np.maximum.at(highest, own.entities, slow)
    columns = {
        "own_days": of_pairs(own.codes, own.days, 0),
        "own_share_of_days": of_pairs(own.codes, own.days / own.active_days[own.entities], 0),
        "own_share_of_top": of_pairs(own.codes, slow / highest[own.entities], 0),
        "own_days_since": of_pairs(own.codes, own.ages[own.starts], np.nan),
        "own_days_since_first": of_pairs(own.codes, own.ages[own.starts + own.days - 1], np.nan),
        **{f"own_decayed_{n}d": of_pairs(own.codes, own.decayed(n), 0) for n in OWN_HALF_LIVES},
        **{name: of_pairs(*each, 0) for name, each in similar.items()},
    }
    return codes, columns | {name: each[codes % items] for name, each in catalog.columns.items()}
