"""Moments and a quantile sketch of numbers."""

import base64
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Each time a sketch is cut down to this many points, a rank moves by at most 1/1024 of the rows.
# That happens twice: in a block, and in a partition.
SKETCH_POINTS = 1024
_GRID = np.linspace(0, 1, 65)


@dataclass(frozen=True)
class Moments:
    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # the sum of squared distances from the mean

    @classmethod
    def of(cls, values: NDArray[np.float64], weights: NDArray[np.int64]) -> "Moments":
        if not len(values):
            return cls()
        count = int(weights.sum())
        # Taken from the first value, so that large, close values lose nothing in the sum.
        mean = values[0] + float(((values - values[0]) * weights).sum()) / count
        return cls(count, float(mean), float((np.square(values - mean) * weights).sum()))

    @classmethod
    def merge(cls, parts: Sequence["Moments"]) -> "Moments":
        parts = [part for part in parts if part.count]
        between = cls.of(
            np.array([part.mean for part in parts]), np.array([part.count for part in parts])
        )
        return cls(between.count, between.mean, between.squares + sum(p.squares for p in parts))

    @property
    def deviation(self) -> float:
        """Of the population."""
        return float(np.sqrt(self.squares / self.count)) if self.count else 0.0


@dataclass(frozen=True)
class Sketch:
    """Sorted values of the data, each standing for the `weights` rows up to and including it.

    It is exact while there are no more than SKETCH_POINTS distinct values.
    """

    values: NDArray[np.float64]
    weights: NDArray[np.int64]

    @classmethod
    def merge(cls, parts: Sequence["Sketch"]) -> "Sketch":
        values, at = np.unique(np.concatenate([p.values for p in parts]), return_inverse=True)
        weights = np.bincount(at, np.concatenate([p.weights for p in parts]), len(values))
        return cls(values, weights.astype(np.int64))

    # A day is compared with many others, so these are kept.
    @functools.cached_property
    def grid(self) -> NDArray[np.float64]:
        return self.quantiles(_GRID)

    @functools.cached_property
    def top_share(self) -> float:
        return float(self.weights.max() / self.weights.sum())

    @functools.cached_property
    def magnitude(self) -> tuple[float, float] | None:
        """The mean logarithm of the sizes that are not zero, and its standard error.

        A change of unit moves it by the factor's logarithm, whatever the signs and tails.
        """
        kept = self.values != 0
        if not kept.any():
            return None
        logs, weights = np.log(np.abs(self.values[kept])), self.weights[kept]
        mean = float(np.average(logs, weights=weights))
        # A handful of values says little of their own spread.
        variance = float(np.average(np.square(logs - mean), weights=weights)) + 4 / weights.sum()
        return mean, math.sqrt(variance / weights.sum())

    @functools.cached_property
    def _shares(self) -> NDArray[np.float64]:
        return np.concatenate([[0], np.cumsum(self.weights)]) / self.weights.sum()

    def shares_up_to(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        return self._shares[self.values.searchsorted(points, "right")]

    def reduced(self) -> "Sketch":
        if len(self.values) <= SKETCH_POINTS:
            return self
        ranks = np.cumsum(self.weights)
        kept = np.searchsorted(ranks, np.linspace(0, ranks[-1], SKETCH_POINTS + 1))
        # The value before a common one is kept too, so that the common one's weight stays its own.
        common = kept[self.weights[kept] * SKETCH_POINTS > ranks[-1]]
        kept = np.unique(np.concatenate([kept, np.maximum(common - 1, 0)]))
        return Sketch(self.values[kept], np.diff(ranks[kept], prepend=0))

    def quantiles(self, shares: Sequence[float] | NDArray[np.float64]) -> NDArray[np.float64]:
        """For each share, the least value with at least that share of rows at or below it."""
        if not len(self.values):
            return np.zeros(0)
        ranks = np.cumsum(self.weights)
        at = np.searchsorted(ranks, np.asarray(shares) * ranks[-1])
        return np.asarray(self.values[np.minimum(at, len(ranks) - 1)])


def signed_log(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.sign(values) * np.log1p(np.abs(values)))


@dataclass(frozen=True)
class Numbers:
    """The values of a column that are not missing. Timestamps are in microseconds."""

    moments: Moments
    log_moments: Moments
    sketch: Sketch
    zeros: int

    @classmethod
    def of(cls, present: NDArray[Any]) -> "Numbers":
        distinct, weights = np.unique(present, return_counts=True)
        values = distinct.astype(np.float64) + 0.0
        return cls(
            Moments.of(values, weights),
            Moments.of(signed_log(values), weights),
            Sketch(values, weights).reduced(),
            int(weights[values == 0].sum()),
        )

    @classmethod
    def merge(cls, parts: Sequence["Numbers"]) -> "Numbers":
        return cls(
            Moments.merge([part.moments for part in parts]),
            Moments.merge([part.log_moments for part in parts]),
            Sketch.merge([part.sketch for part in parts]),
            sum(part.zeros for part in parts),
        )

    @property
    def low(self) -> float | None:
        return float(self.sketch.values[0]) if self.moments.count else None

    @property
    def high(self) -> float | None:
        return float(self.sketch.values[-1]) if self.moments.count else None

    def to_json(self) -> dict[str, Any]:
        sketch = self.sketch.reduced()
        return {
            "moments": list(vars(self.moments).values()),
            "log_moments": list(vars(self.log_moments).values()),
            "values": base64.b64encode(sketch.values.astype("<f8").tobytes()).decode(),
            "weights": base64.b64encode(sketch.weights.astype("<i8").tobytes()).decode(),
            "zeros": self.zeros,
        }

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "Numbers":
        values = np.frombuffer(base64.b64decode(body["values"]), "<f8")
        weights = np.frombuffer(base64.b64decode(body["weights"]), "<i8")
        moments, log_moments = Moments(*body["moments"]), Moments(*body["log_moments"])
        return cls(moments, log_moments, Sketch(values, weights), body["zeros"])
