"""Rows as framed `tf.train.Example` records.

Columns of a fixed shape give records that differ only in known bytes, which are filled a batch at a
time. A CRC is linear in its input, so each record's is the XOR of one table entry per such byte.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import google_crc32c
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_jobs.encoding import framing
from pipeline_runtime.artifacts.tfrecords.row_layout import (
    BYTES,
    FLOATS,
    INTS,
    Layout,
    template_of,
    varint,
)

_BATCH_BYTES = 1 << 20  # stays in the CPU's cache
# Outside these bounds, tables cost more than a call to the CRC library per record.
_MOST_TABLES = 2048
_FEWEST_ROWS = 2048


@functools.lru_cache(maxsize=16)
def _crc_tables(layout: Layout) -> NDArray[np.uint32]:
    """What each value of each varying byte adds to the template's CRC."""
    template, places = template_of(layout)
    zero = google_crc32c.value(b"\0")
    last = np.array([google_crc32c.value(bytes([n])) ^ zero for n in range(256)], np.uint32)
    tables, current, at = np.empty((len(places), 256), np.uint32), last, len(template) - 1
    for index in reversed(range(len(places))):
        for _ in range(at - places[index]):
            current = last[current & 0xFF] ^ (current >> 8)
        tables[index], at = current, places[index]
    return tables


def _matrix(array: pa.Array) -> NDArray[Any]:
    if pa.types.is_fixed_size_binary(array.type):
        width = array.type.byte_width
        data = np.frombuffer(array.buffers()[1], np.uint8).reshape(-1, width)
        return data[array.offset : array.offset + len(array)]
    values = array.flatten() if pa.types.is_fixed_size_list(array.type) else array
    return np.asarray(values.to_numpy()).reshape(len(array), -1)


def _planes(array: pa.Array, least: int) -> tuple[int, NDArray[np.uint8]]:
    """A column's kind of list, and its payloads' bytes: [place in the payload, row]."""
    values = _matrix(array)
    if values.dtype != np.int64:
        return BYTES if values.dtype == np.uint8 else FLOATS, values.view(np.uint8).T
    unsigned = values.view(np.uint64).T
    width = max(least, len(varint(int(unsigned.max()))))
    planes = np.empty((len(unsigned), width, len(array)), np.uint8)
    for place in range(width):
        np.right_shift(unsigned, 7 * place, out=planes[:, place], casting="unsafe")
    planes[:, :-1] |= 0x80
    return INTS, planes.reshape(-1, len(array))


def _crcs(layout: Layout, planes: NDArray[np.uint8]) -> NDArray[np.uint32]:
    crcs = np.full(planes.shape[1], google_crc32c.value(template_of(layout)[0]), np.uint32)
    tables = _crc_tables(layout)
    for place in np.flatnonzero(planes.max(axis=1)):
        crcs ^= tables[place].take(planes[place], mode="wrap")  # which skips a check of bounds
    return crcs


def _fixed(columns: Mapping[str, pa.Array], rows: int, widths: Mapping[str, int]) -> Iterator[Any]:
    encoded = {key: _planes(array, widths.get(key, 1)) for key, array in columns.items()}
    layout = tuple((key, kind, len(planes)) for key, (kind, planes) in encoded.items())
    template, places = template_of(layout)
    planes = np.empty((len(places), rows), np.uint8)
    np.concatenate([each for _, each in encoded.values()], out=planes)
    blank = framing.header(len(template)) + template + bytes(framing.FOOTER_BYTES)
    step = min(rows, max(64, _BATCH_BYTES // len(blank)))
    batch = np.tile(np.frombuffer(blank, np.uint8), (step, 1))
    by_table = len(places) <= _MOST_TABLES and rows >= _FEWEST_ROWS
    crcs = _crcs(layout, planes) if by_table else None
    for first in range(0, rows, step):
        varying = planes[:, first : first + step]
        records = batch[: varying.shape[1]]
        records[:, places + framing.HEADER_BYTES] = varying.T
        if crcs is None:
            payloads = records[:, framing.HEADER_BYTES : -framing.FOOTER_BYTES]
            each = payloads.view(f"V{len(template)}")[:, 0].tolist()
            crc = np.fromiter(map(google_crc32c.value, each), np.uint32)
        else:
            crc = crcs[first : first + step]
        records[:, -framing.FOOTER_BYTES :] = framing.masked(crc)[:, None].view(np.uint8)
        yield records.reshape(-1)


def _as_lists(array: pa.Array) -> pa.Array:
    if pa.types.is_fixed_size_binary(array.type):
        array = array.cast(pa.binary())
    if pa.types.is_list(array.type) or pa.types.is_fixed_size_list(array.type):
        return array.cast(pa.large_list(array.type.value_type))
    if array.type == pa.binary():
        array = array.cast(pa.large_binary())
    return pa.LargeListArray.from_arrays(np.arange(len(array) + 1), array)


def _general(columns: Mapping[str, pa.Array]) -> Iterator[Any]:
    from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

    batch = pa.record_batch({key: _as_lists(array) for key, array in columns.items()})
    yield framing.frame(RecordBatchToExamplesEncoder().encode(batch))


def encode_examples(
    columns: Mapping[str, pa.Array], rows: int, widths: Mapping[str, int] | None = None
) -> Iterator[Any]:
    """Buffers of whole records, each good until the next is asked for.

    A column has no nulls, and holds float32, int64, bytes, or lists of those numbers. `widths`
    gives the bytes that a column's integers are padded to.
    """
    varies = any(pa.types.is_list(a.type) or a.type == pa.binary() for a in columns.values())
    return _general(columns) if varies else _fixed(columns, rows, widths or {})
