"""Opens the typed rows and states that a recipe names."""

import datetime as dt
import functools
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from pipeline_runtime.artifacts.enriched import Joining
from pipeline_runtime.artifacts.hash_files import HashRange, read_by_hash
from pipeline_runtime.artifacts.history_state import HashFile, StateArtifact
from pipeline_runtime.artifacts.partitions import UNDATED
from pipeline_runtime.artifacts.row_files import read_table
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.features.history.windows import States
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


def read_range(files: Sequence[tuple[str, HashFile]], wanted: HashRange) -> list[pa.Table]:
    return [table for path, index in files for table in read_by_hash(path, index, wanted)]


def states_of(artifacts: Iterable[StateArtifact]) -> States:
    """Nothing is read until a range of it is asked for."""
    states = sorted(artifacts, key=lambda each: each.manifest.partition or "")  # oldest first
    files = [(each.path(index.name), index) for each in states for index in each.facts.files]
    return States(
        entries=sum(each.facts.entries for each in states),
        read=functools.partial(read_range, files),
        totals=[each.facts.totals for each in states],
    )
