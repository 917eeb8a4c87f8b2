"""History states to the `rows` artifacts of cut-offs."""

import functools
from collections.abc import Iterator

import pyarrow as pa

from beam_jobs.execution.chain import Result, Task, commit_each, run_tasks, unique
from pipeline_runtime.artifacts.hash_files import HashRange
from pipeline_runtime.artifacts.history_state import HISTORY_STATE
from pipeline_runtime.artifacts.row_files import write_table
from pipeline_runtime.artifacts.rows import ROWS, Cutoff, RowFile, RowsFacts
from pipeline_runtime.features.entities import cutoff_rows
from pipeline_runtime.features.history.windows import States
from pipeline_runtime.features.stored import states_of
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.enrich import MakeCutoffs
from pipeline_runtime.store.store import OutputFolder, StoredFile


class RangeResult(Frozen):
    file: StoredFile
    rows: int


def _write_range(
    cutoff: Cutoff, timezone: str, states: States, wanted: HashRange, folder: OutputFolder, key: str
) -> Iterator[Result[RangeResult]]:
    if columns := cutoff_rows(cutoff, timezone, states, wanted):
        rows = pa.table(columns)
        stored = write_table(folder, f"{unique(f'rows-{wanted.first:016x}')}.arrow", rows)
        yield key, RangeResult(file=stored, rows=rows.num_rows)


def make_cutoffs(context: JobContext, job: MakeCutoffs) -> None:
    store, tasks, keys = context.store, [], dict[str, list[str]]()
    state = functools.cache(functools.partial(store.get, HISTORY_STATE))
    drafts = {ref.fingerprint: store.draft(ROWS, ref) for ref in job.refs}
    for fingerprint, draft in drafts.items():
        cutoff = draft.recipe.cutoff
        assert cutoff
        states = states_of(map(state, cutoff.states))
        write = functools.partial(_write_range, cutoff, draft.recipe.timezone, states)
        for wanted in states.ranges():
            keys.setdefault(fingerprint, []).append(key := f"{fingerprint}/{wanted.first}")
            tasks.append(Task(functools.partial(write, wanted, draft.output_folder, key)))
    results = run_tasks(context, "cut-offs", tasks, returns=RangeResult)

    def commit(fingerprint: str) -> None:
        own = [results[key] for key in keys[fingerprint] if key in results]
        files = tuple(RowFile(name=each.file.name, rows=each.rows) for each in own)
        facts = RowsFacts(row_files=files, rejected=0, rejects=(), first_rejects=(), warnings=())
        drafts[fingerprint].commit([each.file for each in own], facts)

    commit_each(commit, drafts)
