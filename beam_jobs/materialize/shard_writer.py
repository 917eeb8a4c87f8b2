"""One task of materialize: shuffles the features of some shards, and writes them."""

import contextlib
import itertools
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.execution.chain import Result, unique
from beam_jobs.execution.graph_cache import load_once
from beam_jobs.materialize.chunks import Transformed, Transformer
from beam_jobs.materialize.examples import encode_examples
from beam_jobs.materialize.shard_plan import ShardPlan
from pipeline_runtime.artifacts.records import ShardFile
from pipeline_runtime.artifacts.row_files import plain_table, write_table
from pipeline_runtime.artifacts.tfrecords.block_encoder import encode_blocks
from pipeline_runtime.artifacts.tfrecords.framing import frame
from pipeline_runtime.artifacts.tfrecords.row_layout import varint_widths
from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.features.transform.graph import Transform
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.records import Records
from pipeline_runtime.store.store import OutputFolder, Store, StoredFile

_SUFFIXES = {"none": ".tfrecord", "gzip": ".tfrecord.gz", "zlib": ".tfrecord.zz"}
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_SHUFFLE_BYTES = 160 << 20  # of features that one task holds and shuffles together
_ENCODE_ROWS = 32_768
_PROBE_ROWS = 32

Placed = tuple[OutputFolder, ShardPlan]  # a shard, and the folder that it goes to


@dataclass(frozen=True)
class ShardJob:
    """What every shard of a job needs."""

    store: Store
    transform: str
    folder: str  # the transform's, which tells it from one of the same recipe in another store
    label: Label
    records: Records
    negatives: float  # the share that a sampled chunk holds


class ShardResult(Frozen):
    shard: ShardFile
    files: tuple[StoredFile, ...]  # the records and their probe


def _ordered(shard: ShardPlan, transformed: Iterator[Transformed]) -> Iterator[Transformed]:
    """A sample of raw rows with their positions, and features in stored order, a lot at a time."""
    random = np.random.default_rng(zlib.crc32(shard.key.encode()))
    held: list[pa.Table] = []
    size = 0
    share, written, probes, probed = min(_PROBE_ROWS / shard.rows, 1), 0, [], []
    for number, (raw, features) in enumerate(itertools.islice(transformed, len(shard.chunks)), 1):
        sample = random.choice(len(raw), math.ceil(share * len(raw)), replace=False)
        probed.append(sample + sum(table.num_rows for table in held))
        probes.append(plain_table(raw.take(sample)))  # only some chunks come with dictionaries
        held.append(features)
        size += 0 if number == len(shard.chunks) else features.nbytes
        if number == len(shard.chunks) or size > _SHUFFLE_BYTES:
            table, positions = pa.concat_tables(held), np.concatenate(probed)
            if shard.part == "train":
                order = random.permutation(len(table))
                places = np.empty_like(order)
                places[order] = np.arange(len(order))
                table, positions = table.take(order), places[positions]
            probe = pa.concat_tables(probes).append_column("__position__", [positions + written])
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
    records: Records,
    schema: Schema,
    output_folder: OutputFolder,
    shard: ShardPlan,
    lots: Iterable[Transformed],
) -> ShardResult:
    stem, compression = unique(shard.name), records.compression
    deflate = compression != "none" and zlib.compressobj(1, wbits=_WINDOW_BITS[compression])
    rows, probes = 0, []
    with output_folder.open(stem + _SUFFIXES[compression]) as file:
        for probe, table in lots:
            rows += len(table)
            probes.append(probe)
            for data in _encoded(table, records.layout, schema):
                file.write(deflate.compress(data) if deflate else data)
        if deflate:
            file.write(deflate.flush())
    stored = write_table(output_folder, f"{stem}.probe", pa.concat_tables(probes))
    facts = ShardFile(name=file.stored.name, part=shard.part, rows=rows, probe=stored.name)
    return ShardResult(shard=facts, files=(file.stored, stored))


@contextlib.contextmanager
def _open_transform(job: ShardJob) -> Iterator[Transform]:
    artifact = job.store.get(TRANSFORM, job.transform)
    with artifact.local("transform") as folder:
        yield Transform(folder, artifact.facts.record_schema)


def write_shards(job: ShardJob, shards: Sequence[Placed]) -> Iterator[Result[ShardResult]]:
    transform = load_once(job.folder, lambda: _open_transform(job))
    transformer = Transformer(transform, job.label, job.records.layout, job.negatives)
    transformed = transformer([chunk for _, shard in shards for chunk in shard.chunks])
    for output_folder, shard in shards:
        lots = _ordered(shard, transformed)
        yield shard.key, _write(job.records, transform.schema, output_folder, shard, lots)
