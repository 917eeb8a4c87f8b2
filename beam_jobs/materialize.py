"""Typed rows to `records` artifacts: sharded TFRecords, with their row counts and checksums."""

import functools
from collections.abc import Sequence
from typing import Any

from beam_jobs import sharding
from beam_jobs.execution.chain import Task, run_tasks
from beam_jobs.shard_writing import ShardJob, write_shards
from pipeline_runtime.core.errors import HeadraceError
from pipeline_runtime.core.fingerprint import Work
from pipeline_runtime.core.jobs import JobContext
from pipeline_runtime.core.schema import Schema
from pipeline_runtime.core.spec.split import SPLITS
from pipeline_runtime.core.store import Artifact, Draft, StoredFile

_SMALL_PARTITION_ROWS = 10_000  # its shards are one task, so that they share a call to the graph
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


def materialize(context: JobContext, works: list[dict[str, Any]]) -> None:
    spec, store = context.spec, context.store
    fitted = store.get("transform", works[0]["recipe"]["transform"])
    features = Schema.model_validate(fitted.facts["schema"]).features
    job = ShardJob(store, fitted.fingerprint, fitted.folder, spec.label, spec.records)
    tasks, planned = [], []
    for body in works:
        draft = store.draft(Work(**body))
        summary = store.get("summary", draft.work.recipe["summary"])
        rows = store.get("rows", summary.manifest.recipe["rows"])
        shards = sharding.plan_shards(rows, summary, features, spec.records)
        is_small = len(shards) in (2, 3) and sum(s.rows for s in shards) < _SMALL_PARTITION_ROWS
        for group in [shards] if is_small else [[shard] for shard in shards]:
            cost = sum(shard.rows + _ROWS_PER_CHUNK * len(shard.chunks) for shard in group)
            tasks.append(Task(functools.partial(write_shards, job, draft.outbox, group), cost))
        planned.append((draft, summary, shards))
    results = run_tasks(context, "write", tasks)
    for draft, summary, shards in planned:
        _commit(draft, summary, [results[shard.key] for shard in shards if shard.key in results])
