"""What a model said of some labelled rows, beside the truth."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LEAST = 1e-7  # about float32's spacing near 1, so no probability counts as less
_CALIBRATION_BINS = 10


def log_loss(probability: Floats) -> Floats:
    return -np.log(np.maximum(probability, LEAST))


def macro_scores(hits: Floats, decided: Floats, actual: Floats) -> dict[str, float | None]:
    """Means over the classes that occur or are predicted, from each class's counts."""
    hits, decided, actual = (each[decided + actual > 0] for each in (hits, decided, actual))
    wholes = {"precision": decided, "recall": actual, "macro_f1": (decided + actual) / 2}
    return {
        name: float(np.mean(hits / np.where(whole > 0, whole, 1))) if len(hits) else None
        for name, whole in wholes.items()
    }


@dataclass(frozen=True)
class Outcomes:
    predicted: Floats  # in a calibrated model, its mean is that of `truth`
    truth: Floats
    loss: Floats  # a log loss, or a squared or absolute error
    weight: Floats
    group: NDArray[np.int64]  # the true class as the model numbers it; -1 if it has no such class
    decided: NDArray[Any]  # the prediction; a class goes by its number
    quantiles: Floats | None = dataclasses.field(default=None, kw_only=True)
    # With `label.group`, a hash of those columns.
    request: NDArray[np.uint64] | None = dataclasses.field(default=None, kw_only=True)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        joined: Any = {n: np.concatenate([vars(p)[n] for p in parts]) for n in parts[0]._arrays()}
        return dataclasses.replace(parts[0], **joined)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        return dataclasses.replace(self, **{n: each[rows] for n, each in self._arrays().items()})

    def __len__(self) -> int:
        return len(self.loss)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.predicted).all() and np.isfinite(self.loss).all())

    @property
    def effective_rows(self) -> float:
        """How many rows of equal weight would tell as much."""
        return float(self.weight.sum() ** 2 / np.square(self.weight).sum())

    def mean(self, values: NDArray[Any]) -> float:
        return float(np.average(values, weights=self.weight))

    def pairs(self) -> "Outcomes":
        """Where a row has a score for each class: each pair of a row and a class as a row."""
        if self.predicted.ndim == 1:
            return self
        rows = np.arange(len(self)).repeat(self.predicted.shape[1])
        predicted, truth, decided = (
            each.ravel() for each in (self.predicted, self.truth, self.decided)
        )
        return Outcomes(
            predicted, truth, self.loss[rows], self.weight[rows], self.group[rows], decided
        )

    def calibration(self) -> list[tuple[float, float]]:
        bins = np.array_split(
            np.argsort(self.predicted), min(_CALIBRATION_BINS, len(self) // 10 + 1)
        )
        return [
            (part.mean(part.predicted), part.mean(part.truth)) for part in (self[at] for at in bins)
        ]


def by_recall(hits: NDArray[Any], totals: NDArray[Any]) -> list[int]:
    """The classes that have rows, the weakest first, and among equals the commonest."""
    present = np.flatnonzero(totals)
    return list(present[np.lexsort((-totals[present], hits[present] / totals[present]))].tolist())
