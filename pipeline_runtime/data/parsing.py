"""Turns the records of either layout into chunks, and chunks into features.

A chunk is some rows as a few tensors: all fixed-size floats side by side in one matrix, all ints
in another, and a vector of bytes for each image or list whose length varies. Moving a row in a
shuffle is then one copy per matrix, not one per feature.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from pipeline_runtime.core.block_format import ROWS_KEY
from pipeline_runtime.core.dataset import Dataset
from pipeline_runtime.core.schema import Schema
from pipeline_runtime.core.spec.pipeline import LABEL, WEIGHT

Tensors = dict[str, tf.Tensor]

CHUNK_BYTES = 2 << 20
_MAX_RECORDS = 2048
_RECORDS = "records"

# For functions that build pipelines. None needs AutoGraph, which takes seconds to find that out.
plain_graph = tf.autograph.experimental.do_not_convert


@dataclass(frozen=True)
class _Field:
    name: str
    dtype: str
    shape: tuple[int | None, ...] = ()
    packed: bool = False
    padding: int = 0

    @property
    def varies(self) -> bool:
        return None in self.shape

    @property
    def width(self) -> int:
        return math.prod(size or 1 for size in self.shape)


def _fields(schema: Schema) -> list[_Field]:
    fields = [_Field(f.name, f.dtype, f.shape, f.packed, f.padding) for f in schema.features]
    fields.append(_Field(LABEL, schema.label.dtype))
    return [*fields, _Field(WEIGHT, "float32")] if schema.label.weighted else fields


def bytes_key(name: str) -> str:
    """Where a chunk holds a feature whose rows differ in size."""
    return f"bytes:{name}"


def length(chunk: Tensors) -> tf.Tensor:
    return tf.shape(next(iter(chunk.values())), out_type=tf.int64)[0]


def _side_by_side(fields: Sequence[_Field], values: Tensors) -> tf.Tensor:
    # Stacking on the last axis copies value by value; a transpose is several times faster.
    scalars = [values[field.name] for field in fields if not field.shape]
    parts = [tf.transpose(tf.stack(scalars))] if scalars else []
    parts += [tf.reshape(values[f.name], [-1, f.width]) for f in fields if f.shape]
    return tf.concat(parts, axis=1)


def _padded(rows: tf.Tensor, field: _Field) -> tf.Tensor:
    """Rows of raw values as a matrix that is as wide as the longest."""
    dtype = tf.as_dtype(field.dtype)
    values = tf.io.decode_raw(tf.strings.reduce_join(rows), dtype)
    lengths = tf.strings.length(rows) // dtype.size
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False).to_tensor(
        field.padding
    )


class Parser:
    """Reads the shards of one dataset. Keys that its schema does not declare are never parsed."""

    def __init__(self, dataset: Dataset) -> None:
        self._blocks = dataset.layout == "blocks"
        self._compression = "" if dataset.compression == "none" else dataset.compression.upper()
        fields = _fields(dataset.record_schema)
        self._images = [field for field in fields if field.dtype == "string"]
        self._varying = [field for field in fields if field.varies]
        self._fixed = [field for field in fields if field not in self._images + self._varying]
        self._matrices: dict[str, list[_Field]] = {}
        for field in sorted(self._fixed, key=lambda field: bool(field.shape)):
            self._matrices.setdefault(field.dtype, []).append(field)

        shards = [shard for split in dataset.shards.values() for shard in split]
        stored = math.ceil(sum(s.size for s in shards) / max(1, sum(s.rows for s in shards)))
        fixed = sum(field.width * tf.as_dtype(field.dtype).size for field in self._fixed)
        self.row_bytes: int = fixed + (stored if self._images or self._varying else 0)
        self._records = max(1, min(_MAX_RECORDS, CHUNK_BYTES // max(stored, fixed)))

    def records(self, path: str | tf.Tensor) -> tf.data.Dataset:
        """A shard's records, in the portions that `parse` takes."""
        if self._blocks:  # these are larger than any buffer, which would only add a copy
            return tf.data.TFRecordDataset(path, self._compression, buffer_size=0)
        return tf.data.TFRecordDataset(path, self._compression).batch(self._records)

    def chunks(self, path: str | tf.Tensor) -> tf.data.Dataset:
        return self.records(path).map(self.parse)

    def count(self, records: tf.Tensor) -> tf.Tensor:
        """How many rows one portion of records holds."""
        if not self._blocks:
            return tf.size(records, tf.int64)
        wanted = {ROWS_KEY: tf.io.FixedLenFeature([], tf.int64)}
        return tf.io.parse_single_example(records, wanted)[ROWS_KEY]

    def parse(self, records: tf.Tensor) -> Tensors:
        values, chunk = self._parse_block(records) if self._blocks else self._parse_rows(records)
        return chunk | {key: _side_by_side(each, values) for key, each in self._matrices.items()}

    def _parse_rows(self, records: tf.Tensor) -> tuple[Tensors, Tensors]:
        wanted = {
            field.name: tf.io.FixedLenFeature([], tf.string)
            if field.packed
            else tf.io.FixedLenFeature([field.width] if field.shape else [], field.dtype)
            for field in self._fixed + self._images
        }
        values = tf.io.parse_example(records, wanted)
        for field in self._fixed:
            if field.packed:
                values[field.name] = tf.io.decode_raw(values[field.name], field.dtype)
        chunk = {bytes_key(field.name): values[field.name] for field in self._images}
        # Lengths that vary are parsed last, so that each batch is padded to its own longest.
        return values, chunk | ({_RECORDS: records} if self._varying else {})

    def _parse_block(self, record: tf.Tensor) -> tuple[Tensors, Tensors]:
        uneven = self._images + self._varying
        wanted = {ROWS_KEY: tf.io.FixedLenFeature([], tf.int64)}
        wanted |= {field.name: tf.io.FixedLenFeature([], tf.string) for field in self._fixed}
        wanted |= {field.name: tf.io.FixedLenFeature([2], tf.string) for field in uneven}
        raw = tf.io.parse_single_example(record, wanted)
        chunk = {}
        for field in uneven:
            data, sizes = raw[field.name][0], tf.io.decode_raw(raw[field.name][1], tf.int64)
            starts = tf.cumsum(sizes, exclusive=True)
            rows = tf.strings.substr(data, starts, sizes)
            chunk[bytes_key(field.name)] = tf.ensure_shape(rows, [None])
        return {f.name: tf.io.decode_raw(raw[f.name], f.dtype) for f in self._fixed}, chunk

    def features(self, chunk: Tensors) -> Tensors:
        """The stored features by name, with the label and its weight."""
        found = {field.name: chunk[bytes_key(field.name)] for field in self._images}
        for key, fields in self._matrices.items():
            scalars = [field.name for field in fields if not field.shape]
            shaped = [field for field in fields if field.shape]
            widths = [len(scalars), *(field.width for field in shaped)]
            first, *rest = tf.split(chunk[key], widths, axis=1) if shaped else [chunk[key]]
            if scalars:
                columns = tf.unstack(tf.transpose(first), len(scalars))
                found |= dict(zip(scalars, columns, strict=True))
            for field, values in zip(shaped, rest, strict=True):
                found[field.name] = tf.reshape(values, [-1, *field.shape])
        return found | self._varying_features(chunk)

    def _varying_features(self, chunk: Tensors) -> Tensors:
        if self._blocks or not self._varying:
            return {f.name: _padded(chunk[bytes_key(f.name)], f) for f in self._varying}
        wanted = {field.name: tf.io.RaggedFeature(field.dtype) for field in self._varying}
        ragged = tf.io.parse_example(chunk[_RECORDS], wanted)
        return {field.name: ragged[field.name].to_tensor(field.padding) for field in self._varying}


@plain_graph
def read_shard(local_path: str, dataset: Dataset, batch_size: int) -> tf.data.Dataset:
    """Batches of one shard's stored features and label, in order. Images stay encoded."""
    parser = Parser(dataset)
    return parser.chunks(local_path).rebatch(batch_size).map(parser.features)
