"""Typed rows to `history_state` artifacts."""

import functools
from collections.abc import Iterator, Sequence

import pyarrow as pa

from beam_jobs.execution.chain import Result, Task, run_tasks, unique
from pipeline_runtime.artifacts.history_state import HISTORY_STATE, StateFacts, StateRecipe
from pipeline_runtime.artifacts.row_files import read_table, write_table
from pipeline_runtime.artifacts.rows import ROWS, RowFile
from pipeline_runtime.features.history.states import events, state_of
from pipeline_runtime.features.stored import joiner_for
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.enrich import MakeStates
from pipeline_runtime.store.store import OutputFolder, Store, StoredFile

_ROWS_PER_TASK = 2_000_000


class StateResult(Frozen):
    file: StoredFile
    entries: int


def _write_state(
    store: Store, recipe: StateRecipe, paths: Sequence[str], output_folder: OutputFolder, key: str
) -> Iterator[Result[StateResult]]:
    joiner = joiner_for(store, recipe)
    found = [events(joiner, recipe.history, read_table(path), recipe.day) for path in paths]
    state = state_of(recipe.history, pa.concat_tables(found))
    stored = write_table(output_folder, f"{unique('state')}.arrow", state)
    yield key, StateResult(file=stored, entries=state.num_rows)


def _runs(files: Sequence[RowFile]) -> list[list[RowFile]]:
    runs: list[list[RowFile]] = []
    for file in files:
        if not runs or sum(each.rows for each in runs[-1]) + file.rows > _ROWS_PER_TASK:
            runs.append([])
        runs[-1].append(file)
    return runs


def make_states(context: JobContext, job: MakeStates) -> None:
    store, tasks, planned = context.store, [], []
    for ref in job.refs:
        draft = store.draft(HISTORY_STATE, ref)
        rows, keys = store.get(ROWS, draft.recipe.rows), []
        for number, files in enumerate(_runs(rows.facts.row_files)):
            keys.append(f"{ref.fingerprint}/{number}")
            paths = [rows.path(file.name) for file in files]
            write = functools.partial(
                _write_state, store, draft.recipe, paths, draft.output_folder, keys[-1]
            )
            tasks.append(Task(write, sum(file.rows for file in files)))
        planned.append((draft, keys))
    results = run_tasks(context, "history", tasks, returns=StateResult)
    for draft, keys in planned:
        entries = sum(results[key].entries for key in keys)
        draft.commit([results[key].file for key in keys], StateFacts(entries=entries))
