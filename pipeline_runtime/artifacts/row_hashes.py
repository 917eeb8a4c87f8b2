"""The hash behind `fraction` splits. It is fixed for good: a change would move rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.row_files import codes

Hashes = NDArray[np.uint64]

_STEP = np.uint64(0x9E3779B97F4A7C15)
_MISSING = np.uint64(0xD1B54A32D192ED03)
_BYTES_AT_ONCE = 1 << 20


def _mix(x: Hashes) -> Hashes:
    """SplitMix64's finalizer, in place."""
    spare = x >> np.uint64(30)
    x ^= spare
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= np.right_shift(x, np.uint64(27), out=spare)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= np.right_shift(x, np.uint64(31), out=spare)
    return x


def _hash_runs(items: NDArray[np.unsignedinteger], offsets: NDArray[np.int64]) -> Hashes:
    """One hash for each run of items: a polynomial in `_STEP`, mixed with the run's length."""
    lengths = np.diff(offsets)
    powers = np.cumprod(np.full(max(int(lengths.max(initial=0)), 1), _STEP))
    if len(lengths) and lengths.min() == len(powers):  # all of one length, as codes often are
        sums = np.einsum(
            "ij,j->i", items[offsets[0] : offsets[-1]].reshape(len(lengths), -1), powers
        )
        return _mix(_mix(sums) + np.uint64(len(powers)))
    sums = np.zeros(len(lengths), np.uint64)
    # A part at a time, since each item takes eight bytes here.
    cuts = np.searchsorted(offsets, np.arange(offsets[0], offsets[-1], _BYTES_AT_ONCE))
    for first, last in zip(cuts, [*cuts[1:], len(lengths)], strict=False):
        bounds = offsets[first : last + 1] - offsets[first]
        places = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths[first:last])
        terms = items[offsets[first] : offsets[last]].astype(np.uint64) * powers[places]
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms, dtype=np.uint64)])
        sums[first:last] = np.diff(running[bounds])
    return _mix(_mix(sums) + lengths.astype(np.uint64))


def hash_values(array: pa.Array) -> Hashes:
    """A hash of each value. It depends on the value alone, not on how the array is encoded."""
    kind = array.type
    if not len(array):
        return np.zeros(0, np.uint64)
    if pa.types.is_dictionary(kind):
        known = np.append(hash_values(array.dictionary), _MISSING)
        return known.take(codes(array))
    if pa.types.is_string(kind) or pa.types.is_binary(kind):
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets, np.int32)[array.offset : array.offset + len(array) + 1]
        hashes = _hash_runs(np.frombuffer(data or b"", np.uint8), bounds.astype(np.int64))
    elif pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        lengths = pc.fill_null(pc.list_value_length(array), 0).to_numpy()
        ends = np.cumsum(lengths, dtype=np.int64)
        hashes = _hash_runs(hash_values(array.flatten()), np.concatenate([[0], ends]))
    elif pa.types.is_floating(kind):
        numbers = np.add(array.to_numpy(zero_copy_only=False), 0.0, dtype=np.float64)  # -0.0 is 0.0
        hashes = _mix(numbers.view(np.uint64) + _STEP)
    else:
        hashes = _mix(pc.fill_null(array.cast(pa.int64()), 0).to_numpy().view(np.uint64) + _STEP)
    if array.null_count:
        hashes[np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False))] = _MISSING
    return hashes


def hash_rows(columns: Sequence[pa.Array]) -> Hashes:
    combined = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        combined *= _STEP
        combined += hash_values(column)
        _mix(combined)
    return combined


def _in_32_bits(array: pa.Array) -> pa.Array:
    """So that a row keeps its split, whether a file or the store gives its floats 32 bits or 64."""
    if array.type == pa.list_(pa.float64()):
        return array.cast(pa.list_(pa.float32()))
    return array.cast(pa.float32()) if array.type == pa.float64() else array


def unit_interval(columns: Sequence[pa.Array]) -> NDArray[np.float64]:
    """Where each row's key falls in [0, 1)."""
    return (hash_rows([_in_32_bits(each) for each in columns]) >> np.uint64(11)) / float(1 << 53)
