"""Typed rows, tables and history states to `enriched` artifacts."""

import collections
import datetime as dt
import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.enrich.large_tables import Joined, ask, needed_to_ask, split_if_large
from beam_jobs.enrich.shuffle import Answerer, Answers, shuffle
from beam_jobs.execution.chain import Result, Task, commit_each, run_tasks, scratch, unique
from pipeline_runtime.artifacts.enriched import ENRICHED, EnrichedFacts, EnrichedRecipe, LabelCount
from pipeline_runtime.artifacts.history_state import HISTORY_STATE
from pipeline_runtime.artifacts.row_files import column, plain_table, read_table, write_table
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.features.enrich import with_history
from pipeline_runtime.features.history.windows import Windows, queries_of
from pipeline_runtime.features.keys import (
    NO_DAY,
    Ints,
    day_number,
    day_of,
    local_days,
    lookup_days,
    row_days,
)
from pipeline_runtime.features.stored import joiner_for, states_of
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.objectives.labels import Mask, mask
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.enrich import Enrich
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.expressions.evaluate import evaluate
from pipeline_runtime.store.store import Draft, OutputFolder, Store, StoredFile

# Neighbouring days share a task, so that their tables are indexed once.
ROWS_PER_TASK = 500_000


@dataclass(frozen=True)
class _File:
    """One file of typed rows, and where its made columns go."""

    key: str
    path: str
    rows: int
    recipe: EnrichedRecipe
    output_folder: OutputFolder


class FileResult(Frozen):
    file: StoredFile
    rows: int  # that `where` keeps
    matched: dict[str, int]  # by table
    newest: dict[str, dt.date]  # by table
    labels: list[tuple[int, int, int]]  # see `_label_counts`


def _label_counts(
    recipe: EnrichedRecipe, table: pa.Table, kept: Mask
) -> list[tuple[int, int, int]]:
    """Each day's number, its rows, and how many of them have a label."""
    rules = recipe.rules
    if not (
        rules.label and recipe.is_mature and any(map(rules.is_of_label, rules.history.values()))
    ):
        return []
    days = (
        np.full(len(kept), day_number(recipe.day)) if recipe.day else row_days(rules, table, None)
    )
    kept = kept & (days > NO_DAY)
    distinct, at, rows = np.unique(days[kept], return_inverse=True, return_counts=True)
    has_label = mask(column(table, rules.label.column).is_valid())[kept]
    labelled = np.bincount(at[has_label], minlength=len(distinct))
    return list(zip(distinct.tolist(), rows.tolist(), labelled.tolist(), strict=True))


@dataclass(frozen=True)
class _Share:
    """The files of one task, with what shuffles have found for their rows."""

    store: Store
    files: Sequence[_File]
    joined: dict[str, Answers] = field(default_factory=dict)  # of large tables, by `Made.key`

    def join(self, only: Collection[str] | None = None) -> Iterator[Joined]:
        joiner, start = joiner_for(self.store, *(file.recipe for file in self.files)), 0
        found = {name: each.gather() for name, each in self.joined.items()}
        for file in self.files:
            recipe = file.recipe
            rows, matched = joiner.join(
                read_table(file.path).select(recipe.rules.given),
                recipe.day,
                is_mature=recipe.is_mature,
                only=only,
                answered={name: each.slice(start, file.rows) for name, each in found.items()},
            )
            yield Joined(recipe, rows, matched)
            start += file.rows


def _ask_history(
    rules: Enrichment, groups: Sequence[str], share: _Share
) -> Iterator[tuple[str, pa.Table, Ints]]:
    keys = sorted({key for group in groups for key in rules.group_keys(group)})
    tables, days = [], []
    for recipe, rows, _ in share.join(needed_to_ask(rules, keys)):
        tables.append(rows.select(keys))
        days.append(lookup_days(rules, rows, recipe.day))
    rows = plain_table(pa.concat_tables(tables))
    for group in groups:
        yield group, *queries_of(rows, rules.group_keys(group), np.concatenate(days))


def _newest_days(rules: Enrichment, matched: Mapping[str, pa.ChunkedArray]) -> dict[str, dt.date]:
    return {
        name: day_of(local_days(pa.array([latest]), rules.timezone, 0)[0])
        for name, times in matched.items()
        if (rules.tables[name].time or rules.tables[name].is_dated)
        and (latest := pc.max(times).as_py()) is not None
    }


