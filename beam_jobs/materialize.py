"""Typed rows through the TFT graph to `records` artifacts: sharded TFRecords."""

import contextlib
import functools
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_jobs import sharding
from beam_jobs.encoding.blocks import encode_blocks
from beam_jobs.encoding.examples import encode_examples
from beam_jobs.encoding.framing import frame
from beam_jobs.execution.chain import Result, Task, run_tasks, unique
from beam_jobs.loaded import load_once
from pipeline_runtime.core.errors import HeadraceError
from pipeline_runtime.core.fingerprint import Work
from pipeline_runtime.core.jobs import JobContext
from pipeline_runtime.core.schema import FeatureInfo, Schema
from pipeline_runtime.core.spec.label import Label
from pipeline_runtime.core.spec.pipeline import LABEL, WEIGHT
from pipeline_runtime.core.spec.records import Records
from pipeline_runtime.core.spec.split import SPLITS, SplitName
from pipeline_runtime.core.store import Artifact, Draft, Outbox, Store, StoredFile
from pipeline_runtime.graph.tensors import raw_tensors
from pipeline_runtime.graph.transform import Transform
from pipeline_runtime.rows import labels
from pipeline_runtime.rows.blocks import column, plain_table, read_parts, read_table, write_table

_SUFFIXES = {"none": ".tfrecord", "gzip": ".tfrecord.gz", "zlib": ".tfrecord.zz"}
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_SHUFFLE_BYTES = 160 << 20  # of features that one task holds and shuffles together
_ENCODE_ROWS = 32_768
_PROBE_ROWS = 32


@dataclass(frozen=True)
class ShardJob:
    """What every shard of a job needs."""

    store: Store
    transform: str
    folder: str  # the transform's, which tells it from one of the same recipe in another store
    label: Label
    records: Records


def _as_arrow(values: Any, feature: FeatureInfo, rows: int, layout: str) -> pa.Array:
    if isinstance(values, tf.SparseTensor):
        lengths = np.bincount(values.indices.numpy()[:, 0], minlength=rows)
        offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, values.values.numpy())
    if feature.kind == "image":
        return pa.array(values.numpy(), pa.binary())
    flat, width = np.asarray(values).reshape(-1), math.prod(size or 1 for size in feature.shape)
    if feature.packed and layout == "rows":
        return pa.Array.from_buffers(pa.binary(4 * width), rows, [None, pa.py_buffer(flat)])
    return pa.FixedSizeListArray.from_arrays(flat, width) if feature.shape else pa.array(flat)


def _features(job: ShardJob, transform: Transform, raw: pa.Table) -> pa.Table:
    schema = transform.schema
    outputs = transform.unpadded(raw_tensors(raw, schema.inputs))
    columns = {
        feature.name: _as_arrow(outputs[feature.name], feature, raw.num_rows, job.records.layout)
        for feature in schema.features
    }
    columns[LABEL] = pa.array(labels.encode(raw, job.label, schema.label))
    if job.label.weight:
        columns[WEIGHT] = column(raw, job.label.weight).cast(pa.float32(), safe=False)
    return pa.table(columns)


def _raw_rows(chunk: sharding.Chunk, part: SplitName, columns: Sequence[str]) -> pa.Table:
    wanted = np.flatnonzero(read_parts(chunk.parts) == SPLITS.index(part))[chunk.start : chunk.stop]
    table = read_table(chunk.block).select(columns)
    if wanted[-1] - wanted[0] + 1 == len(wanted):
        return table.slice(wanted[0], len(wanted))
    return table.take(wanted)


