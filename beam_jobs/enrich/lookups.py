"""Tables and history states to a `lookups` artifact: what the rows of the next day will find."""

import functools
from collections.abc import Iterator, Mapping

import pyarrow as pa

from beam_jobs.enrich.large_tables import LargeTable, RangeJoiner, split_if_large
from beam_jobs.execution.chain import Result, Task, run_tasks, scratch, unique
from pipeline_runtime.artifacts.hash_files import HashRange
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
from pipeline_runtime.features.history.windows import States, Windows
from pipeline_runtime.features.keys import day_number
from pipeline_runtime.features.stored import joiner_for, states_of
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.planning.point_in_time import ONE_DAY
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.enrich import MakeLookups
from pipeline_runtime.spec.enrichment import Enrichment, Lookup
from pipeline_runtime.spec.recommend import ENTITY_ITEMS, ITEM_EVENTS, MOST_ITEMS, MOST_LISTED
from pipeline_runtime.store.store import OutputFolder, Store, StoredFile

_SAMPLING_ERROR = 1.02  # of a count of keys that is estimated from one range of hashes


class ShareResult(Frozen):
    keys: int
    file: StoredFile | None  # None without keys
    default: StoredFile | None  # what an unknown key gets. Only the first share writes it


def _write_share(
    store: Store,
    recipe: LookupsRecipe,
    lookup: Lookup,
    source: States | LargeTable | None,
    wanted: HashRange,
    output_folder: OutputFolder,
) -> Iterator[Result[ShareResult]]:
    """The keys of a history, or of a large table, are shared out by their hash."""
    tomorrow = recipe.day and recipe.day + ONE_DAY
    if isinstance(source, States) and tomorrow:
        windows = Windows(recipe.rules, lookup.name, source)
        found = windows.of_keys(day_number(tomorrow), wanted)
        default = windows.of_unknown_key(day_number(tomorrow))
    else:
        joiner = joiner_for(store, recipe)
        if isinstance(source, LargeTable):
            joiner = RangeJoiner(source, wanted)
        found = joiner.as_of(lookup.name, tomorrow)
        default = found.take(pa.nulls(1, pa.int64()))
    tables = {"default": default.select(lookup.columns)} if not wanted.first else {}
    if found is not None and (keys := found.num_rows):
        tables["keys"] = found.select([*dict.fromkeys(lookup.keys), *lookup.columns])
    else:
        keys = 0
    stored = {
        kind: write_table(output_folder, f"{unique(kind)}.arrow", t) for kind, t in tables.items()
    }
    result = ShareResult(keys=keys, file=stored.get("keys"), default=stored.get("default"))
    yield f"{lookup.name}/{wanted.first}", result


def _require_few_keys(keys: Mapping[str, int], about: str = "") -> None:
    if (total := sum(keys.values())) > MOST_KEYS:
        largest = max(keys, key=keys.__getitem__)
        name = f"the history {largest}" if " " in largest else f"the table {largest}"
        raise DataError(
            f"The lookups have {about}{total:,} keys, and an export holds at most {MOST_KEYS:,}. "
            f"The largest is {name}, with {keys[largest]:,}. Shorten `over`, use a coarser key, "
            "or have callers send a table's columns with `serve: request`."
        )


def _require_few_lists(rules: Enrichment, found: Mapping[str, LookupFiles]) -> None:
    if not rules.recommend:
        return
    entities, items = (found[rules.group_of(name)].keys for name in (ENTITY_ITEMS, ITEM_EVENTS))
    if items > MOST_ITEMS or entities * rules.recommend.k > MOST_LISTED:
        raise DataError(
            f"There are {items:,} items, and {entities:,} entities with lists of "
            f"{rules.recommend.k}. An export holds at most {MOST_ITEMS:,} items, and "
            f"{MOST_LISTED:,} places in all lists. Lower `label.k`, give `label.of` a coarser "
            "column, or leave events out with `where`."
        )


def _estimated_keys(recipe: LookupsRecipe, group: str, states: States) -> int:
    """At least so many, going by one range of hashes."""
    assert recipe.day
    ranges = states.ranges()
    found = Windows(recipe.rules, group, states).of_keys(day_number(recipe.day) + 1, ranges[0])
    return int((found.num_rows if found else 0) * len(ranges) / _SAMPLING_ERROR)


def make_lookups(context: JobContext, job: MakeLookups) -> None:
    store, draft = context.store, context.store.draft(LOOKUPS, job.ref)
    recipe, tasks, ranges = draft.recipe, [], {}
    states = {
        group: states_of(store.get(HISTORY_STATE, each) for each in fingerprints)
        for group, fingerprints in recipe.states.items()
    }
    if sum(each.entries for each in states.values()) > MOST_KEYS:
        _require_few_keys({g: _estimated_keys(recipe, g, e) for g, e in states.items()}, "over ")
    with scratch(context) as spill:
        for lookup in recipe.rules.lookups(recipe.inputs):
            name = lookup.name
            own = states.get(name) or split_if_large(context, [recipe], name, OutputFolder(spill))
            ranges[name] = own.ranges() if own else [HashRange()]
            write = functools.partial(_write_share, store, recipe, lookup, own)
            tasks += [Task(functools.partial(write, e, draft.output_folder)) for e in ranges[name]]
        results = run_tasks(context, "lookups", tasks, returns=ShareResult)
    found, stored = {}, []
    for name in ranges:
        shares = [results[f"{name}/{each.first}"] for each in ranges[name]]
        files, default = [each.file for each in shares if each.file], shares[0].default
        assert default
        stored += [*files, default]
        keys = sum(each.keys for each in shares)
        found[name] = LookupFiles(
            keys=keys, files=tuple(f.name for f in files), default=default.name
        )
    try:
        _require_few_keys({name: each.keys for name, each in found.items()})
        _require_few_lists(recipe.rules, found)
    except DataError:
        draft.discard()
        raise
    draft.commit(stored, LookupsFacts(lookups=found))
