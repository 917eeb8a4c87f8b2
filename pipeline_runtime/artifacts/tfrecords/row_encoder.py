"""Encodes `layout: rows`, where every column has a fixed shape.

Such columns give records that differ only in known bytes, which are filled a batch at a
time.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import google_crc32c
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords import framing
from pipeline_runtime.artifacts.tfrecords.row_layout import (
    BYTES,
    FLOATS,
    INTS,
    template_of,
    varint,
)

_BATCH_BYTES = 1 << 20  # stays in the CPU's cache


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


def encode_rows(
    columns: Mapping[str, pa.Array], rows: int, widths: Mapping[str, int]
) -> Iterator[Any]:
    """Buffers of framed records, each good until the next is asked for."""
    encoded = {key: _planes(array, widths.get(key, 1)) for key, array in columns.items()}
    layout = tuple((key, kind, len(planes)) for key, (kind, planes) in encoded.items())
    template, places = template_of(layout)
    planes = np.empty((len(places), rows), np.uint8)
    np.concatenate([each for _, each in encoded.values()], out=planes)
    blank = framing.header(len(template)) + template + bytes(framing.FOOTER_BYTES)
    step = min(rows, max(64, _BATCH_BYTES // len(blank)))
    batch = np.tile(np.frombuffer(blank, np.uint8), (step, 1))
    for first in range(0, rows, step):
        varying = planes[:, first : first + step]
        records = batch[: varying.shape[1]]
        records[:, places + framing.HEADER_BYTES] = varying.T
        payloads = records[:, framing.HEADER_BYTES : -framing.FOOTER_BYTES]
        each = payloads.view(f"V{len(template)}")[:, 0].tolist()
        crc = np.fromiter(map(google_crc32c.value, each), np.uint32)
        records[:, -framing.FOOTER_BYTES :] = framing.masked(crc)[:, None].view(np.uint8)
        yield records.reshape(-1)
