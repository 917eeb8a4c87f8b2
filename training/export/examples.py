"""Raw rows as `tf.train.Example`s, keyed by column name: what `serve_examples` takes."""

from collections.abc import Sequence

import pyarrow as pa
import tensorflow as tf

from pipeline_runtime.artifacts.tfrecords.schema import RawInput
from pipeline_runtime.features.transform.tensors import (
    is_missing,
    missing_value,
    raw_tensors,
    small_batches,
)

_LISTS = {"float32": "float_list", "int64": "int64_list", "string": "bytes_list"}


def _stored_type(raw: RawInput) -> str:
    """An Example has no 64-bit floats, so those are written out as text."""
    return "string" if raw.is_wide else raw.dtype


def _feature(raw: RawInput) -> tf.io.FixedLenSequenceFeature:
    missing = "nan" if raw.is_wide else missing_value(raw.dtype)
    return tf.io.FixedLenSequenceFeature([], _stored_type(raw), True, missing)


def parse_examples(examples: tf.Tensor, inputs: Sequence[RawInput]) -> dict[str, tf.Tensor]:
    """The tensors that `serving_default` takes. An absent or empty key is missing."""
    wanted = {raw.column: _feature(raw) for raw in inputs}
    parsed, tensors = tf.io.parse_example(examples, wanted), {}
    for raw in inputs:
        values, size = parsed[raw.column], raw.declared.vector_size
        if raw.is_wide:
            values = tf.strings.to_number(values, tf.float64)
        if not raw.declared.is_list:
            lacking = (size or 1) - tf.shape(values)[1]
            message = f"An example has too many values for `{raw.column}`, which is {raw.type}."
            check = tf.raw_ops.Assert(condition=lacking >= 0, data=[tf.constant(message)])
            with tf.control_dependencies([check]):
                padding = tf.constant(missing_value(raw.dtype), raw.dtype)
                values = tf.pad(values, [[0, 0], [0, lacking]], constant_values=padding)
            values = tf.reshape(values, [-1, size] if size else [-1])
        tensors[raw.key] = values
    return tensors


def encode_examples(table: pa.Table, inputs: Sequence[RawInput]) -> list[bytes]:
    """Row by row, so only for a sample. A missing value leaves its key out."""
    parts = small_batches(table, inputs, table.num_rows)
    return [example for part in parts for example in _encoded(part, inputs)]


def _encoded(table: pa.Table, inputs: Sequence[RawInput]) -> list[bytes]:
    examples = [tf.train.Example() for _ in range(table.num_rows)]
    tensors = raw_tensors(table, inputs)
    for raw in inputs:
        values = tensors[raw.key] if tensors[raw.key].shape.rank == 2 else tensors[raw.key][:, None]
        rows = zip(examples, values.numpy(), ~is_missing(values).numpy(), strict=True)
        for example, row, present in rows:
            if present.any():
                kept = row[present] if raw.declared.is_list else row
                kept = kept.astype(bytes) if raw.is_wide else kept
                feature = example.features.feature[raw.column]
                getattr(feature, _LISTS[_stored_type(raw)]).value.extend(kept.tolist())
    return [example.SerializeToString() for example in examples]
