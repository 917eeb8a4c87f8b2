"""`rows` artifacts to `summary` artifacts: each row's part, statistics and token counts."""

import collections
import datetime as dt
import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.execution.chain import Result, Task, commit_each, run_tasks, scratch
from beam_jobs.ingest import token_counts
from beam_jobs.ingest.read import reject_lines
from pipeline_runtime.artifacts.column_summaries import FILE, TableSummary
from pipeline_runtime.artifacts.row_files import PARTS, SAMPLED_OUT, column, read_rows, row_paths
from pipeline_runtime.artifacts.rows import FIRST_REJECTS, ROWS, RejectedRow, RowsArtifact
from pipeline_runtime.artifacts.summary import (
    REJECTS,
    SUMMARY,
    FileSummary,
    RowCounts,
    RowSplit,
    SummaryFacts,
    SummaryRecipe,
)
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.features.keys import day_number, day_of, row_days
from pipeline_runtime.features.splits.assign import assign_parts, split_for, torn_groups
from pipeline_runtime.features.splits.latest import with_starts
from pipeline_runtime.features.summaries.describe import describe_parts
from pipeline_runtime.features.summaries.row_sample import (
    SAMPLE_FILE,
    RowSample,
    by_file,
    twin_files,
)
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.ingest import Summarize
from pipeline_runtime.spec.dates import day_bounds
from pipeline_runtime.spec.split import SPLITS
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document
from pipeline_runtime.store.store import Draft, OutputFolder, StoredFile

_MERGED_AT_ONCE = 32
_EARLY = (
    "some rows have a `time` after the partition's day, and look back from that day. "
    "Check `timezone`."
)


class _Place(NamedTuple):
    output_folder: OutputFolder
    earlier_rejects: Sequence[str]  # the files of the rows that could not be typed
    first_file: str  # of typed rows. It stands for all in the search for groups


class FileResult(Frozen):
    """What a task found in one file of typed rows. It is small enough to pass through Beam."""

    summary: FileSummary
    files: tuple[StoredFile, ...]
    counts: dict[str, int]  # the rows in each part
    token_entries: list[int]  # for each vocabulary
    late_days: list[dt.date]
    has_early_rows: bool
    split: RowSplit
    grouped_by: str | None
    details_path: str = ""  # where its `FileDetails` wait, if another task merges them


class FileDetails(NamedTuple):
    """The bulky rest, as JSON values. Between tasks it passes through the store."""

    parts: dict[str, Any]  # each part's TableSummary
    rejects: list[dict[str, Any]]
    sample: Any  # a RowSample, or None
    source_samples: list[tuple[str, Any]]  # a RowSample for each of the source's files


class PartitionResult(Frozen):
    files: tuple[StoredFile, ...]  # those that merging wrote
    file_results: tuple[FileResult, ...]
    first_rejects: tuple[RejectedRow, ...]
    twin_files: tuple[str, str] | None
    warnings: tuple[str, ...]


def _off_days(table: pa.Table, recipe: SummaryRecipe) -> tuple[list[dt.date], bool]:
    """The earlier days that rows' times are of, and whether any is of a later day."""
    rules = recipe.rules
    if not (rules and rules.time and recipe.day):
        return [], False
    own, times = day_number(recipe.day), column(table, rules.time)
    start, end = (pa.scalar(each, times.type) for each in day_bounds(recipe.day, rules.timezone))
    late = row_days(rules, table.select([rules.time]).filter(pc.less(times, start)), recipe.day)
    is_early = pc.any(pc.greater_equal(times, end)).as_py()
    return [day_of(day) for day in np.unique(late) if day < own], bool(is_early)


