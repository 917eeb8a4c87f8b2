"""Moves a weight's values to where they belong in a new model: by token, class and feature."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo
from training.models.axes import CLASSES, Axis, Segment

# Positions in the new weight, and the positions in the old one that they take their values from.
Moves = tuple[NDArray[np.int64], NDArray[np.int64]]
NO_MOVES: Moves = (np.zeros(0, np.int64), np.zeros(0, np.int64))


def in_place(size: int) -> Moves:
    return np.arange(size), np.arange(size)


def by_name(new: Sequence[bytes | str], old: Sequence[bytes | str]) -> Moves:
    found = pc.index_in(pa.array(new, pa.large_binary()), pa.array(old, pa.large_binary()))
    sources = pc.fill_null(found, -1).to_numpy().astype(np.int64)
    return np.flatnonzero(sources >= 0), sources[sources >= 0]


def by_token(new: FeatureInfo, old: FeatureInfo, tokens: Moves) -> Moves:
    """From moves among tokens to moves among ids, which start with missing and unseen."""
    kept = np.arange(1 + (new.oov_buckets if new.oov_buckets == old.oov_buckets else 0))
    return (
        np.concatenate([kept, tokens[0] + 1 + new.oov_buckets]),
        np.concatenate([kept, tokens[1] + 1 + old.oov_buckets]),
    )


def stays(moves: Moves, size: int) -> bool:
    return len(moves[0]) == size and bool((moves[0] == moves[1]).all())


@dataclass(frozen=True)
class Remapping:
    ids: Mapping[str, Moves]  # by feature
    classes: Moves
    changed: Set[str]  # number features whose old bins no longer suit them

    def _within(self, new: Segment, old: Segment) -> Moves:
        if new.feature:
            to, source = self.ids.get(new.feature, NO_MOVES)
            fits = (to < new.size) & (source < old.size)
            return to[fits], source[fits]
        if new.name == CLASSES:
            return self.classes
        is_same = new.size == old.size and new.name not in self.changed
        return in_place(new.size) if is_same else NO_MOVES

    def _along(self, new: Axis, old: Axis) -> Moves:
        starts = np.cumsum([0, *(segment.size for segment in old)])
        earlier = {each.name: (each, start) for each, start in zip(old, starts, strict=False)}
        found, place = [NO_MOVES], 0
        for segment in new:
            if segment.name in earlier:
                before, start = earlier[segment.name]
                to, source = self._within(segment, before)
                found.append((to + place, source + start))
            place += segment.size
        return np.concatenate([to for to, _ in found]), np.concatenate([of for _, of in found])

    def apply(
        self, fresh: NDArray, axes: Sequence[Axis], old: NDArray, old_axes: Sequence[Axis]
    ) -> int:
        """Write into `fresh` all of `old` that still has a place. Returns how many values."""
        if len(axes) != len(old_axes):
            return 0
        moves = [self._along(*pair) for pair in zip(axes, old_axes, strict=True)]
        carried = old[np.ix_(*(source for _, source in moves))]
        fresh[np.ix_(*(to for to, _ in moves))] = carried
        return int(carried.size)
