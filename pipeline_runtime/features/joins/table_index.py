"""A table's rows, sorted for joins by key and by time."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.row_files import FILE, LINE
from pipeline_runtime.artifacts.row_hashes import Hashes
from pipeline_runtime.errors import DataError
from pipeline_runtime.features.keys import Ints, hash_keys, times_of
from pipeline_runtime.objectives.labels import Mask
from pipeline_runtime.spec.tables import Join

COMPLETE = "__complete__"  # when a row could first be written: see `table_times`


class TableIndex:
    """A search goes by COMPLETE. It gives a place in `rows` for each query, and if it matched."""

    def __init__(self, name: str, join: Join, table: pa.Table, values: Sequence[str]) -> None:
        hashes, usable = hash_keys(table, join.key)
        times = complete = np.zeros(table.num_rows, np.int64)
        if join.time:
            times, has_time = times_of(table, join.time)
            complete = times if join.has_own_rows else times_of(table, COMPLETE)[0]
            usable &= has_time
        order = np.flatnonzero(usable)
        order = order[np.lexsort((complete[order], hashes[order]))]
        self.rows, self.times = table.take(order), times[order]
        self.keys, key_of_row = np.unique(hashes[order], return_inverse=True)
        self._moments, moment = np.unique(complete[order], return_inverse=True)
        self._stride = len(self._moments) + 1
        self._codes = key_of_row * self._stride + moment
        self._require_one_row(name, join, values)

    def _require_one_row(self, name: str, join: Join, values: Sequence[str]) -> None:
        twins = np.flatnonzero(self._codes[1:] == self._codes[:-1])
        first, second = (hash_keys(self.rows.take(at), values)[0] for at in (twins, twins + 1))
        for at in twins[first != second][:1]:
            one, other = self.rows.slice(at, 2).to_pylist()
            key = ", ".join(f"{each} {one[each]}" for each in filter(None, (*join.key, join.time)))
            column = next((each for each in values if one[each] != other[each]), values[0])
            fix = "Remove one" if join.time else "Remove one, or give the table a `time`"
            raise DataError(
                f"The table {name} has two rows for {key}, and they differ in {column}: "
                f"{one[FILE]}, line {one[LINE]}, and {other[FILE]}, line {other[LINE]}. "
                f"{fix}, or add a column to its `key`."
            )

    def _search(self, hashes: Hashes, times: Ints | int, step: int) -> tuple[Ints, Mask]:
        if not len(self.keys):
            return np.zeros(len(hashes), np.int64), np.zeros(len(hashes), bool)
        key = np.searchsorted(self.keys, hashes).clip(max=len(self.keys) - 1)
        moment = np.searchsorted(self._moments, times, "right")
        wanted = np.searchsorted(self._codes, key * self._stride + moment) + step
        at = wanted.clip(0, len(self._codes) - 1)
        is_ours = (self.keys[key] == hashes) & (self._codes[at] // self._stride == key)
        return at, is_ours & (at == wanted)

    def newest(self, hashes: Hashes, until: Ints | int) -> tuple[Ints, Mask]:
        """Each key's last row at or before a time."""
        return self._search(hashes, until, -1)

    def next_after(self, hashes: Hashes, times: Ints) -> tuple[Ints, Mask]:
        return self._search(hashes, times, 0)

    def times_at(self, places: Ints) -> Ints:
        return self.times[places] if len(self.times) else np.zeros(len(places), np.int64)
