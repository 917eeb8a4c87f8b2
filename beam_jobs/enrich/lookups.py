"""Tables and history states to a `lookups` artifact: what the rows of the next day will find."""

import functools
import math
from collections.abc import Iterator

import pyarrow as pa

from beam_jobs.execution.chain import Result, Task, run_tasks, unique
from pipeline_runtime.artifacts.history_state import HISTORY_STATE
from pipeline_runtime.artifacts.lookups import (
    LOOKUPS,
    MOST_KEYS,
    LookupFiles,
    LookupsFacts,
    LookupsRecipe,
)
from pipeline_runtime.artifacts.row_files import write_table
from pipeline_runtime.errors import DataError
from pipeline_runtime.features.history.windows import Windows
from pipeline_runtime.features.keys import day_number
from pipeline_runtime.features.stored import joiner_for, read_states
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.planning.point_in_time import ONE_DAY
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.enrich import MakeLookups
from pipeline_runtime.spec.enrichment import Lookup
from pipeline_runtime.store.store import OutputFolder, Store, StoredFile

_ENTRIES_PER_TASK = 2_500_000


class ShareResult(Frozen):
    keys: int
    file: StoredFile | None  # None without keys
    default: StoredFile | None  # what an unknown key gets. Only the first share writes it


def _write_share(
    store: Store,
    recipe: LookupsRecipe,
    lookup: Lookup,
    share: int,
    shares: int,
    output_folder: OutputFolder,
) -> Iterator[Result[ShareResult]]:
    """A history's keys are shared out by their hash."""
    tomorrow = recipe.day and recipe.day + ONE_DAY
    if lookup.name in recipe.rules.tables:
        parts = [joiner_for(store, recipe).as_of(lookup.name, tomorrow)]
        default = parts[0].take(pa.nulls(1, pa.int64()))
    else:
        assert tomorrow
        windows = Windows(recipe.rules, lookup.name, read_states(store, recipe.states[lookup.name]))
        parts = list(windows.of_keys(day_number(tomorrow), range(share, windows.ranges, shares)))
        default = windows.of_unknown_key(day_number(tomorrow))
    tables = {"default": default.select(lookup.columns)} if not share else {}
    if keys := sum(part.num_rows for part in parts):
        tables["keys"] = pa.concat_tables(parts).select(
            [*dict.fromkeys(lookup.keys), *lookup.columns]
        )
    stored = {
        kind: write_table(output_folder, f"{unique(kind)}.arrow", t) for kind, t in tables.items()
    }
    result = ShareResult(keys=keys, file=stored.get("keys"), default=stored.get("default"))
    yield f"{lookup.name}/{share}", result


def make_lookups(context: JobContext, job: MakeLookups) -> None:
    store, draft = context.store, context.store.draft(LOOKUPS, job.ref)
    recipe, tasks, counts = draft.recipe, [], {}
    for lookup in recipe.rules.lookups(recipe.inputs):
        states = (store.get(HISTORY_STATE, each) for each in recipe.states.get(lookup.name, ()))
        entries = sum(each.facts.entries for each in states)
        shares = counts[lookup.name] = max(1, math.ceil(entries / _ENTRIES_PER_TASK))
        write = functools.partial(_write_share, store, recipe, lookup)
        tasks += [
            Task(functools.partial(write, n, shares, draft.output_folder)) for n in range(shares)
        ]
    results = run_tasks(context, "lookups", tasks, returns=ShareResult)
    found, stored = {}, []
    for name, shares in counts.items():
        own = [results[f"{name}/{share}"] for share in range(shares)]
        files, default = [each.file for each in own if each.file], own[0].default
        assert default
        stored += [*files, default]
        keys = sum(each.keys for each in own)
        found[name] = LookupFiles(
            keys=keys, files=tuple(f.name for f in files), default=default.name
        )
    if (keys := sum(each.keys for each in found.values())) > MOST_KEYS:
        draft.discard()
        largest = max(found, key=lambda name: found[name].keys)
        raise DataError(
            f"The lookups have {keys:,} keys, and an export holds at most {MOST_KEYS:,}. The "
            f"largest is {largest}, with {found[largest].keys:,}. Shorten `over`, use a coarser "
            "key, or have callers send a table's columns with `serve: request`."
        )
    draft.commit(stored, LookupsFacts(lookups=found))
