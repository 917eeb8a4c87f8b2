"""Turns the records of either layout into chunks, and chunks into features.

A chunk is some rows as a few tensors: matrices in which the values of fixed size lie side by side,
and a vector of bytes for each image or list whose length varies. Moving a row in a shuffle is then
one copy per matrix, not one per feature.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.tfrecords.block_layout import (
    FIXED_KEY,
    SIZES,
    WORD,
    Field,
    Group,
    groups,
    record_fields,
)
from pipeline_runtime.artifacts.tfrecords.row_layout import usual_layout
from pipeline_runtime.input_pipeline.templates import Template, is_worthwhile

Tensors = dict[str, tf.Tensor]

CHUNK_BYTES = 2 << 20
_MAX_RECORDS = 2048
_RECORDS = "records"
_WORDS = "words"

# For functions that build pipelines. None needs AutoGraph, which takes seconds to find that out.
plain_graph = tf.autograph.experimental.do_not_convert


def bytes_key(name: str) -> str:
    """Where a chunk holds a feature whose rows differ in size."""
    return f"bytes:{name}"


def length(chunk: Tensors) -> tf.Tensor:
    return tf.shape(next(iter(chunk.values())), out_type=tf.int64)[0]


def copied(chunk: Tensors) -> Tensors:
    """`rebatch` logs an error for each tensor that is a view of another."""
    return {key: tf.raw_ops.DeepCopy(x=values) for key, values in chunk.items()}


def _side_by_side(group: Group, values: Tensors) -> tf.Tensor:
    # Stacking on the last axis copies value by value; a transpose is faster.
    scalars = [values[field.name] for field in group.fields if not field.shape]
    parts = [tf.transpose(tf.stack(scalars))] if scalars else []
    parts += [tf.reshape(values[f.name], [-1, f.width]) for f in group.fields if f.shape]
    return tf.concat(parts, axis=1)


def _owned(values: tf.Tensor, dtype: str) -> tf.Tensor:
    """The values as `dtype`, in a tensor that is no view."""
    return tf.raw_ops.DeepCopy(x=values) if values.dtype == dtype else tf.cast(values, dtype)


def _apart(group: Group, matrix: tf.Tensor) -> Tensors:
    """The group's features. Columns after them are padding."""
    scalars = [field.name for field in group.fields if not field.shape]
    found, start = {}, len(scalars)
    if scalars:
        whole = len(scalars) == len(group.fields)
        columns = tf.unstack(tf.transpose(matrix if whole else matrix[:, :start]))
        found = dict(zip(scalars, columns, strict=False))
    for field in group.fields[len(scalars) :]:
        values = matrix[:, start : start + field.width]
        found[field.name], start = tf.reshape(values, [-1, *field.shape]), start + field.width
    return {name: _owned(values, group.dtype) for name, values in found.items()}