def _describe_file(
    paths: Sequence[str], recipe: SummaryRecipe, place: _Place
) -> tuple[FileResult, FileDetails]:
    """A second try writes the same bytes."""
    table, stem = read_rows(paths), os.path.basename(paths[0]).removesuffix(".arrow")
    split, output_folder = split_for(table, recipe), place.output_folder
    parts, rejects = assign_parts(table, recipe.model_copy(update={"split": split}))
    counts = dict(zip(PARTS, np.bincount(parts, minlength=len(PARTS)).tolist(), strict=True))
    late, early = _off_days(table, recipe)
    # The checks must not wait for labels that come late.
    awaits_labels = recipe.label is None or recipe.label.delay
    wanted = range(len(SPLITS) + 1 if awaits_labels else len(SPLITS))
    # Rows that were sampled out still count in the statistics of training, which is part 0.
    summaries, counted = describe_parts(table, recipe, parts * (parts != SAMPLED_OUT), wanted)
    described = {PARTS[part]: each.to_json(whole=True) for part, each in summaries.items()}
    tokens = [pa.record_batch(list(each), schema=token_counts.SCHEMA) for each in counted]
    stored = [output_folder.write(f"{stem}.parts", parts)]
    if tokens:
        stored.append(output_folder.write(f"{stem}.tokens", token_counts.encode(tokens)))
    result = FileResult(
        summary=FileSummary(
            parts=stored[0].name,
            tokens=stored[1].name if tokens else None,
            counts=tuple(counts[name] for name in SPLITS),
            sampled_out=counts["sampled_out"],
        ),
        files=tuple(stored),
        counts=counts,
        token_entries=[each.num_rows for each in tokens],
        late_days=late,
        has_early_rows=early,
        split=split,
        grouped_by=torn_groups(table, split, recipe.label)
        if paths[0] == place.first_file
        else None,
    )
    sample, source_samples = None, []
    if recipe.dating is not None and table.num_rows:
        sample = RowSample.of(table, recipe.dating).to_json()
    if recipe.compares_files:
        source_samples = [(name, each.to_json()) for name, each in by_file(table)]
    return result, FileDetails(described, rejects, sample, source_samples)


def summarize_partition(
    each_file: Sequence[Sequence[str]], recipe: SummaryRecipe, place: _Place, key: str
) -> Iterator[Result[PartitionResult]]:
    results, details = zip(
        *(_describe_file(paths, recipe, place) for paths in each_file), strict=True
    )
    yield key, _write_summary(place, results, details)


def summarize_file(
    paths: Sequence[str], recipe: SummaryRecipe, place: _Place, key: str, spill: str
) -> Iterator[Result[FileResult]]:
    """For `merge_files`, which finds the file's details below `spill`."""
    result, details = _describe_file(paths, recipe, place)
    path = files.join(spill, key, f"{os.path.basename(paths[0])}.json")
    files.write_bytes(path, json.dumps(details).encode(), sync=False)
    yield key, result.model_copy(update={"details_path": path})


def _warnings(parts: Sequence[TableSummary]) -> list[str]:
    names = list(parts[0].columns) if parts else []
    empty = [n for n in names if all(p.columns[n].missing == p.columns[n].rows for p in parts)]
    return [f"column {name} is wholly missing." for name in empty]


def merge_files(
    places: Mapping[str, _Place], key: str, values: list[Any]
) -> Iterator[Result[PartitionResult]]:
    results = [FileResult.model_validate(each) for each in values]
    details = (FileDetails(*json.loads(files.read_bytes(each.details_path))) for each in results)
    yield key, _write_summary(places[key], results, details)


def _write_summary(
    place: _Place, results: Sequence[FileResult], details: Iterable[FileDetails]
) -> PartitionResult:
    """Write a partition's summary and rejects, holding few of its files' at a time."""
    output_folder, earlier_rejects, _ = place
    merged: dict[str, list[TableSummary]] = {}
    first_rejects: list[dict[str, Any]] = []
    samples: list[RowSample] = []
    pieces: dict[str, list[RowSample]] = {}
    with output_folder.open(REJECTS) as rejects:
        for path in earlier_rejects:
            rejects.write(files.read_bytes(path))
        for file in details:
            rejects.write(reject_lines(file.rejects))
            first_rejects += file.rejects[: FIRST_REJECTS - len(first_rejects)]
            for name, body in file.source_samples:
                pieces.setdefault(name, []).append(RowSample.from_json(body))
            if file.sample is not None:
                samples = [RowSample.merge([*samples, RowSample.from_json(file.sample)])]
            for name, body in file.parts.items():
                waiting = merged.setdefault(name, [])
                waiting.append(TableSummary.from_json(body))
                if len(waiting) == _MERGED_AT_ONCE:
                    merged[name] = [TableSummary.merge(waiting)]
    whole = {
        n: each[0] if len(each) == 1 else TableSummary.merge(each) for n, each in merged.items()
    }
    summary = output_folder.write(
        FILE, encode_document({n: each.to_json() for n, each in whole.items()}, indent=None)
    )
    sampled = [
        output_folder.write(SAMPLE_FILE, encode_document(e.to_json(), indent=None)) for e in samples
    ]
    warnings = _warnings(list(whole.values()))
    if any(result.has_early_rows for result in results):
        warnings.append(_EARLY)
    return PartitionResult(
        files=(summary, rejects.stored, *sampled),
        file_results=tuple(results),
        first_rejects=tuple(map(RejectedRow.model_validate, first_rejects)),
        twin_files=twin_files(pieces),
        warnings=tuple(warnings),
    )