def _enrich_file(file: _File, joined: Joined, history: Mapping[str, pa.Table]) -> FileResult:
    (recipe, table, matched), rules = joined, file.recipe.rules
    table = with_history(rules, table, (history[group] for group in recipe.states))
    arrays = {name: column(table, name) for name in rules.row_made}
    coded = {n: a.dictionary_encode() if a.type == pa.string() else a for n, a in arrays.items()}
    kept = np.ones(file.rows, bool)
    if rules.filter and not rules.entities:
        kept = mask(evaluate(rules.filter, table))
    return FileResult(
        file=write_table(file.output_folder, f"{unique('columns')}.arrow", pa.table(coded)),
        rows=int(kept.sum()),
        matched={name: int((mask(e.is_valid()) & kept).sum()) for name, e in matched.items()},
        newest=_newest_days(rules, matched),
        labels=_label_counts(recipe, table, kept),
    )


def _enrich_share(share: _Share, answers: Mapping[str, Answers]) -> Iterator[Result[FileResult]]:
    history, start = {group: each.gather() for group, each in answers.items()}, 0
    for file, joined in zip(share.files, share.join(), strict=True):
        own = {group: table.slice(start, file.rows) for group, table in history.items()}
        yield file.key, _enrich_file(file, joined, own)
        start += file.rows


def _shared(files: Sequence[_File]) -> list[list[_File]]:
    """Runs of files with about equal rows."""
    total, placed = sum(file.rows for file in files), 0
    count = math.ceil(total / ROWS_PER_TASK)
    shares: list[list[_File]] = [[] for _ in range(count)]
    for file in files:
        shares[min(placed * count // total, count - 1)].append(file)
        placed += file.rows
    return [share for share in shares if share]


def enrich_rows(context: JobContext, job: Enrich) -> None:
    store, planned = context.store, []
    for ref in job.refs:
        draft = store.draft(ENRICHED, ref)
        rows = store.get(ROWS, draft.recipe.rows)
        files = [
            _File(
                f"{ref.fingerprint}/{n}",
                rows.path(f.name),
                f.rows,
                draft.recipe,
                draft.output_folder,
            )
            for n, f in enumerate(rows.facts.row_files)
        ]
        planned.append((draft, files))
    recipes = [draft.recipe for draft, _ in planned]
    rules, every = recipes[0].rules, [file for _, files in planned for file in files]
    shares = [_Share(store, files) for files in _shared(every)]
    named: dict[str, set[str]] = {}
    for group, fingerprints in (pair for recipe in recipes for pair in recipe.states.items()):
        named.setdefault(group, set()).update(fingerprints)
    states = {g: states_of(store.get(HISTORY_STATE, e) for e in each) for g, each in named.items()}
    with scratch(context) as folder:
        spill = OutputFolder(folder)
        for made in {each.key: each for each in rules.row_made.values()}.values():
            name = rules.table_of(made)
            if name and shares and (table := split_if_large(context, recipes, name, spill)):
                asks = [functools.partial(ask, table, made, share.join) for share in shares]
                found = shuffle(context, "join", asks, {made.key: table.answerer(made)}, spill)
                for share, own in zip(shares, found, strict=True):
                    share.joined.update(own)
        asks = [functools.partial(_ask_history, rules, list(states), share) for share in shares]
        windows = {g: Answerer(e.ranges, Windows(rules, g, e).answer) for g, e in states.items()}
        answers = shuffle(context, "history", asks, windows, spill)
        tasks = [
            Task(functools.partial(_enrich_share, share, own), sum(f.rows for f in share.files))
            for share, own in zip(shares, answers, strict=True)
        ]
        results = run_tasks(context, "enrich", tasks, returns=FileResult)
    commit_each(lambda pair: _commit(pair[0], [results[file.key] for file in pair[1]]), planned)


def _commit(draft: Draft[EnrichedRecipe, EnrichedFacts], own: Sequence[FileResult]) -> None:
    matched = collections.Counter(dict.fromkeys(draft.recipe.rules.owners("tables"), 0))
    for each in own:
        matched.update(each.matched)
    newest = sorted((day, name) for each in own for name, day in each.newest.items())
    labels: dict[dt.date, LabelCount] = {}
    for number, count, labelled in (day for each in own for day in each.labels):
        before = labels.get(day_of(number), LabelCount(0, 0))
        labels[day_of(number)] = LabelCount(before.rows + count, before.labelled + labelled)
    facts = EnrichedFacts(
        labels=labels,
        row_files=tuple(each.file.name for each in own),
        rows=sum(each.rows for each in own),
        matched=dict(matched),
        newest={name: day for day, name in newest},
    )
    draft.commit([each.file for each in own], facts)
