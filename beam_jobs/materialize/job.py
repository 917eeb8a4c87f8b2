"""Typed rows to `records` artifacts: sharded TFRecords, with their row counts and checksums."""

import functools
import math
from collections.abc import Iterable, Sequence

from beam_jobs.execution.chain import Task, commit_each, run_tasks
from beam_jobs.materialize import shard_plan
from beam_jobs.materialize.shard_writer import Placed, ShardJob, ShardResult, write_shards
from pipeline_runtime.artifacts.records import RECORDS, RecordsFacts, RecordsRecipe
from pipeline_runtime.artifacts.summary import SUMMARY, SummaryArtifact
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.materialize import Materialize
from pipeline_runtime.spec.split import SPLITS
from pipeline_runtime.store.store import Draft

# Shards share a task, and so a call to the graph, while they stay within these.
_SHARED_ROWS = 8192
_SHARED_BYTES = 4 << 20
_MANY_TASKS = 4  # fewer would leave workers idle
_HELD_BYTES = 256 << 20  # of rows and features, in a task of several shards
_ROWS_PER_CHUNK = 1000  # what opening a chunk costs, in rows
_LARGE_GRAPH_BYTES = 64 << 20  # with its vocabularies, which take ten times that once loaded


def _commit(
    draft: Draft[RecordsRecipe, RecordsFacts],
    summary: SummaryArtifact,
    written: Sequence[ShardResult],
) -> None:
    shards = tuple(each.shard for each in written)
    counts = summary.facts.counts
    if not draft.recipe.is_sampled:
        counts = counts.model_copy(update={"train": counts.train + counts.sampled_out})
    for part in SPLITS:
        found = sum(shard.rows for shard in shards if shard.part == part)
        if found != (wanted := getattr(counts, part)):
            raise HeadraceError(
                f"Partition {draft.ref.partition} has {wanted:,} {part} "
                f"rows, but the runner wrote {found:,}. Nothing was committed; run again."
            )
    stored = [file for each in written for file in each.files]
    draft.commit(stored, RecordsFacts(shards=shards))


def _rows(placed: Sequence[Placed]) -> int:
    return sum(shard.rows for _, shard in placed)


def _units(
    partition: list[Placed], features: Sequence[FeatureInfo], has_many: bool
) -> list[list[Placed]]:
    """Neighbouring shards draw on the same files, so together they need fewer calls to the graph.

    Among many partitions, one that fits stays whole. Otherwise only shards of short chunks, which
    is what very wide rows give, are put together.
    """
    chunks = [chunk for _, shard in partition for chunk in shard.chunks]
    each_row = 8 * shard_plan.row_values(features) + chunks[0].row_bytes
    fewest = math.ceil(_rows(partition) * each_row / _HELD_BYTES)
    if has_many and fewest == 1:
        return [partition]
    together = max(1, _SHARED_ROWS // max(chunk.rows for chunk in chunks))
    size = len(partition)
    count = min(size, max(fewest, math.ceil(size / together), _MANY_TASKS))
    return [partition[size * n // count : size * (n + 1) // count] for n in range(count)]


def _grouped(units: Iterable[list[Placed]]) -> list[list[Placed]]:
    """The shards of each task."""
    groups: list[list[Placed]] = []
    rows, size = 0, 0.0
    for unit in units:
        own = _rows(unit) * unit[0][1].chunks[0].row_bytes
        rows, size = rows + _rows(unit), size + own
        if not groups or rows > _SHARED_ROWS or size > _SHARED_BYTES:
            groups.append([])
            rows, size = _rows(unit), own
        groups[-1] += unit
    return groups


def materialize(context: JobContext, job: Materialize) -> None:
    spec, store = context.spec, context.store
    fitted = store.get(TRANSFORM, RECORDS.recipe_of(job.refs[0]).transform)
    features = fitted.facts.record_schema.features
    shared = ShardJob(
        store, fitted.fingerprint, fitted.folder, spec.label, spec.records, spec.sample.negatives
    )
    units, planned, has_many = [], [], len(job.refs) >= _MANY_TASKS
    for ref in job.refs:
        draft = store.draft(RECORDS, ref)
        summary = store.get(SUMMARY, draft.recipe.summary)
        shards = shard_plan.plan_shards(
            store, summary, features, spec.records, draft.recipe.is_sampled
        )
        if placed := [(draft.output_folder, shard) for shard in shards]:
            units += _units(placed, features, has_many)
        planned.append((draft, summary, shards))
    is_large = sum(file.size for file in fitted.manifest.files) > _LARGE_GRAPH_BYTES
    tasks = [
        Task(
            functools.partial(write_shards, shared, group),
            sum(shard.rows + _ROWS_PER_CHUNK * len(shard.chunks) for _, shard in group),
            loads_much=is_large,
        )
        for group in _grouped(units)
    ]
    results = run_tasks(context, "write", tasks, returns=ShardResult)
    written = [
        (draft, summary, [results[shard.key] for shard in shards if shard.key in results])
        for draft, summary, shards in planned
    ]
    commit_each(lambda each: _commit(*each), written)
