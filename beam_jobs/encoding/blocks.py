"""Writes `layout: blocks`. The format is described in `pipeline_runtime.core.block_format`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.core.block_format import ROWS_KEY

# Large enough to spread the cost of a record thin, and small enough to decode in the CPU's cache.
_MAX_ROWS = 4096
_TARGET_BYTES = 2 << 20
_BYTES_LIST, _INT64_LIST = 1, 3  # field numbers in tf.train.Feature

Parts = list[bytes | memoryview]


@dataclass(frozen=True)
class _Column:
    data: memoryview
    width: int = 0  # bytes per row, where every row has the same
    starts: NDArray[np.int64] | None = None  # otherwise each row's first byte, then the end

    def values(self, start: int, stop: int) -> Parts:
        if self.starts is None:
            return _field(1, [self.data[start * self.width : stop * self.width]])
        starts = self.starts[start : stop + 1]
        sizes = np.diff(starts).astype("<i8").tobytes()
        return _field(1, [self.data[starts[0] : starts[-1]]]) + _field(1, [sizes])


def _raw(values: pa.Array) -> memoryview:
    dtype = {pa.float32(): "<f4", pa.int64(): "<i8"}[values.type]
    return np.ascontiguousarray(values.to_numpy(), dtype).view(np.uint8).data


def _column(array: pa.Array) -> _Column:
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    kind = array.type
    if pa.types.is_fixed_size_list(kind):
        return _Column(_raw(array.flatten()), kind.list_size * kind.value_type.byte_width)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        offsets = array.offsets.to_numpy().astype(np.int64)
        starts = (offsets - offsets[0]) * kind.value_type.byte_width
        return _Column(_raw(array.flatten()), starts=starts)
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return _Column(_raw(array), kind.byte_width)
    array = array.cast(pa.large_binary())
    _, offsets, data = array.buffers()
    starts = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
    return _Column(memoryview(data or b"")[starts[0] : starts[-1]], starts=starts - starts[0])


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def _field(number: int, parts: Parts) -> Parts:
    """A length-delimited protobuf field, left in parts so that the data is copied only once."""
    return [bytes([number << 3 | 2]) + _varint(sum(map(len, parts))), *parts]


def _feature(key: str, kind: int, values: Parts) -> Parts:
    return _field(1, _field(1, [key.encode()]) + _field(2, _field(kind, values)))


def encode_blocks(columns: Mapping[str, pa.Array], rows: int) -> list[bytes]:
    """Serialized Examples that hold `rows` rows of columns without nulls, in the order given."""
    if not rows:
        return []
    raw = {key: _column(columns[key]) for key in sorted(columns)}
    size = sum(len(column.data) for column in raw.values())
    blocks = min(rows, max(-(-rows // _MAX_ROWS), -(-size // _TARGET_BYTES)))
    records = []
    for block in range(blocks):
        start, stop = rows * block // blocks, rows * (block + 1) // blocks
        parts = _feature(ROWS_KEY, _INT64_LIST, _field(1, [_varint(stop - start)]))
        for key, column in raw.items():
            parts += _feature(key, _BYTES_LIST, column.values(start, stop))
        records.append(b"".join(_field(1, parts)))
    return records
