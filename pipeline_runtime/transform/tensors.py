"""Typed Arrow columns as the tensors that `serving_default` takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from pipeline_runtime.records.schema import MISSING_INT, RawInput
from pipeline_runtime.rows.tables import column


def missing_value(dtype: str) -> Any:
    return {"float32": float("nan"), "int64": MISSING_INT, "string": ""}[dtype]


def is_missing(values: tf.Tensor) -> tf.Tensor:
    if values.dtype == tf.float32:
        return ~tf.math.is_finite(values)
    return tf.equal(values, tf.constant(missing_value(values.dtype.name), values.dtype))


def tensor_spec(raw: RawInput) -> tf.TensorSpec:
    declared = raw.declared
    shape = [None, declared.vector_size] if declared.is_list or declared.vector_size else [None]
    return tf.TensorSpec(shape, raw.dtype, name=raw.key)


def _strings(array: pa.Array) -> tf.Tensor:
    """Cut from Arrow's buffer by TensorFlow, so that no string becomes a Python object."""
    is_coded = pa.types.is_dictionary(array.type)
    values = array.dictionary if is_coded else array
    if array.null_count == len(array):
        return tf.fill([len(array)], "")
    _, offsets, data = values.buffers()
    bounds = np.frombuffer(offsets, np.int32)[values.offset : values.offset + len(values) + 1]
    starts, lengths = bounds[:-1] - bounds[0], np.diff(bounds)
    if is_coded:
        at = pc.fill_null(array.indices, 0).to_numpy()
        starts, lengths = starts[at], lengths[at]
    if array.null_count:
        lengths *= array.is_valid().to_numpy(zero_copy_only=False)
    text = tf.constant(data[bounds[0] : bounds[-1]].to_pybytes() if data else b"")
    return tf.raw_ops.Substr(input=text, pos=starts, len=lengths)


def _flat(array: pa.Array, dtype: str) -> tf.Tensor:
    if dtype == "string":
        return _strings(array)
    numbers = array.cast(pa.float32() if dtype == "float32" else pa.int64())
    return tf.convert_to_tensor(pc.fill_null(numbers, missing_value(dtype)).to_numpy())


def raw_tensor(array: pa.Array, raw: RawInput) -> tf.Tensor:
    declared = raw.declared
    if not (declared.is_list or declared.vector_size):
        return _flat(array, raw.dtype)
    lengths = pc.fill_null(pc.list_value_length(array), 0).to_numpy().astype(np.int64)
    ragged = tf.RaggedTensor.from_row_lengths(_flat(array.flatten(), raw.dtype), lengths)
    padding = tf.constant(missing_value(raw.dtype), raw.dtype)
    return ragged.to_tensor(padding, shape=[None, declared.vector_size])


def raw_tensors(table: pa.Table, inputs: Sequence[RawInput]) -> dict[str, tf.Tensor]:
    """One tensor per input, by key. Lists are padded to the longest in the table."""
    return {raw.key: raw_tensor(column(table, raw.column), raw) for raw in inputs}
