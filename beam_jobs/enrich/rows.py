"""Typed rows, tables and history states to `enriched` artifacts."""

import collections
import datetime as dt
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.execution.chain import Result, Task, run_tasks, unique
from pipeline_runtime.artifacts.enriched import ENRICHED, EnrichedFacts, EnrichedRecipe, LabelCount
from pipeline_runtime.artifacts.row_files import column, read_table, write_table
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.features.enrich import Rows, enrich
from pipeline_runtime.features.keys import NO_DAY, day_number, day_of, row_days
from pipeline_runtime.features.stored import joiner_for, read_states
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.objectives.labels import Mask, mask
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.enrich import Enrich
from pipeline_runtime.spec.expressions.evaluate import evaluate
from pipeline_runtime.store.store import OutputFolder, Store, StoredFile

# Neighbouring days share a task, so that their history is merged once.
_ROWS_PER_TASK = 1_500_000  # on average
_FEWEST_ROWS = 200_000  # that are worth a second task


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


def _enrich_files(store: Store, files: Sequence[_File]) -> Iterator[Result[FileResult]]:
    recipes = [file.recipe for file in files]
    rules = recipes[0].rules
    states = {
        name: read_states(store, (each for recipe in recipes for each in recipe.states[name]))
        for name in rules.history
    }
    batches = [
        Rows(
            read_table(file.path).select(list(rules.types)), file.recipe.day, file.recipe.is_mature
        )
        for file in files
    ]
    enriched = enrich(joiner_for(store, *recipes), states, batches)
    for file, (table, matches) in zip(files, enriched, strict=True):
        arrays = {name: column(table, name) for name in rules.made}
        coded = {
            n: a.dictionary_encode() if a.type == pa.string() else a for n, a in arrays.items()
        }
        stored = write_table(file.output_folder, f"{unique('columns')}.arrow", pa.table(coded))
        kept = mask(evaluate(rules.filter, table)) if rules.filter else np.ones(file.rows, bool)
        result = FileResult(
            file=stored,
            rows=int(kept.sum()),
            matched={name: int((each.found & kept).sum()) for name, each in matches.items()},
            newest={name: each.newest for name, each in matches.items() if each.newest},
            labels=_label_counts(file.recipe, table, kept),
        )
        yield file.key, result


def _shared(files: Sequence[_File]) -> list[list[_File]]:
    """An even number of tasks with about equal rows, or one task if the rows are few."""
    total = sum(file.rows for file in files)
    count = max(1, min(2, total // _FEWEST_ROWS), 2 * math.ceil(total / _ROWS_PER_TASK / 2 - 0.5))
    shares: list[list[_File]] = [[] for _ in range(count)]
    placed = 0
    for file in files:
        shares[placed * count // max(total, 1)].append(file)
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
    tasks = [
        Task(functools.partial(_enrich_files, store, share), sum(file.rows for file in share))
        for share in _shared([file for _, files in planned for file in files])
    ]
    results = run_tasks(context, "enrich", tasks, returns=FileResult)
    for draft, files in planned:
        own = [results[file.key] for file in files]
        matched = collections.Counter(dict.fromkeys(draft.recipe.rules.joined, 0))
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
