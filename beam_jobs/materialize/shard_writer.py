"""One task of materialize: typed rows through the TFT graph into shards."""

import contextlib
import itertools
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.encoding.blocks import encode_blocks
from beam_jobs.encoding.examples import encode_examples
from beam_jobs.encoding.framing import frame
from beam_jobs.execution.chain import Result, unique
from beam_jobs.execution.graph_cache import load_once
from beam_jobs.materialize.features import feature_columns
from beam_jobs.materialize.shard_plan import Chunk, ShardPlan, most_call_rows
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.records.row_layout import varint_widths
from pipeline_runtime.records.schema import Schema
from pipeline_runtime.rows import labels
from pipeline_runtime.rows.tables import (
    column,
    filtered,
    plain_table,
    read_parts,
    read_rows,
    write_table,
)
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.pipeline import LABEL, WEIGHT
from pipeline_runtime.spec.records import Records
from pipeline_runtime.spec.split import SPLITS
from pipeline_runtime.store.store import Outbox, Store
from pipeline_runtime.transform.graph import Transform

_SUFFIXES = {"none": ".tfrecord", "gzip": ".tfrecord.gz", "zlib": ".tfrecord.zz"}
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_SHUFFLE_BYTES = 160 << 20  # of features that one task holds and shuffles together
# Chunks of fewer than _LONE_ROWS share a call to the graph, up to these.
_LONE_ROWS, _CALL_ROWS, _CALL_BYTES = 2048, 8192, 32 << 20
_ENCODE_ROWS = 32_768
_PROBE_ROWS = 32
_WEIGHT = "__weight__"

Transformed = tuple[pa.Table, pa.Table]  # raw rows, and their features
Placed = tuple[Outbox, ShardPlan]  # a shard, and the folder that it goes to


@dataclass(frozen=True)
class ShardJob:
    """What every shard of a job needs."""

    store: Store
    transform: str
    folder: str  # the transform's, which tells it from one of the same recipe in another store
    label: Label
    records: Records
    negatives: float  # the share that a sampled chunk holds


def _features(job: ShardJob, transform: Transform, raw: pa.Table) -> pa.Table:
    columns = feature_columns(transform, raw, job.records.layout)
    encoded = labels.encode(raw, job.label, transform.schema.label)
    columns[LABEL] = pa.array(encoded.ravel())
    if encoded.ndim > 1:
        columns[LABEL] = pa.FixedSizeListArray.from_arrays(columns[LABEL], encoded.shape[1])
    if transform.schema.label.weighted:
        columns[WEIGHT] = column(raw, _WEIGHT)
    return pa.table(columns)


def _with_weights(job: ShardJob, chunk: Chunk, raw: pa.Table) -> pa.Table:
    """A negative that was sampled also stands for those that were not."""
    weights = np.ones(raw.num_rows, np.float32)
    if job.label.weight:
        weights *= column(raw, job.label.weight).to_numpy()
    if chunk.is_sampled and chunk.part == "train":
        weights[labels.targets(raw, job.label).to_numpy() == 0] /= job.negatives
    return raw.append_column(_WEIGHT, pa.array(weights))


def _raw_rows(chunk: Chunk, columns: Sequence[str]) -> pa.Table:
    in_part = read_parts(chunk.parts, is_sampled=chunk.is_sampled) == SPLITS.index(chunk.part)
    first, last = np.flatnonzero(in_part)[[chunk.start, chunk.stop - 1]]
    table = read_rows(chunk.paths).select(columns)
    return filtered(table[first : last + 1], in_part[first : last + 1])


