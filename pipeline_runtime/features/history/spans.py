"""Entries of history states in order, so that a key's span of days is one run of them."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.features.keys import NO_DAY, Ints
from pipeline_runtime.objectives.labels import Mask

DAY = "day"
_DAY_BITS = 21  # enough for every day from NO_DAY on


def entry_code(key: Ints, days: Ints) -> Ints:
    """Orders entries by their key's number, and then by day."""
    return (key << _DAY_BITS) + (np.maximum(days, NO_DAY).astype(np.int64) - NO_DAY)


def day_of_code(codes: Ints) -> Ints:
    return (codes & (1 << _DAY_BITS) - 1) + NO_DAY


def key_of_code(codes: Ints) -> Ints:
    return codes >> _DAY_BITS


def expand(start: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every place from each `start` up to its `stop`, and the number of the run that each is of."""
    lengths = stop - start
    runs = np.repeat(np.arange(len(start)), lengths)
    return np.arange(len(runs)) + (stop - np.cumsum(lengths))[runs], runs


def sort_entries(hashes: NDArray[np.uint64], days: Ints, places: Ints) -> tuple[Ints, Ints]:
    """Those places by key and day, with their codes. Equal ones keep their order."""
    order = places[np.argsort(hashes[places], kind="stable")]
    hashes, is_new = hashes[order], np.zeros(len(order), np.int64)
    is_new[1:] = hashes[1:] != hashes[:-1]
    codes = entry_code(np.cumsum(is_new), days[order])
    if (codes[1:] < codes[:-1]).any():  # days mostly come in order
        again = np.argsort(codes, kind="stable")
        order, codes = order[again], codes[again]
    return order, codes


class Entries:
    """Those of the sorted entries in which one history has events. Its columns are NAME/PART."""

    def __init__(self, table: pa.Table, name: str, order: Ints, codes: Ints) -> None:
        self._table, self._name, self.order, self.codes = table, name, order, codes
        # A cache that held `self` would keep each range in memory until Python's collector ran.
        self._values: dict[str, NDArray[Any]] = {}
        if not len(order):  # there may be no state, and so no column
            return
        if not (has_events := self.values("count")[:-1] > 0).all():
            self.order, self.codes, self._values = order[has_events], codes[has_events], {}

    def column(self, part: str) -> pa.Array:
        return column(self._table, f"{self._name}/{part}")

    def values(self, part: str) -> NDArray[Any]:
        """With one more at the end, at which a span may stop."""
        if part not in self._values:
            values = self.column(part).to_numpy()[self.order] if len(self.order) else np.zeros(0)
            self._values[part] = np.append(values, np.zeros(1, values.dtype))
        return self._values[part]

    def items(self, part: str) -> tuple[pa.Array, Ints]:
        """The values of a column of lists, end to end, and where each entry's begin."""
        lists = self.column(part).take(self.order)
        return lists.flatten(), lists.offsets.to_numpy().astype(np.int64)

    @functools.cached_property
    def days(self) -> Ints:
        return np.append(day_of_code(self.codes), 0)


class Spans:
    """For each query, the entries whose codes are from `first` up to `end`."""

    def __init__(self, entries: Entries, first: Ints, end: Ints) -> None:
        self.entries, self.first, self.end = entries, first, end
        self.start, self.stop = (np.searchsorted(entries.codes, each) for each in (first, end))
        self.has_rows: Mask = self.stop > self.start
        self._bounds = np.column_stack([self.start, self.stop])[self.has_rows].ravel()

    def reduce(self, function: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        found = np.zeros(len(self.start), values.dtype)
        found[self.has_rows] = function.reduceat(values, self._bounds)[::2]
        return found

    def total(self, counts: NDArray[Any]) -> Ints:
        """Of whole numbers, for which a difference of running totals is exact."""
        running = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        return running[self.stop] - running[self.start]

    @functools.cached_property
    def count(self) -> Ints:
        return self.total(self.entries.values("count"))

    @functools.cached_property
    def sum(self) -> NDArray[np.float64]:
        return self.reduce(np.add, self.entries.values("sum"))
