"""Splits a large table by the hash of its key, so that a task holds one range of its keys.

A small table is joined whole, by every task.
"""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_jobs.enrich.shuffle import Answerer, with_hash, without_hash
from beam_jobs.execution.chain import Result, Task, run_tasks, unique
from pipeline_runtime.artifacts.enriched import EnrichedRecipe, Joining
from pipeline_runtime.artifacts.hash_files import HASH, HashRange, read_by_hash, write_by_hash
from pipeline_runtime.artifacts.history_state import HashFile
from pipeline_runtime.artifacts.row_files import column, plain_table
from pipeline_runtime.artifacts.row_hashes import hash_rows
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.features.enrich import with_columns
from pipeline_runtime.features.joins.joiner import Joiner
from pipeline_runtime.features.keys import NO_DAY, Ints, day_number, day_of, hash_keys
from pipeline_runtime.features.stored import joiner_for
from pipeline_runtime.planning.point_in_time import Day
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.enrichment import DAYS_AHEAD, Enrichment, Made
from pipeline_runtime.store.store import OutputFolder

ROWS_AT_ONCE = 1_000_000  # of a table and its queries, in one task. A table with more is large
# What a query holds beside the row's own columns.
_DAY, _PARTITION, _IS_MATURE = "day", "partition", "is mature"


class Joined(NamedTuple):
    """One file's rows, as `Joiner.join` gives them."""

    recipe: EnrichedRecipe
    rows: pa.Table
    matched: dict[str, pa.ChunkedArray]


class LargeTable(NamedTuple):
    rules: Enrichment
    name: str
    files: Mapping[Day, tuple[str, HashFile]]

    def ranges(self, queries: int = 0) -> list[HashRange]:
        rows = queries + sum(index.rows for _, index in self.files.values())
        return HashRange.split(math.ceil(rows / ROWS_AT_ONCE))

    def answerer(self, made: Made) -> Answerer:
        return Answerer(self.ranges, functools.partial(self._answer, made))

    def _answer(self, made: Made, queries: pa.Table, wanted: HashRange) -> pa.Table:
        joiner, rows, found = RangeJoiner(self, wanted), without_hash(queries), []
        days, partitions = queries[_DAY].to_numpy(), queries[_PARTITION].to_numpy()
        places = [np.flatnonzero(partitions == each) for each in np.unique(partitions)]
        for at in places:
            number, is_mature = partitions[at[0]], queries[_IS_MATURE][at[0]].as_py()
            partition = day_of(number) if number > NO_DAY else None
            found.append(joiner.look_up(made, rows.take(at), days[at], partition, is_mature))
        return pa.concat_tables(found).take(np.argsort(np.concatenate(places)))


class RangeJoiner(Joiner):
    """Sees the rows of one table whose keys lie in one range of hashes."""

    def __init__(self, table: LargeTable, wanted: HashRange) -> None:
        super().__init__(table.rules, {})
        self._files, self._wanted = table.files, wanted

    def days(self, name: str) -> list[Day]:
        return list(self._files)

    def partition(self, name: str, day: Day) -> pa.Table:
        found = read_by_hash(*self._files[day], self._wanted)
        return without_hash(found[0]) if found else self.table(name, [])


def _split(joiner: Joiner, name: str, day: Day, spill: OutputFolder) -> Iterator[Result[HashFile]]:
    rows = joiner.partition(name, day)
    hashes = hash_keys(rows, joiner.rules.tables[name].key)[0]
    table = with_hash(hashes, rows).take(np.argsort(hashes, kind="stable"))
    yield str(day), write_by_hash(spill, unique(f"{name}-{day}"), table)[1]


def split_if_large(
    context: JobContext, recipes: Sequence[Joining], name: str, spill: OutputFolder
) -> LargeTable | None:
    stored = {rows for recipe in recipes for rows in recipe.tables.get(name, {}).values()}
    if sum(context.store.get(ROWS, each).facts.typed for each in stored) <= ROWS_AT_ONCE:
        return None
    joiner = joiner_for(context.store, *recipes)
    tasks = [Task(functools.partial(_split, joiner, name, e, spill)) for e in joiner.days(name)]
    found = run_tasks(context, "split table", tasks, returns=HashFile)
    indexes = {day: found[str(day)] for day in joiner.days(name)}
    return LargeTable(joiner.rules, name, {d: (spill.path(e.name), e) for d, e in indexes.items()})


def needed_to_ask(rules: Enrichment, keys: Iterable[str]) -> set[str]:
    """The columns behind these keys, and behind the day of a row's lookups."""
    return rules.upstream([*keys, DAYS_AHEAD, *rules.series, *filter(None, [rules.time])])


def ask(
    table: LargeTable, made: Made, join: Callable[[Collection[str]], Iterable[Joined]]
) -> Iterator[tuple[str, pa.Table, Ints]]:
    """A share's distinct queries of the table behind this column."""
    rules = table.rules
    earlier = itertools.takewhile(lambda name: rules.made[name].key != made.key, rules.made)
    key = rules.tables[table.name].key.values()
    parts, joiner = [], Joiner(rules, {})
    for recipe, rows, _ in join(needed_to_ask(rules, made.reads).intersection(earlier)):
        is_timed = made.section == "label" and rules.time in rows.column_names
        read = dict.fromkeys([*made.reads, *([rules.time] if is_timed else [])])
        query = with_hash(hash_keys(rows, key)[0], plain_table(rows.select(list(read))))
        asked = {
            _DAY: joiner.row_days(made, rows, recipe.day),
            _PARTITION: np.full(len(rows), day_number(recipe.day) if recipe.day else NO_DAY),
            _IS_MATURE: np.full(len(rows), recipe.is_mature),
        }
        parts.append(with_columns(query, pa.table(asked)))
    queries = pa.concat_tables(parts).combine_chunks()
    whole = hash_rows([column(queries, name) for name in queries.column_names if name != HASH])
    _, firsts, places = np.unique(whole, return_index=True, return_inverse=True)
    order = np.argsort(queries[HASH].to_numpy()[firsts], kind="stable")
    yield made.key, queries.take(firsts[order]), np.argsort(order)[places]
