"""Opens the typed rows and states that a recipe names."""

import datetime as dt
import functools
from collections.abc import Iterable, Iterator

import pyarrow as pa

from pipeline_runtime.artifacts.enriched import Joining
from pipeline_runtime.artifacts.history_state import HISTORY_STATE
from pipeline_runtime.artifacts.partitions import UNDATED
from pipeline_runtime.artifacts.row_files import read_table
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.features.joins.joiner import Joiner
from pipeline_runtime.store.store import Store


def typed_rows(store: Store, fingerprint: str) -> Iterator[pa.Table]:
    rows = store.get(ROWS, fingerprint)
    return (read_table(rows.path(file.name)) for file in rows.facts.row_files)


def joiner_for(store: Store, *recipes: Joining) -> Joiner:
    """The recipes have the same rules."""
    loaders = {
        name: {
            None if key == UNDATED else dt.date.fromisoformat(key): functools.partial(
                typed_rows, store, fingerprint
            )
            for recipe in recipes
            for key, fingerprint in recipe.tables.get(name, {}).items()
        }
        for name in recipes[0].rules.tables
    }
    return Joiner(recipes[0].rules, loaders)


def read_states(store: Store, fingerprints: Iterable[str]) -> list[pa.Table]:
    """Oldest first."""
    states = [store.get(HISTORY_STATE, each) for each in dict.fromkeys(fingerprints)]
    states.sort(key=lambda each: (each.recipe.day or dt.date.min, each.manifest.partition))
    return [read_table(each.path(file.name)) for each in states for file in each.manifest.files]