def _commit(
    draft: Draft[SummaryRecipe, SummaryFacts], rows: RowsArtifact, partition: PartitionResult
) -> None:
    results, typed = partition.file_results, rows.facts.typed
    counts = {name: sum(result.counts[name] for result in results) for name in PARTS}
    if (seen := sum(counts.values())) != typed:
        raise HeadraceError(
            f"Partition {draft.ref.partition} has {typed:,} typed rows, but the runner "
            f"summarised {seen:,}. Nothing was committed; run again."
        )
    counts["rejected"] += rows.facts.rejected
    # The split of most rows is recorded, since a small last file may have settled on another.
    splits = collections.Counter[RowSplit]()
    for result in results:
        splits[result.split] += sum(result.counts.values())
    entries = zip(
        *(result.token_entries for result in results if result.token_entries), strict=True
    )
    facts = SummaryFacts(
        counts=RowCounts(read=sum(counts.values()), **counts),
        first_rejects=(*rows.facts.first_rejects, *partition.first_rejects)[:FIRST_REJECTS],
        warnings=(*rows.facts.warnings, *partition.warnings),
        row_files=tuple(result.summary for result in results),
        late_days=tuple(sorted({day for result in results for day in result.late_days})),
        split=splits.most_common(1)[0][0] if splits else None,
        twin_files=partition.twin_files,
        grouped_by=next((result.grouped_by for result in results if result.grouped_by), None),
        token_entries=dict(zip(draft.recipe.vocabularies, map(sum, entries), strict=False)),
    )
    draft.commit([*partition.files, *(file for each in results for file in each.files)], facts)


def summarize(context: JobContext, job: Summarize) -> None:
    store, tasks = context.store, []
    drafts = {str(ref.partition): store.draft(SUMMARY, ref) for ref in job.refs}
    typed = {key: store.get(ROWS, draft.recipe.rows) for key, draft in drafts.items()}
    places = {
        key: _Place(
            drafts[key].output_folder,
            [rows.path(name) for name in rows.facts.rejects],
            next((rows.path(file.name) for file in rows.facts.row_files), ""),
        )
        for key, rows in typed.items()
    }
    must_merge = any(len(rows.facts.row_files) > 1 for rows in typed.values())
    with scratch(context) as spill:
        for key, draft in drafts.items():
            each_file = row_paths(store, draft.recipe)
            split = with_starts(draft.recipe, map(read_rows, each_file))
            about = (draft.recipe.model_copy(update={"split": split}), places[key], key)
            if must_merge:
                tasks += [
                    Task(functools.partial(summarize_file, paths, *about, spill), file.rows)
                    for file, paths in zip(typed[key].facts.row_files, each_file, strict=True)
                ]
            elif each_file:
                function = functools.partial(summarize_partition, each_file, *about)
                tasks.append(Task(function, typed[key].facts.typed))
        merges = [functools.partial(merge_files, places)] if must_merge else []
        results = run_tasks(context, "summarize", tasks, *merges, returns=PartitionResult)
    # These have no typed rows, or `_commit` will notice their loss.
    results |= {key: _write_summary(places[key], [], []) for key in drafts.keys() - results.keys()}
    commit_each(lambda key: _commit(drafts[key], typed[key], results[key]), drafts)
