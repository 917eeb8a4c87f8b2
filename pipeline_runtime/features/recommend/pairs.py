"""Which entity had which item on which days, from the states of a history with `distinct`."""

import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse
from numpy.typing import NDArray

from pipeline_runtime.artifacts.hash_files import HASH
from pipeline_runtime.artifacts.row_hashes import Hashes
from pipeline_runtime.features.history.spans import DAY, expand
from pipeline_runtime.features.keys import Ints
from pipeline_runtime.objectives.recommend import best

Floats = NDArray[np.float32]


def places_in(known: NDArray, wanted: NDArray) -> tuple[Ints, NDArray[np.bool_]]:
    """Each wanted value's place among sorted ones, and whether it is there."""
    if not len(known):
        return np.zeros(len(wanted), np.int64), np.zeros(len(wanted), bool)
    places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    return places, known[places] == wanted


@dataclass(frozen=True)
class Pairs:
    """A pair's code is its entity's number times the number of items, plus its item's."""

    shape: tuple[int, int]  # entities and items
    codes: Ints  # rising
    starts: Ints  # of each pair in `ages`
    ages: Ints  # in days, with each pair's youngest first

    @classmethod
    def of(
        cls, states: pa.Table, name: str, entities: Hashes, items: Hashes, end: int, days: int
    ) -> "Pairs":
        """Of these entities and items, in the days before the day `end`."""
        ages = end - states[DAY].to_numpy().astype(np.int64)
        entity, is_wanted = places_in(entities, states[HASH].to_numpy())
        kept = np.flatnonzero(is_wanted & (ages >= 1) & (ages <= days))
        lists = states[f"{name}/distinct"].take(kept).combine_chunks()
        offsets = lists.offsets.to_numpy()
        entries = kept[expand(offsets[:-1], offsets[1:])[1]]
        item, is_known = places_in(items, lists.flatten().to_numpy())
        dated = np.unique(
            ((entity[entries] * len(items) + item) * (days + 1) + ages[entries])[is_known]
        )
        codes, ages = np.divmod(dated, days + 1)
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        return cls((len(entities), len(items)), codes[starts], starts, ages)

    @functools.cached_property
    def entities(self) -> Ints:
        return self.codes // max(self.shape[1], 1)

    @functools.cached_property
    def items(self) -> Ints:
        return self.codes % max(self.shape[1], 1)

    @property
    def days(self) -> Ints:
        return np.diff(self.starts, append=len(self.ages))

    @property
    def active_days(self) -> Ints:
        """Of each entity, with any item."""
        span = self.ages.max(initial=0) + 1
        dated = np.unique(self.entities.repeat(self.days) * span + self.ages)
        return np.bincount(dated // span, minlength=self.shape[0])

    def decayed(self, half_life: float) -> Floats:
        return np.add.reduceat(0.5 ** (self.ages / half_life), self.starts).astype(np.float32)

    def matrix(self, values: Floats, most: int) -> scipy.sparse.csr_array:
        """Entities by items, with each entity's highest values."""
        kept = best(self.entities, values, most)[0]
        return scipy.sparse.csr_array(
            (values[kept], (self.entities[kept], self.items[kept])), self.shape
        )
