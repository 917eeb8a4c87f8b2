"""Brings history to rows by a shuffle, so that no task reads the states of other tasks' keys.

ask      each share of the rows writes its distinct keys and days, in the order of their hashes
answer   each range of hashes reads its part of those and of the states, and writes the columns
gather   each share reads its part of every range's answers
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_jobs.execution.chain import Result, Task, run_tasks, unique
from pipeline_runtime.artifacts.hash_files import HASH, HashRange, read_by_hash, write_by_hash
from pipeline_runtime.artifacts.history_state import HashFile
from pipeline_runtime.artifacts.row_files import read_table, write_table
from pipeline_runtime.features.history.spans import DAY
from pipeline_runtime.features.history.windows import States, Windows, queries_of
from pipeline_runtime.features.keys import Ints
from pipeline_runtime.features.stored import read_range
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.store.store import OutputFolder

# Gives a share's rows with the histories' keys, and the day of each row's lookups.
Keyed = Callable[[], tuple[pa.Table, Ints]]

_SHARE = "share number"


class Asked(Frozen):
    queries: HashFile
    places: str  # a file with each row's place among the queries


class Answers(NamedTuple):
    """Where one share finds the columns of one group."""

    share: int
    places: str
    files: Sequence[tuple[str, HashFile]]  # in the order of their ranges

    def gather(self) -> pa.Table:
        found = pa.concat_tables(read_range(self.files, HashRange(self.share, self.share)))
        columns = found.drop_columns([HASH]).combine_chunks().take(read_table(self.places)[0])
        return columns.rename_columns([name.removeprefix("/") for name in columns.column_names])


def _ask(
    rules: Enrichment, groups: Sequence[str], keyed: Keyed, share: int, spill: OutputFolder
) -> Iterator[Result[Asked]]:
    rows, days = keyed()
    for group in groups:
        queries, places = queries_of(rows, rules.group_keys(group), days)
        stored = write_table(spill, unique(f"places-{share}"), pa.table({"place": places}))
        index = write_by_hash(spill, unique(f"queries-{share}"), queries)[1]
        yield f"{group}/{share}", Asked(queries=index, places=stored.name)


def _answer(
    windows: Windows, asked: Sequence[Asked], wanted: HashRange, spill: OutputFolder, key: str
) -> Iterator[Result[HashFile]]:
    parts = [
        table.append_column(_SHARE, pa.array(np.full(len(table), share, np.uint64)))
        for share, each in enumerate(asked)
        for table in read_by_hash(spill.path(each.queries.name), each.queries, wanted)
    ]
    if parts:
        queries = pa.concat_tables(parts).combine_chunks()
        found = windows.answer(queries.select([HASH, DAY]), wanted)
        # The file is indexed by share. The slash keeps a label that is called `hash` apart.
        columns = {f"/{name}": found[name] for name in found.column_names}
        table = pa.table({HASH: queries[_SHARE], **columns})
        yield key, write_by_hash(spill, unique(f"answers-{wanted.first:x}"), table)[1]


def shuffle_history(
    context: JobContext,
    rules: Enrichment,
    states: Mapping[str, States],
    shares: Sequence[Keyed],
    spill: OutputFolder,
) -> list[dict[str, Answers]]:
    """For each share, by group. Every share has rows."""
    ask = functools.partial(_ask, rules, list(states))
    tasks = [Task(functools.partial(ask, each, n, spill)) for n, each in enumerate(shares)]
    asked = run_tasks(context, "history keys", tasks if states else [], returns=Asked)
    tasks, keys = [], dict[str, list[str]]()
    for group, own in states.items():
        of_group = [asked[f"{group}/{share}"] for share in range(len(shares))]
        answer = functools.partial(_answer, Windows(rules, group, own), of_group)
        for wanted in own.ranges(sum(each.queries.rows for each in of_group)):
            keys.setdefault(group, []).append(key := f"{group}/{wanted.first}")
            tasks.append(Task(functools.partial(answer, wanted, spill, key)))
    answered = run_tasks(context, "history spans", tasks, returns=HashFile)
    files = {
        group: [(spill.path(answered[key].name), answered[key]) for key in own if key in answered]
        for group, own in keys.items()
    }
    return [
        {g: Answers(share, spill.path(asked[f"{g}/{share}"].places), files[g]) for g in files}
        for share in range(len(shares))
    ]
