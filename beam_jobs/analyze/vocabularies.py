"""Merges a window's token counts into exact vocabularies, in bounded memory.

count   a column's counts from some files are summed, and spilled by a hash of the token
cut     one hash bucket's counts are summed, and its rare tokens dropped
rank    what is left of a column is sorted, and each of its features' files is written
"""

import functools
import gzip
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.execution.chain import Result, Task, run_tasks, unique
from beam_jobs.ingest import token_counts
from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.artifacts.row_hashes import hash_values
from pipeline_runtime.artifacts.summary import SummaryArtifact
from pipeline_runtime.artifacts.tfrecords.framing import frame
from pipeline_runtime.artifacts.transform import VocabularyFile
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.features import Vocabulary
from pipeline_runtime.store import files

# The (token, count) pairs that one task sums at once: about 300 MB for short tokens.
ENTRIES_PER_TASK = 3_000_000
_RANKING = [("count", "descending"), ("token", "ascending")]


@dataclass(frozen=True)
class _Wanted:
    """A column's features, and the folder that their files go to."""

    features: Mapping[str, Vocabulary]
    folder: str


class BucketResult(Frozen):
    path: str  # of the tokens that are left
    total: int  # of all its counts, rare tokens included


class ColumnResult(Frozen):
    features: dict[str, VocabularyFile]
    total: int


def _summed(tables: Sequence[pa.Table]) -> pa.Table:
    if len(tables) < 2:
        return tables[0] if tables else token_counts.SCHEMA.empty_table()
    sums = pa.concat_tables(tables).group_by("token", use_threads=False)
    found = sums.aggregate([("count", "sum")])
    return pa.table([found["token"], found["count_sum"]], schema=token_counts.SCHEMA)


def _spill(folder: str, tables: Sequence[pa.Table]) -> str:
    path = files.join(folder, unique("spill"))
    whole = ([each.combine_chunks() for each in table.columns] for table in tables)
    batches = [pa.record_batch(each, schema=token_counts.SCHEMA) for each in whole]
    files.write_bytes(path, token_counts.encode(batches), sync=False)
    return path


def _count(
    name: str, sources: Sequence[tuple[str, int]], buckets: int, folder: str
) -> Iterator[Result[str]]:
    table = _summed([token_counts.read(*source) for source in sources])
    parts = [table]
    if buckets > 1:
        bucket = (hash_values(column(table, "token")) % np.uint64(buckets)).astype(np.int32)
        bounds = np.concatenate([[0], np.cumsum(np.bincount(bucket, minlength=buckets))])
        table = table.take(np.argsort(bucket, kind="stable"))
        parts = [table[bounds[n] : bounds[n + 1]] for n in range(buckets)]
    path = _spill(folder, parts)
    yield from ((f"{n}/{name}", path) for n in range(buckets))


def _ranked(table: pa.Table, top_k: int | None) -> pa.Table:
    return table.take(pc.sort_indices(table, _RANKING)[:top_k])


def _cut(
    wanted: Mapping[str, _Wanted], key: str, spills: list[str]
) -> Iterator[Result[BucketResult]]:
    bucket, name = key.split("/", 1)
    ops = wanted[name].features.values()
    table = _summed([token_counts.read(path, int(bucket)) for path in spills])
    total = pc.sum(table["count"]).as_py() or 0
    table = table.filter(pc.greater_equal(table["count"], min(op.min_count for op in ops)))
    if all(op.top_k for op in ops):
        table = _ranked(table, max(op.top_k or 0 for op in ops))
    yield name, BucketResult(path=_spill(wanted[name].folder, [table]), total=total)


def _encode(tokens: pa.Array) -> tuple[str, Any]:
    """A text file loads 25 times faster, but can't hold every token."""
    lines = pc.binary_join_element_wise(tokens, "", "\n")
    offsets = np.frombuffer(lines.buffers()[1], np.int32)
    text = lines.buffers()[2][offsets[0] : offsets[len(lines)]].to_pybytes()
    if text.count(b"\n") == len(tokens) and b"\r" not in text and b"\0" not in text:
        return "", text
    return ".tfrecord.gz", gzip.compress(frame(tokens.cast(pa.binary()).to_pylist()), mtime=0)


def _rank(
    wanted: Mapping[str, _Wanted], name: str, values: list[Any]
) -> Iterator[Result[ColumnResult]]:
    buckets = [BucketResult.model_validate(each) for each in values]
    ranked = _ranked(pa.concat_tables(token_counts.read(each.path, 0) for each in buckets), None)
    written = {}
    for feature, op in wanted[name].features.items():
        kept = ranked.filter(pc.greater_equal(ranked["count"], op.min_count))[: op.top_k]
        if kept.num_rows:
            suffix, data = _encode(column(kept, "token"))
            path = files.join(wanted[name].folder, unique("vocabulary") + suffix)
            files.write_bytes(path, data, sync=False)
            written[feature] = VocabularyFile(path, kept.num_rows)
    yield name, ColumnResult(features=written, total=sum(each.total for each in buckets))


def _sources(
    summaries: Sequence[SummaryArtifact], name: str
) -> list[tuple[list[tuple[str, int]], float]]:
    """A column's token files, in groups that fit a task, each with its number of entries."""
    groups: list[tuple[list[tuple[str, int]], float]] = [([], 0.0)]
    for summary in summaries:
        index = summary.recipe.vocabularies.index(name)
        held = [each.tokens for each in summary.facts.row_files if each.tokens]
        for file in held:
            entries = summary.facts.token_entries[name] / len(held)
            if groups[-1][0] and groups[-1][1] + entries > ENTRIES_PER_TASK:
                groups.append(([], 0.0))
            groups[-1][0].append((summary.path(file), index))
            groups[-1] = (groups[-1][0], groups[-1][1] + entries)
    return groups


def build_vocabularies(
    context: JobContext,
    summaries: Sequence[SummaryArtifact],
    totals: Mapping[str, int],
    folder: str,
) -> dict[str, VocabularyFile]:
    """The file, below `folder`, of each vocabulary that has tokens.

    `totals` is how many training values each column has, which the counts must add up to.
    """
    by_column: dict[str, dict[str, Vocabulary]] = {}
    for feature, op in context.spec.features.items():
        if isinstance(op, Vocabulary) and not op.like:
            by_column.setdefault(op.columns_of(feature)[0], {})[feature] = op
    wanted, tasks = {}, []
    for number, (name, features) in enumerate(by_column.items()):
        wanted[name] = _Wanted(features, files.join(folder, str(number)))
        groups = _sources(summaries, name)
        buckets = max(1, math.ceil(sum(entries for _, entries in groups) / ENTRIES_PER_TASK))
        tasks += [
            Task(functools.partial(_count, name, sources, buckets, wanted[name].folder), entries)
            for sources, entries in groups
        ]
    merges = (functools.partial(_cut, wanted), functools.partial(_rank, wanted))
    results = run_tasks(context, "count", tasks, *merges, returns=ColumnResult)
    found: dict[str, VocabularyFile] = {}
    for name in wanted:
        counted = results[name].total if name in results else None
        if counted != totals[name]:
            raise HeadraceError(
                f"Column {name} has {totals[name]:,} training values, but the runner counted "
                f"{counted}. Nothing was committed; run again."
            )
        found |= results[name].features
    return found
