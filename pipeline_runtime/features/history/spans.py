"""The entries of history states, sorted so that a key's span of days is one run of them."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.features.keys import NO_DAY, Ints
from pipeline_runtime.objectives.labels import Mask

_DAY_BITS = 21  # enough for every day from NO_DAY on


class Entries:
    """The states' entries for one range of hashes, sorted by key, day and time."""

    def __init__(self, table: pa.Table, kept: Mask | None) -> None:
        self._table = table
        hashes, days = (column(table, name).to_numpy() for name in ("hash", "day"))
        order = np.arange(len(hashes)) if kept is None else np.flatnonzero(kept)
        order = order[np.argsort(hashes[order], kind="stable")]
        hashes = hashes[order]
        is_first = np.ones(len(order), bool)
        is_first[1:] = hashes[1:] != hashes[:-1]
        codes = entry_code(np.cumsum(is_first) - 1, days[order])
        if (codes[1:] <= codes[:-1]).any():  # a day has several files, or a file several days
            times = (
                [column(table, "time").to_numpy()[order]] if "time" in table.schema.names else []
            )
            again = np.lexsort([*times, codes])
            order, codes = order[again], codes[again]
        self.order, self.codes = order, codes
        self.keys, self.firsts = hashes[is_first], order[is_first]
        # A cache that held `self` would keep each range in memory until Python's collector ran.
        self._values: dict[str, NDArray[Any]] = {}

    def values(self, name: str) -> NDArray[Any]:
        """With one more at the end, at which a span may stop."""
        if name not in self._values:
            values = column(self._table, name).to_numpy()[self.order]
            self._values[name] = np.append(values, np.zeros(1, values.dtype))
        return self._values[name]

    def take(self, name: str, places: Ints, where: Mask | None = None) -> pa.Array:
        return column(self._table, name).take(
            pa.array(places, mask=None if where is None else ~where)
        )


def entry_code(key: Ints, days: Ints) -> Ints:
    return (key << _DAY_BITS) + (np.maximum(days, NO_DAY).astype(np.int64) - NO_DAY)


class Spans:
    """For each query, the entries from `start` up to `stop`."""

    def __init__(self, entries: Entries, start: Ints, stop: Ints) -> None:
        self.entries, self.start, self.stop, self.has_rows = entries, start, stop, stop > start
        self._bounds = np.column_stack([start, stop])[self.has_rows].ravel()

    def reduce(self, function: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        found = np.zeros(len(self.start), values.dtype)
        found[self.has_rows] = function.reduceat(values, self._bounds)[::2]
        return found

    @functools.cached_property
    def count(self) -> Ints:
        if not self.has_rows.any():  # there may be no state, and so no column
            return np.zeros(len(self.start), np.int64)
        running = np.concatenate([[0], np.cumsum(self.entries.values("count"))])
        return running[self.stop] - running[self.start]

    @functools.cached_property
    def sum(self) -> NDArray[np.float64]:
        if not self.has_rows.any():
            return np.zeros(len(self.start))
        return self.reduce(np.add, self.entries.values("sum"))