def _transformed(
    job: ShardJob, transform: Transform, chunks: Iterable[Chunk]
) -> Iterator[Transformed]:
    """One for each chunk."""
    inputs = [each.column for each in transform.schema.inputs]
    columns = list(dict.fromkeys(filter(None, [*inputs, job.label.column, job.label.weight])))

    def together(raws: list[pa.Table]) -> Iterator[Transformed]:
        if not raws:
            return
        whole = raws[0] if len(raws) == 1 else plain_table(pa.concat_tables(raws))
        features, given = _features(job, transform, whole), whole.select(inputs)
        for start, stop in itertools.pairwise([0, *itertools.accumulate(map(len, raws))]):
            yield given[start:stop], features[start:stop]

    held: list[pa.Table] = []
    rows, size, enough = 0, 0.0, min(_CALL_ROWS, most_call_rows(transform.schema.features))
    for chunk in chunks:
        raw = _raw_rows(chunk, columns)
        if transform.schema.label.weighted:
            raw = _with_weights(job, chunk, raw)
        is_large = max(chunk.rows, len(held[-1]) if held else 0) >= _LONE_ROWS
        if is_large or rows >= enough or size >= _CALL_BYTES:
            yield from together(held)
            held, rows, size = [], 0, 0.0
        held.append(raw)
        rows, size = rows + chunk.rows, size + chunk.rows * chunk.row_bytes
    yield from together(held)


def _ordered(shard: ShardPlan, transformed: Iterator[Transformed]) -> Iterator[Transformed]:
    """A sample of raw rows with their positions, and features in stored order, a lot at a time."""
    random = np.random.default_rng(zlib.crc32(shard.key.encode()))
    held: list[pa.Table] = []
    size = 0
    share, written, probes, probed = min(_PROBE_ROWS / shard.rows, 1), 0, [], []
    for number, (raw, features) in enumerate(itertools.islice(transformed, len(shard.chunks)), 1):
        sample = random.choice(len(raw), math.ceil(share * len(raw)), replace=False)
        probed.append(sample + sum(table.num_rows for table in held))
        probes.append(raw.take(sample))
        held.append(features)
        size += 0 if number == len(shard.chunks) else features.nbytes
        if number == len(shard.chunks) or size > _SHUFFLE_BYTES:
            table, positions = pa.concat_tables(held), np.concatenate(probed)
            if shard.part == "train":
                order = random.permutation(len(table))
                places = np.empty_like(order)
                places[order] = np.arange(len(order))
                table, positions = table.take(order), places[positions]
            probe = plain_table(pa.concat_tables(probes))
            probe = probe.append_column("__position__", [positions + written])
            written, size, held, probes, probed = written + len(table), 0, [], [], []
            yield probe, table.combine_chunks()


def _encoded(table: pa.Table, layout: str, schema: Schema) -> Iterator[Any]:
    for batch in table.to_batches(_ENCODE_ROWS):
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        if layout == "blocks":
            yield frame(encode_blocks(columns, batch.num_rows, schema))
        else:
            yield from encode_examples(columns, batch.num_rows, varint_widths(schema))


def _write(
    records: Records, schema: Schema, outbox: Outbox, shard: ShardPlan, lots: Iterable[Transformed]
) -> dict[str, Any]:
    stem, compression = unique(shard.name), records.compression
    deflate = compression != "none" and zlib.compressobj(1, wbits=_WINDOW_BITS[compression])
    rows, probes = 0, []
    with outbox.open(stem + _SUFFIXES[compression]) as file:
        for probe, table in lots:
            rows += len(table)
            probes.append(probe)
            for data in _encoded(table, records.layout, schema):
                file.write(deflate.compress(data) if deflate else data)
        if deflate:
            file.write(deflate.flush())
    stored = write_table(outbox, f"{stem}.probe", pa.concat_tables(probes))
    facts = {"name": file.stored.name, "part": shard.part, "rows": rows, "probe": stored.name}
    return {"shard": facts, "files": [file.stored.model_dump(), stored.model_dump()]}


@contextlib.contextmanager
def _open_transform(job: ShardJob) -> Iterator[Transform]:
    artifact = job.store.get(TRANSFORM, job.transform)
    with artifact.local("transform") as folder:
        yield Transform(folder, artifact.facts.record_schema)


def write_shards(job: ShardJob, shards: Sequence[Placed]) -> Iterator[Result]:
    transform = load_once(job.folder, lambda: _open_transform(job))
    transformed = _transformed(job, transform, (c for _, shard in shards for c in shard.chunks))
    for outbox, shard in shards:
        lots = _ordered(shard, transformed)
        yield shard.key, _write(job.records, transform.schema, outbox, shard, lots)
