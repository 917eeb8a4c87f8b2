"""The file that holds the exact count of each training token in one file of rows,
for several columns.

It starts with the offset of each column's part, so that a reader fetches only the one it wants.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pipeline_runtime.store import files

SCHEMA = pa.schema([("token", pa.string()), ("count", pa.int64())])
_OFFSET = np.dtype("<i8")


def encode(columns: Sequence[pa.RecordBatch]) -> bytes:
    parts = [each.serialize() for each in columns]
    ends = np.cumsum([_OFFSET.itemsize * (len(parts) + 1), *map(len, parts)], dtype=_OFFSET)
    return b"".join([ends.tobytes(), *parts])


def read(path: str, index: int) -> pa.Table:
    """The counts of the file's column number `index`."""
    at = index * _OFFSET.itemsize
    start, end = np.frombuffer(files.read_range(path, at, at + 2 * _OFFSET.itemsize), _OFFSET)
    data = pa.py_buffer(files.read_range(path, int(start), int(end)))
    return pa.Table.from_batches([pa.ipc.read_record_batch(data, SCHEMA)])
