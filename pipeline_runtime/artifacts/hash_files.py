"""Files of rows that are sorted by a `hash` column, so that one read gives any range of hashes.

A file is a row of Arrow IPC streams, and its index stands in the manifest.
"""

import bisect
import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.history_state import HashFile
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.store import files
from pipeline_runtime.store.store import OutputFolder, StoredFile

HASH = "hash"
_HASHES = 2**64
_FEWEST_ROWS = 1024  # of a part. Each repeats the schema
_MOST_PARTS = 1024  # each takes 30 bytes of the manifest


class HashRange(NamedTuple):
    first: int = 0
    last: int = _HASHES - 1

    @classmethod
    def split(cls, count: int) -> list["HashRange"]:
        """All hashes, in equal ranges."""
        return [cls(_HASHES * n // count, _HASHES * (n + 1) // count - 1) for n in range(count)]

    def places(self, hashes: np.ndarray) -> slice:
        """Of those among sorted hashes that lie in it."""
        start = np.searchsorted(hashes, np.uint64(self.first))
        return slice(int(start), int(np.searchsorted(hashes, np.uint64(self.last), "right")))

    def rows(self, table: pa.Table) -> pa.Table:
        return table[self.places(table[HASH].to_numpy())]


def write_by_hash(folder: OutputFolder, name: str, table: pa.Table) -> tuple[StoredFile, HashFile]:
    table, hashes = table.combine_chunks(), table[HASH].to_numpy()
    size = max(_FEWEST_ROWS, math.ceil(len(table) / _MOST_PARTS))
    ends = []
    with folder.open(name) as file:
        for start in range(0, len(table), size):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table.slice(start, size))
            file.write(sink.getvalue())
            ends.append(file.stored.size)
    bounds = (*hashes[::size].tolist(), *hashes[-1:].tolist())
    return file.stored, HashFile(name=name, rows=len(table), bounds=bounds, ends=tuple(ends))


def read_by_hash(path: str, index: HashFile, wanted: HashRange) -> list[pa.Table]:
    """The rows in that range, as one table. An empty list if there are none."""
    start = max(bisect.bisect_left(index.bounds, wanted.first) - 1, 0)
    stop = min(bisect.bisect_right(index.bounds, wanted.last), len(index.ends))
    if start >= stop:
        return []
    offsets = (0, *index.ends)
    try:
        data = pa.BufferReader(files.read_range(path, offsets[start], offsets[stop]))
        parts = [pa.ipc.open_stream(data).read_all() for _ in range(start, stop)]
    except (pa.ArrowInvalid, OSError) as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
            raise
        raise HeadraceError(
            f"{path} is missing or damaged. Start the run again, which makes it anew."
        ) from None
    found = wanted.rows(pa.concat_tables(parts))
    return [found] if found.num_rows else []
