"""Chooses the raw rows on which an export is verified, and finds their features in training."""

import contextlib
import os
import tempfile
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.dataset import Dataset, Shard
from pipeline_runtime.artifacts.row_files import column, plain_table, read_table
from pipeline_runtime.artifacts.tfrecords.schema import RawInput, Schema
from pipeline_runtime.features.transform.graph import Transform
from pipeline_runtime.features.transform.tensors import raw_tensors
from pipeline_runtime.input_pipeline.parsing import read_rows_at
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store
from training.export.exported import Arrays, join_batches

_POSITION = "__position__"
_ROWS_PER_SHARD = 96
_IMAGES_PER_SHARD = 6  # fewer, since images are large
_SCORES_PER_SHARD = 100_000  # a row has a score for each class, so many classes mean fewer rows
# A shard is read from its start, so sampling rows beyond this position would be slow.
_DEEPEST = 50_000
_UNSEEN = {"string": "\u2063never seen\u2063", "int": 2**53 + 12_345, "float": -12_345.678}

Probe = tuple[pa.Table, list[str], Arrays]  # raw rows, where each came from, their features


def _shards(dataset: Dataset) -> list[Shard]:
    """The oldest and the newest of each split."""
    ends = [each for shards in dataset.shards.values() for each in (*shards[:1], *shards[-1:])]
    return [shard for shard in dict.fromkeys(ends) if shard.rows]


@contextlib.contextmanager
def _local(path: str) -> Iterator[str]:
    if files.is_local(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
        files.download(path, os.path.join(folder, "shard"))
        yield os.path.join(folder, "shard")


def _stored(store: Store, dataset: Dataset, shard: Shard) -> Probe:
    schema = dataset.record_schema
    table = plain_table(read_table(store.path(shard.probe))).sort_by(_POSITION)
    near = max(1, int((column(table, _POSITION).to_numpy() < _DEEPEST).sum()))
    count = min(near, _IMAGES_PER_SHARD if schema.has_images else _ROWS_PER_SHARD)
    count = min(count, max(2, _SCORES_PER_SHARD // (len(schema.label.classes) or 1)))
    table = table.take(np.linspace(0, near - 1, count).astype(np.int64))
    positions = column(table, _POSITION).to_numpy()
    with _local(store.path(shard.path)) as path:
        found = [
            {feature.name: np.asarray(batch[feature.name]) for feature in schema.features}
            for batch in read_rows_at(path, dataset, positions)
        ]
    origins = [f"row {position} of {shard.path}" for position in positions]
    return table.select([raw.column for raw in schema.inputs]), origins, _joined(schema, found)


def _joined(schema: Schema, batches: list[Arrays]) -> Arrays:
    return {
        feature.name: join_batches([batch[feature.name] for batch in batches], feature.padding)
        for feature in schema.features
    }


def _changes(raw: RawInput, kind: pa.DataType) -> Iterator[tuple[str, pa.Array]]:
    yield "missing", pa.nulls(1, kind)
    unseen = _UNSEEN.get(raw.declared.element)
    if unseen is not None and not raw.declared.vector_size:
        yield "unseen", pa.array([[unseen] if raw.declared.is_list else unseen], kind)


def _made_up(real: pa.Table, transform: Transform) -> Probe:
    """Real rows with each column in turn missing or unseen; then with all of them so.

    No record holds these, so their features come from the graph that wrote the records.
    """
    inputs = transform.schema.inputs
    tables: list[pa.Table] = []
    origins = []
    extremes = {"missing": real.slice(0, 1), "unseen": real.slice(0, 1)}
    for place, raw in enumerate(inputs):
        for state, values in _changes(raw, real.schema.field(place).type):
            row = real.slice(len(tables) % real.num_rows, 1)
            tables.append(row.set_column(place, raw.column, values))
            origins.append(f"a row whose {raw.column!r} is {state}")
            extremes[state] = extremes[state].set_column(place, raw.column, values)
    table = pa.concat_tables([*tables, *extremes.values()]).combine_chunks()
    origins += [f"a row whose values are all {state}" for state in extremes]
    features = transform(raw_tensors(table, inputs, padded=False))
    return table, origins, {name: values.numpy() for name, values in features.items()}


def probe(store: Store, dataset: Dataset, transform: Transform | None = None) -> Probe:
    """Rows from the records of every split; given the transform, made-up ones after them."""
    parts = [_stored(store, dataset, shard) for shard in _shards(dataset)]
    if transform:
        parts.append(_made_up(parts[0][0], transform))
    return (
        pa.concat_tables([rows for rows, _, _ in parts]).combine_chunks(),
        [origin for _, origins, _ in parts for origin in origins],
        _joined(dataset.record_schema, [features for _, _, features in parts]),
    )
