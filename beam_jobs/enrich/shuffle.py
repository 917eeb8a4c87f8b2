"""Brings columns to rows by key, so that no task reads the states or tables of others' keys.

ask      each share of the rows writes its distinct queries, in the order of their hashes
answer   each range of hashes reads its part of those and of what is stored, and writes the columns
gather   each share reads its part of every range's answers
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_jobs.execution.chain import Result, Task, run_tasks, unique
from pipeline_runtime.artifacts.hash_files import HASH, HashRange, read_by_hash, write_by_hash
from pipeline_runtime.artifacts.history_state import HashFile
from pipeline_runtime.artifacts.row_files import read_table, write_table
from pipeline_runtime.features.keys import Ints
from pipeline_runtime.features.stored import read_range
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.store.store import OutputFolder

# For one share: each answerer's name, its queries sorted by HASH, and each row's place among them.
Ask = Callable[[], Iterable[tuple[str, pa.Table, Ints]]]


class Answerer(NamedTuple):
    ranges: Callable[[int], list[HashRange]]  # given the number of queries
    answer: Callable[[pa.Table, HashRange], pa.Table]  # a row for each query of that range


class Asked(Frozen):
    queries: HashFile
    places: str  # a file with each row's place among the queries


class Answers(NamedTuple):
    """Where one share finds the columns of one answerer."""

    share: int
    places: str
    files: Sequence[tuple[str, HashFile]]  # in the order of their ranges

    def gather(self) -> pa.Table:
        found = pa.concat_tables(read_range(self.files, HashRange(self.share, self.share)))
        return without_hash(found).combine_chunks().take(read_table(self.places)[0])


def with_hash(hashes: np.ndarray, table: pa.Table) -> pa.Table:
    """A slash before each column's name keeps apart a user's column that is called `hash`."""
    return pa.table({HASH: hashes, **{f"/{name}": table[name] for name in table.column_names}})


def without_hash(table: pa.Table) -> pa.Table:
    return pa.table({name[1:]: table[name] for name in table.column_names if name[0] == "/"})


def _ask(ask: Ask, share: int, spill: OutputFolder) -> Iterator[Result[Asked]]:
    for name, queries, places in ask():
        stored = write_table(spill, unique(f"places-{share}"), pa.table({"place": places}))
        index = write_by_hash(spill, unique(f"queries-{share}"), queries)[1]
        yield f"{name}/{share}", Asked(queries=index, places=stored.name)


def _answer(
    answerer: Answerer, asked: Sequence[Asked], wanted: HashRange, spill: OutputFolder, key: str
) -> Iterator[Result[HashFile]]:
    parts = {
        share: table
        for share, each in enumerate(asked)
        for table in read_by_hash(spill.path(each.queries.name), each.queries, wanted)
    }
    if parts:
        found = answerer.answer(pa.concat_tables(parts.values()).combine_chunks(), wanted)
        shares = np.repeat(np.array(list(parts), np.uint64), list(map(len, parts.values())))
        table = with_hash(shares, found)  # so the file is indexed by share
        yield key, write_by_hash(spill, unique(f"answers-{wanted.first:x}"), table)[1]


def shuffle(
    context: JobContext,
    title: str,
    shares: Sequence[Ask],
    answerers: Mapping[str, Answerer],
    spill: OutputFolder,
) -> list[dict[str, Answers]]:
    """For each share, by answerer. Every share has rows."""
    tasks = [Task(functools.partial(_ask, each, n, spill)) for n, each in enumerate(shares)]
    asked = run_tasks(context, f"{title} keys", tasks if answerers else [], returns=Asked)
    tasks, keys = [], dict[str, list[str]]()
    for name, answerer in answerers.items():
        own = [asked[f"{name}/{share}"] for share in range(len(shares))]
        for wanted in answerer.ranges(sum(each.queries.rows for each in own)):
            keys.setdefault(name, []).append(key := f"{name}/{wanted.first}")
            tasks.append(Task(functools.partial(_answer, answerer, own, wanted, spill, key)))
    answered = run_tasks(context, f"{title} by key", tasks, returns=HashFile)
    files = {
        name: [(spill.path(answered[key].name), answered[key]) for key in own if key in answered]
        for name, own in keys.items()
    }
    return [
        {n: Answers(share, spill.path(asked[f"{n}/{share}"].places), files[n]) for n in files}
        for share in range(len(shares))
    ]