def _ordered(
    job: ShardJob, transform: Transform, part: SplitName, chunks: Sequence[sharding.Chunk], key: str
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """The shard's features in the order that they are stored, each lot with its probe rows."""
    inputs = [each.column for each in transform.schema.inputs]
    columns = list(dict.fromkeys(filter(None, [*inputs, job.label.column, job.label.weight])))
    random = np.random.default_rng(zlib.crc32(key.encode()))
    total, written, held, probes, probed = sum(chunk.rows for chunk in chunks), 0, [], [], []
    for chunk in chunks:
        raw = _raw_rows(chunk, part, columns)
        sample = random.choice(
            chunk.rows, math.ceil(min(_PROBE_ROWS / total, 1) * chunk.rows), False
        )
        probed.append(sample + sum(table.num_rows for table in held))
        probes.append(plain_table(raw.select(inputs).take(sample)))
        held.append(_features(job, transform, raw))
        if chunk is chunks[-1] or sum(table.nbytes for table in held) > _SHUFFLE_BYTES:
            table, positions = pa.concat_tables(held), np.concatenate(probed)
            if part == "train":
                order = random.permutation(table.num_rows)
                places = np.empty_like(order)
                places[order] = np.arange(len(order))
                table, positions = table.take(order), places[positions]
            probe = pa.concat_tables(probes).append_column("__position__", [positions + written])
            written, held, probes, probed = written + table.num_rows, [], [], []
            yield table, probe


def _encoded(table: pa.Table, layout: str) -> Iterator[Any]:
    for batch in table.to_batches(_ENCODE_ROWS):
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        if layout == "blocks":
            yield frame(encode_blocks(columns, batch.num_rows))
        else:
            yield from encode_examples(columns, batch.num_rows)


@contextlib.contextmanager
def _open_transform(job: ShardJob) -> Iterator[Transform]:
    artifact = job.store.get("transform", job.transform)
    with artifact.local("transform") as folder:
        yield Transform(folder, Schema.model_validate(artifact.facts["schema"]))


def write_shard(
    job: ShardJob, outbox: Outbox, part: SplitName, chunks: Sequence[sharding.Chunk], key: str
) -> Iterator[Result]:
    transform = load_once(job.folder, lambda: _open_transform(job))
    stem, compression = unique(key.rsplit("/", 1)[-1]), job.records.compression
    deflate = compression != "none" and zlib.compressobj(1, wbits=_WINDOW_BITS[compression])
    rows, probes = 0, []
    with outbox.open(stem + _SUFFIXES[compression]) as file:
        for table, probe in _ordered(job, transform, part, chunks, key):
            rows += table.num_rows
            probes.append(probe)
            for data in _encoded(table, job.records.layout):
                file.write(deflate.compress(data) if deflate else data)
        if deflate:
            file.write(deflate.flush())
    stored = write_table(outbox, f"{stem}.probe", pa.concat_tables(probes).sort_by("__position__"))
    shard = {"name": file.stored.name, "part": part, "rows": rows, "probe": stored.name}
    yield key, {"shard": shard, "files": [file.stored.model_dump(), stored.model_dump()]}


def _rows_per_shard(schema: Schema, records: Records, rows: Artifact) -> int:
    size: float = sharding.record_bytes(schema.features, records.layout)
    if any(feature.kind == "image" for feature in schema.features):
        typed = sum(block["rows"] for block in rows.facts["blocks"])
        size += sum(file.size for file in rows.manifest.files) / max(typed, 1)
    return max(1, int(records.shard_mb * 1e6 / size))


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
    schema = Schema.model_validate(fitted.facts["schema"])
    job = ShardJob(store, fitted.fingerprint, fitted.folder, spec.label, spec.records)
    tasks, planned = [], []
    for body in works:
        draft = store.draft(Work(**body))
        summary = store.get("summary", draft.work.recipe["summary"])
        rows, keys = store.get("rows", summary.manifest.recipe["rows"]), []
        size = _rows_per_shard(schema, spec.records, rows)
        for part in SPLITS:
            for n, chunks in enumerate(sharding.plan_shards(rows, summary, part, size)):
                keys.append(f"{draft.work.partition}/{part}-{n:05}")
                arguments = (job, draft.outbox, part, chunks, keys[-1])
                cost = sum(chunk.rows + 2000 for chunk in chunks)
                tasks.append(Task(functools.partial(write_shard, *arguments), cost))
        planned.append((draft, summary, keys))
    results = run_tasks(context, "write", tasks)
    for draft, summary, keys in planned:
        _commit(draft, summary, [results[key] for key in keys if key in results])
