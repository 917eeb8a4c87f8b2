"""Typed rows to `records` artifacts: sharded TFRecords, with their row counts and checksums."""

import functools
from collections.abc import Sequence
from typing import Any

from beam_jobs.execution.chain import Task, run_tasks
from beam_jobs.materialize import shard_plan
from beam_jobs.materialize.shard_plan import ShardPlan
from beam_jobs.materialize.shard_writer import Placed, ShardJob, write_shards
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.jobs.context import JobContext
from pipeline_runtime.records.schema import Schema
from pipeline_runtime.spec.split import SPLITS
from pipeline_runtime.store.fingerprint import Work
from pipeline_runtime.store.store import Artifact, Draft, Outbox, StoredFile

# Shards share a task, and so a call to the graph, while they stay within these.
_SHARED_ROWS, _SHARED_BYTES = 8192, 4 << 20
_ROWS_PER_CHUNK = 1000  # what opening a chunk costs, in rows


def _commit(draft: Draft, summary: Artifact, written: Sequence[dict[str, Any]]) -> None:
    shards = [each["shard"] for each in written]
    for part in SPLITS:
        found = sum(shard["rows"] for shard in shards if shard["part"] == part)
        if found != summary.facts["counts"][part]:
            raise HeadraceError(
                f"Partition {draft.work.partition} has {summary.facts['counts'][part]:,} {part} "
                f"rows, but the runner wrote {found:,}. Nothing was committed; run again."
            )
    stored = [StoredFile(**file) for each in written for file in each["files"]]
    draft.commit(stored, {"shards": shards})


def _grouped(placed: Sequence[tuple[Outbox, ShardPlan, float]]) -> list[list[Placed]]:
    """From each shard with its folder and the bytes of its raw rows, the shards of each task."""
    groups: list[list[Placed]] = []
    rows, size = 0, 0.0
    for outbox, shard, own in placed:
        rows, size = rows + shard.rows, size + own
        if not groups or rows > _SHARED_ROWS or size > _SHARED_BYTES:
            groups.append([])
            rows, size = shard.rows, own
        groups[-1].append((outbox, shard))
    return groups


def materialize(context: JobContext, works: list[dict[str, Any]]) -> None:
    spec, store = context.spec, context.store
    fitted = store.get("transform", works[0]["recipe"]["transform"])
    features = Schema.model_validate(fitted.facts["schema"]).features
    job = ShardJob(store, fitted.fingerprint, fitted.folder, spec.label, spec.records)
    placed, planned = [], []
    for body in works:
        draft = store.draft(Work(**body))
        summary = store.get("summary", draft.work.recipe["summary"])
        rows = store.get("rows", summary.manifest.recipe["rows"])
        shards = shard_plan.plan_shards(rows, summary, features, spec.records)
        per_row = sum(f.size for f in rows.manifest.files) / max(sum(s.rows for s in shards), 1)
        placed += [(draft.outbox, shard, shard.rows * per_row) for shard in shards]
        planned.append((draft, summary, shards))
    tasks = [
        Task(
            functools.partial(write_shards, job, group),
            sum(shard.rows + _ROWS_PER_CHUNK * len(shard.chunks) for _, shard in group),
        )
        for group in _grouped(placed)
    ]
    results = run_tasks(context, "write", tasks)
    for draft, summary, shards in planned:
        _commit(draft, summary, [results[shard.key] for shard in shards if shard.key in results])
