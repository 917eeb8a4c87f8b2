"""Encodes `layout: blocks`. `block_layout.py` describes that layout."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.block_layout import (
    FIXED_KEY,
    WORD,
    Field,
    groups,
    record_fields,
)
from pipeline_runtime.artifacts.tfrecords.row_layout import opening
from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.errors import HeadraceError

# Large enough to spread the cost of a record thin, and small enough to decode in the CPU's cache.
_TARGET_BYTES = 1 << 20

Bytes = NDArray[np.uint8]
Parts = list[bytes | memoryview]


def _values(array: pa.Array, field: Field) -> NDArray[np.generic]:
    """Every row's values, end to end, as they are stored."""
    values = (array.flatten() if field.shape else array).to_numpy()
    stored = values.astype(np.dtype(field.stored).newbyteorder("<"), copy=False)
    if stored.dtype != values.dtype and not np.array_equal(stored, values):
        raise HeadraceError(f"The feature {field.name!r} has values outside its schema's range.")
    return stored


def _fixed(columns: Mapping[str, pa.Array], rows: int, fields: list[Field]) -> Bytes:
    layout = groups(fields)
    lines = np.zeros((rows, sum(group.words for group in layout) * WORD), np.uint8)
    start = 0
    for group in layout:
        place = start
        for field in group.fields:
            values = _values(columns[field.name], field).reshape(rows, field.width)
            end = place + field.width * values.itemsize
            lines[:, place:end].view(values.dtype)[:] = values
            place = end
        start += group.words * WORD
    return lines


def _uneven(array: pa.Array, field: Field) -> tuple[Bytes, NDArray[np.int64]]:
    """A column's bytes; and where each row starts in them, then their end."""
    if field.dtype != "string":
        values, offsets = _values(array, field), array.offsets.to_numpy().astype(np.int64)
        return values.view(np.uint8), (offsets - offsets[0]) * values.itemsize
    array = array.cast(pa.large_binary())
    _, bounds, data = array.buffers()
    starts = np.frombuffer(bounds, np.int64, len(array) + 1, array.offset * 8)
    return np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]], starts - starts[0]


def _field(number: int, parts: Parts) -> Parts:
    """A length-delimited protobuf field, left in parts so that the data is copied only once."""
    return [opening(number, sum(map(len, parts))), *parts]


def _feature(key: str, *values: bytes | memoryview) -> Parts:
    """An entry of `Features.feature`, whose value is a bytes list."""
    listed = [part for value in values for part in _field(1, [value])]
    return _field(1, _field(1, [key.encode()]) + _field(2, _field(1, listed)))


def encode_blocks(columns: Mapping[str, pa.Array], rows: int, schema: Schema) -> list[bytes]:
    """Serialized Examples that hold `rows` rows of columns without nulls, in the order given."""
    if not rows:
        return []
    fields = record_fields(schema)
    lines = _fixed(columns, rows, fields)
    uneven = {f.name: _uneven(columns[f.name], f) for f in fields if not f.is_fixed}
    size = lines.size + sum(data.size for data, _ in uneven.values())
    blocks, records = min(rows, -(-size // _TARGET_BYTES)), []
    for block in range(blocks):
        start, stop = rows * block // blocks, rows * (block + 1) // blocks
        parts = _feature(FIXED_KEY, lines[start:stop].reshape(-1).data)
        for key, (data, starts) in uneven.items():
            sizes = np.diff(starts[start : stop + 1]).astype("<i8").tobytes()
            parts += _feature(key, data[starts[start] : starts[stop]].data, sizes)
        records.append(b"".join(_field(1, parts)))
    return records