def _typed(words: tf.Tensor, group: Group) -> tf.Tensor:
    stored = tf.as_dtype(group.stored)
    width = group.words * WORD // stored.size
    if stored.size > WORD:
        words = tf.reshape(words, [-1, width, stored.size // WORD])
    return tf.reshape(tf.bitcast(words, stored), [-1, width])


def _shifted_out(group: Group, lines: tf.Tensor) -> Tensors:
    """A group of scalars, from a line for each of its words."""
    stored = tf.as_dtype(group.stored)
    count = WORD // stored.size
    if count == 1:
        lanes = [tf.unstack(tf.bitcast(lines, stored))]
    else:
        shifted = [tf.bitwise.right_shift(lines, 8 * stored.size * n) for n in range(1, count)]
        lanes = [tf.unstack(tf.cast(each, stored)) for each in (lines, *shifted)]
    return {
        field.name: _owned(lanes[place % count][place // count], group.dtype)
        for place, field in enumerate(group.fields)
    }


def _padded(rows: tf.Tensor, field: Field) -> tf.Tensor:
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
        fields = record_fields(dataset.record_schema)
        if not self._blocks:
            fields = [dataclasses.replace(field, stored=field.dtype) for field in fields]
        self._fixed = [field for field in fields if field.is_fixed]
        self._images = [field for field in fields if field.dtype == "string"]
        self._varying = [field for field in fields if None in field.shape]
        self._groups = groups(fields)
        self._words = sum(group.words for group in self._groups)
        layout = None if self._blocks else usual_layout(dataset.record_schema)
        self._template = (
            Template(layout, self._groups) if layout and is_worthwhile(layout) else None
        )

        shards = [shard for split in dataset.shards.values() for shard in split]
        stored = math.ceil(sum(s.size for s in shards) / max(1, sum(s.rows for s in shards)))
        fixed = self._words * WORD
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
        return length(self.parse(records)) if self._blocks else tf.size(records, tf.int64)

    def parse(self, records: tf.Tensor) -> Tensors:
        if self._template:
            return self._template.parse(records, lambda: self._parse_rows(records))
        return self._parse_block(records) if self._blocks else self._parse_rows(records)

    def _parse_rows(self, records: tf.Tensor) -> Tensors:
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
        chunk |= {group.dtype: _side_by_side(group, values) for group in self._groups}
        # Lengths that vary are parsed last, so that each batch is padded to its own longest.
        return chunk | ({_RECORDS: records} if self._varying else {})

    def _parse_block(self, record: tf.Tensor) -> Tensors:
        uneven = self._images + self._varying
        wanted = {field.name: tf.io.FixedLenFeature([2], tf.string) for field in uneven}
        wanted[FIXED_KEY] = tf.io.FixedLenFeature([], tf.string)
        raw = tf.io.parse_single_example(record, wanted)
        chunk = {_WORDS: tf.reshape(tf.io.decode_raw(raw[FIXED_KEY], tf.int32), [-1, self._words])}
        for field in uneven:
            data, sizes = raw[field.name][0], tf.io.decode_raw(raw[field.name][1], tf.int64)
            rows = tf.strings.substr(data, tf.cumsum(sizes, exclusive=True), sizes)
            chunk[bytes_key(field.name)] = tf.ensure_shape(rows, [None])
        return chunk

    @property
    def is_fixed(self) -> bool:
        """Whether `unpack` leaves nothing for `uneven`."""
        return not (self._images or self._varying)

    def unpack(self, chunk: Tensors) -> tuple[Tensors, Tensors]:
        """The features of fixed size by name, with the label and its weight; and the rest."""
        rest = dict(chunk)
        found: Tensors = {}
        words = [group.words for group in self._groups]
        if not self._blocks:
            for group in self._groups:
                found |= _apart(group, rest.pop(group.dtype))
        elif all(not field.shape and SIZES[field.stored] <= WORD for field in self._fixed):
            # One transpose of whole words is faster than one for each type, byte by byte.
            parts = tf.split(tf.transpose(rest.pop(_WORDS)), words)
            for group, lines in zip(self._groups, parts, strict=True):
                found |= _shifted_out(group, lines)
        else:
            parts = tf.split(rest.pop(_WORDS), words, axis=1)
            for group, part in zip(self._groups, parts, strict=True):
                found |= _apart(group, _typed(part, group))
        return found, rest

    def uneven(self, chunk: Tensors) -> Tensors:
        """The images, and the lists whose length varies, padded to the longest."""
        images = {field.name: chunk[bytes_key(field.name)] for field in self._images}
        return images | self._varying_features(chunk)

    def features(self, chunk: Tensors) -> Tensors:
        return self.unpack(chunk)[0] | self.uneven(chunk)

    def _varying_features(self, chunk: Tensors) -> Tensors:
        if self._blocks or not self._varying:
            return {f.name: _padded(chunk[bytes_key(f.name)], f) for f in self._varying}
        wanted = {field.name: tf.io.RaggedFeature(field.dtype) for field in self._varying}
        ragged = tf.io.parse_example(chunk[_RECORDS], wanted)
        return {field.name: ragged[field.name].to_tensor(field.padding) for field in self._varying}


def read_rows_at(local_path: str, dataset: Dataset, positions: Sequence[int]) -> Iterator[Tensors]:
    """Batches of the stored features and label of a shard's rows at these rising positions.

    Images stay encoded. It runs eagerly, since tracing the parser takes longer than a few rows do.
    """
    parser, wanted = Parser(dataset), np.asarray(positions)
    for records in parser.records(local_path):
        chunk = parser.parse(records)
        rows = int(length(chunk))
        here, wanted = wanted[wanted < rows], wanted[wanted >= rows] - rows
        if len(here):
            yield parser.features({key: tf.gather(values, here) for key, values in chunk.items()})
        if not len(wanted):
            return
