"""Typed Arrow columns as the tensors that `serving_default` takes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from pipeline_runtime.artifacts.row_files import codes, column
from pipeline_runtime.artifacts.tfrecords.schema import MISSING_INT, RawInput, Schema

_PADDED_VALUES = 2_000_000  # in one batch


def missing_value(dtype: str) -> Any:
    return {"int64": MISSING_INT, "string": ""}.get(dtype, math.nan)


def is_missing(values: tf.Tensor) -> tf.Tensor:
    if values.dtype.is_floating:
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
        at = codes(array)
        starts, lengths = np.append(starts, starts[0]).take(at), np.pad(lengths, (0, 1)).take(at)
    elif array.null_count:
        lengths *= array.is_valid().to_numpy(zero_copy_only=False)
    text = tf.constant(data[bounds[0] : bounds[-1]].to_pybytes() if data else b"")
    return tf.raw_ops.Substr(input=text, pos=starts, len=lengths)


def _flat(array: pa.Array, dtype: str) -> tf.Tensor:
    if dtype == "string":
        return _strings(array)
    if dtype != "int64":  # Arrow gives NumPy a null as NaN
        return tf.convert_to_tensor(array.cast(dtype).to_numpy(zero_copy_only=False))
    return tf.convert_to_tensor(pc.fill_null(array.cast(pa.int64()), MISSING_INT).to_numpy())


def _lengths(array: pa.Array) -> np.ndarray:
    return np.asarray(pc.fill_null(pc.list_value_length(array), 0).to_numpy(), np.int64)


def raw_tensor(array: pa.Array, raw: RawInput, *, padded: bool = True) -> Any:
    """Unless it is `padded` to its longest row, a list column is a ragged tensor."""
    declared = raw.declared
    if not (declared.is_list or declared.vector_size):
        return _flat(array, raw.dtype)
    ragged = tf.RaggedTensor.from_row_lengths(_flat(array.flatten(), raw.dtype), _lengths(array))
    if declared.is_list and not padded:
        return ragged
    padding = tf.constant(missing_value(raw.dtype), raw.dtype)
    return ragged.to_tensor(padding, shape=[None, declared.vector_size])


def raw_tensors(
    table: pa.Table, inputs: Sequence[RawInput], *, padded: bool = True
) -> dict[str, Any]:
    """One tensor per input, by key. Pad only what `small_batches` gives."""
    return {raw.key: raw_tensor(column(table, raw.column), raw, padded=padded) for raw in inputs}


def rows_at_once(schema: Schema, most: int) -> int:
    """How many rows a model may score together: fewer if each has many values or classes."""
    values = sum(math.prod(size or 1 for size in each.shape) for each in schema.features)
    return max(1, min(most, _PADDED_VALUES // max(values, len(schema.label.classes))))


def spans(lengths: np.ndarray, most_rows: int) -> Iterator[slice]:
    """Runs of rows that stay small when each is padded to the longest among them."""
    start = 0
    while start < len(lengths):
        longest = np.maximum.accumulate(lengths[start : start + most_rows])
        count = max(1, int((longest * np.arange(1, len(longest) + 1) <= _PADDED_VALUES).sum()))
        yield slice(start, start + count)
        start += count


def small_batches(
    table: pa.Table, inputs: Sequence[RawInput], most_rows: int
) -> Iterator[pa.Table]:
    """The table in order. A row with a very long list has few others padded to its length."""
    lists = [_lengths(column(table, raw.column)) for raw in inputs if raw.declared.is_list]
    lengths = np.max(lists, axis=0) if lists else np.zeros(table.num_rows, np.int64)
    return (table[span] for span in spans(lengths, most_rows))
