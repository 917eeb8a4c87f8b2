"""History states to the `rows` artifacts of cut-offs."""

import functools
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from beam_jobs.execution.chain import Result, Task, commit_each, run_tasks, unique
from pipeline_runtime.artifacts.hash_files import HashRange
from pipeline_runtime.artifacts.history_state import HISTORY_STATE
from pipeline_runtime.artifacts.row_files import write_table
from pipeline_runtime.artifacts.rows import ROWS, RowFile, RowsFacts, RowsRecipe
from pipeline_runtime.features.entities import as_stored, cutoff_rows
from pipeline_runtime.features.history.windows import States
from pipeline_runtime.features.stored import states_of
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.enrich import MakeCutoffs
from pipeline_runtime.store.store import OutputFolder, StoredFile


class WrittenFile(Frozen):
    file: StoredFile
    rows: int


def _of_range(recipe: RowsRecipe, states: States, wanted: HashRange) -> list[pa.Table]:
    assert recipe.cutoff
    return list(filter(None, [cutoff_rows(recipe.cutoff, recipe.timezone, states, wanted)]))


def _of_candidates(recipe: RowsRecipe, *states: States) -> Iterator[pa.Table]:
    from pipeline_runtime.features.recommend.rows import training_rows  # it loads SciPy

    assert recipe.cutoff
    for rows in filter(None, training_rows(recipe.cutoff, *states)):
        yield as_stored(recipe.cutoff, recipe.timezone, rows)


def _write(
    make: Callable[[], Iterable[pa.Table]], folder: OutputFolder, number: int, key: str
) -> Iterator[Result[list[WrittenFile]]]:
    found = []
    for place, rows in enumerate(make()):
        stored = write_table(folder, f"{unique(f'rows-{number}-{place}')}.arrow", rows)
        found.append(WrittenFile(file=stored, rows=rows.num_rows))
    yield key, found


def make_cutoffs(context: JobContext, job: MakeCutoffs) -> None:
    """Active entities take a task for each range of hashes. Candidates are of a bounded sample."""
    store, tasks, keys = context.store, [], dict[str, list[str]]()
    state = functools.cache(functools.partial(store.get, HISTORY_STATE))
    drafts = {ref.fingerprint: store.draft(ROWS, ref) for ref in job.refs}
    for fingerprint, draft in drafts.items():
        recipe, makers = draft.recipe, list[Callable[[], Iterable[pa.Table]]]()
        assert recipe.cutoff
        states = states_of(map(state, recipe.cutoff.states))
        if own := recipe.cutoff.candidates:
            others = (states_of(map(state, each)) for each in (own.item_states, own.label_states))
            makers.append(functools.partial(_of_candidates, recipe, states, *others))
        else:
            makers += [functools.partial(_of_range, recipe, states, e) for e in states.ranges()]
        for number, make in enumerate(makers):
            keys.setdefault(fingerprint, []).append(key := f"{fingerprint}/{number}")
            tasks.append(Task(functools.partial(_write, make, draft.output_folder, number, key)))
    results = run_tasks(context, "cut-offs", tasks, returns=list[WrittenFile])

    def commit(fingerprint: str) -> None:
        own = [each for key in keys[fingerprint] for each in results[key]]
        files = tuple(RowFile(name=each.file.name, rows=each.rows) for each in own)
        facts = RowsFacts(row_files=files, rejected=0, rejects=(), first_rejects=(), warnings=())
        drafts[fingerprint].commit([each.file for each in own], facts)

    commit_each(commit, drafts)
