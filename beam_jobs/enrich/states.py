"""Typed rows to `history_state` artifacts."""

import functools
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from beam_jobs.execution.chain import Result, Task, commit_each, run_tasks, scratch, unique
from pipeline_runtime.artifacts.hash_files import HashRange, write_by_hash
from pipeline_runtime.artifacts.history_state import (
    HISTORY_STATE,
    HashFile,
    StateFacts,
    StateRecipe,
    Totals,
)
from pipeline_runtime.artifacts.row_files import read_table
from pipeline_runtime.artifacts.rows import ROWS, RowFile
from pipeline_runtime.features.history.events import events
from pipeline_runtime.features.history.states import merge_states, state_of, totals_of
from pipeline_runtime.features.history.windows import States
from pipeline_runtime.features.stored import joiner_for, read_range
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.enrich import MakeStates
from pipeline_runtime.spec.history import History
from pipeline_runtime.store.store import OutputFolder, Store, StoredFile

ROWS_PER_TASK = 1_000_000


class StateFile(Frozen):
    file: StoredFile
    index: HashFile
    totals: Totals


def _written(
    histories: Mapping[str, History], states: Sequence[pa.Table], folder: OutputFolder
) -> StateFile:
    state = states[0] if len(states) == 1 else merge_states(histories, states)
    file, index = write_by_hash(folder, f"{unique('state')}.arrows", state)
    return StateFile(file=file, index=index, totals=totals_of(histories, state))


def _of_rows(
    store: Store, recipe: StateRecipe, paths: Sequence[str], folder: OutputFolder, key: str
) -> Iterator[Result[StateFile]]:
    joiner, histories = joiner_for(store, recipe), recipe.histories
    found = (events(joiner, histories, read_table(path), recipe.day) for path in paths)
    yield key, _written(histories, [state_of(histories, each) for each in found], folder)


def _of_range(
    recipe: StateRecipe, states: States, wanted: HashRange, folder: OutputFolder, key: str
) -> Iterator[Result[StateFile]]:
    if parts := states.read(wanted):
        yield key, _written(recipe.histories, parts, folder)


def _runs(files: Sequence[RowFile]) -> list[list[RowFile]]:
    runs: list[list[RowFile]] = []
    for file in files:
        if not runs or sum(each.rows for each in runs[-1]) + file.rows > ROWS_PER_TASK:
            runs.append([])
        runs[-1].append(file)
    return runs


def _by_artifact(results: Mapping[str, StateFile]) -> dict[str, list[StateFile]]:
    found: dict[str, list[StateFile]] = {}
    for key in sorted(results):
        found.setdefault(key.partition("/")[0], []).append(results[key])
    return found


def make_states(context: JobContext, job: MakeStates) -> None:
    """A partition that takes several tasks is then merged, one range of hashes in each."""
    store, tasks = context.store, []
    drafts = {ref.fingerprint: store.draft(HISTORY_STATE, ref) for ref in job.refs}
    with scratch(context) as spill:
        for fingerprint, draft in drafts.items():
            rows = store.get(ROWS, draft.recipe.rows)
            runs = _runs(rows.facts.row_files)
            folder = draft.output_folder if len(runs) == 1 else OutputFolder(spill)
            for number, files in enumerate(runs):
                paths, key = [rows.path(file.name) for file in files], f"{fingerprint}/{number:06}"
                work = functools.partial(_of_rows, store, draft.recipe, paths, folder, key)
                tasks.append(Task(work, sum(file.rows for file in files)))
        found, merges = _by_artifact(run_tasks(context, "history", tasks, returns=StateFile)), []
        for fingerprint in [each for each, files in found.items() if len(files) > 1]:
            draft, indexes = drafts[fingerprint], [each.index for each in found.pop(fingerprint)]
            paths_of = [(OutputFolder(spill).path(each.name), each) for each in indexes]
            entries = sum(each.rows for each in indexes)
            states = States(entries, functools.partial(read_range, paths_of), ())
            merge = functools.partial(_of_range, draft.recipe, states)
            merges += [
                Task(functools.partial(merge, each, draft.output_folder, f"{fingerprint}/{n:06}"))
                for n, each in enumerate(states.ranges())
            ]
        found |= _by_artifact(run_tasks(context, "merge", merges, returns=StateFile))

    def commit(fingerprint: str) -> None:
        own, totals = found.get(fingerprint, []), Totals()
        for name, days in (pair for each in own for pair in each.totals.items()):
            totals.setdefault(name, []).extend(days)
        files = tuple(each.index for each in own)
        facts = StateFacts(entries=sum(each.rows for each in files), files=files, totals=totals)
        drafts[fingerprint].commit([each.file for each in own], facts)

    commit_each(commit, drafts)
