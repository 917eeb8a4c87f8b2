"""Metrics over any number of rows in bounded memory, from sums that workers can add up."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline_runtime.records.schema import LabelInfo

Floats = NDArray[np.float64]

_EPSILON = 1e-7  # about float32's spacing near 1, so the least error that a score can state
# AUC is exact up to this many rows. Past it, scores are counted in bins of their log odds, and
# only a pair that shares a bin is misjudged, as a tie.
_EXACT_ROWS = 2_000_000
_BINS = 1 << 20
_LOG_ODDS = math.log(1 / _EPSILON)


def _area(negatives: Floats, positives: Floats) -> float | None:
    """AUC from the weight of each class at each score, in rising order."""
    pairs = negatives.sum() * positives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else None


class Metrics:
    """Scores are as `Network.scores` gives them. A label of -1 is a class that no score can hit."""

    def __init__(self, label: LabelInfo, class_weights: ArrayLike | None = None) -> None:
        self._label = label
        # The last one is that of label -1.
        self._class_weights = None if class_weights is None else np.append(class_weights, 1.0)
        self._sums = np.zeros(5)  # weight, loss, hits or error; the first two with class weights
        self._kept: list[tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.float32]]] = []
        self._kept_rows = 0
        self._counts: Floats | None = None

    def add(self, scores: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None) -> None:
        task, truth = self._label.task, np.asarray(labels).reshape(-1)
        rows = len(truth)
        shape = (rows, len(self._label.classes)) if task == "multiclass" else (rows,)
        # Reshaped, because (N, 1) against (N,) would broadcast to N by N without a word.
        given = np.asarray(scores, np.float64).reshape(shape)
        weight = np.ones(rows) if weights is None else np.asarray(weights, np.float64).reshape(rows)
        if task == "regression":
            loss, other = np.square(given - truth), np.abs(given - truth)
        else:
            if task == "binary":
                right, other = (
                    np.where(truth == 1, given, 1 - given),
                    (given > 0.5) == (truth == 1),
                )
                self._keep(given, truth == 1, weight)
            else:
                right = given[np.arange(rows), truth] * (truth >= 0)
                other = given.argmax(1) == truth
            loss = -np.log(np.maximum(right, _EPSILON))
        tilted = weight if self._class_weights is None else weight * self._class_weights[truth]
        self._sums += [weight.sum(), weight @ loss, weight @ other, tilted.sum(), tilted @ loss]

    def _keep(self, scores: Floats, positive: NDArray[np.bool_], weights: Floats) -> None:
        self._kept.append((scores.astype(np.float32), positive, weights.astype(np.float32)))
        self._kept_rows += len(scores)
        if self._kept_rows > _EXACT_ROWS:
            self._fold()

    def _take_kept(self) -> tuple[Floats, NDArray[np.bool_], Floats]:
        kept = self._kept or [(np.zeros(0, np.float32), np.zeros(0, bool), np.zeros(0, np.float32))]
        scores, positive, weights = (np.concatenate(each) for each in zip(*kept, strict=True))
        return np.nan_to_num(scores.astype(np.float64)), positive, weights

    def _fold(self) -> Floats:
        scores, positive, weights = self._take_kept()
        scores = np.clip(scores, _EPSILON, 1 - _EPSILON)
        place = (np.log(scores / (1 - scores)) / _LOG_ODDS + 1) / 2
        bins = np.clip((place * _BINS).astype(np.int64), 0, _BINS - 1)
        counts = np.bincount(bins + _BINS * positive, weights, 2 * _BINS).astype(np.float64)
        self._counts = counts if self._counts is None else self._counts + counts
        self._kept, self._kept_rows = [], 0
        return self._counts

    def totals(self) -> Floats:
        """All that was added, as a vector of fixed size. Those of several workers can be summed."""
        return np.concatenate([self._sums, self._fold() if self._label.task == "binary" else []])

    def set_totals(self, totals: Floats) -> None:
        self._sums, self._counts = np.split(np.array(totals, np.float64), [len(self._sums)])

    @property
    def loss(self) -> float | None:
        """What early stopping follows, on the scale of the training loss."""
        weight, loss = self._sums[3:]
        scale = (self._label.deviation or 1.0) ** 2 if self._label.task == "regression" else 1.0
        return float(loss / weight / scale) if weight else None

    def result(self) -> dict[str, float]:
        """Leaves out what is undefined: everything without rows, and AUC with one class."""
        weight, loss, other = map(float, self._sums[:3])
        if not weight:
            return {}
        if self._label.task == "regression":
            return {"rmse": math.sqrt(loss / weight), "mae": other / weight}
        auc = self._auc() if self._label.task == "binary" else None
        found = {"accuracy": other / weight, "log_loss": loss / weight}
        return found if auc is None else {"auc": auc, **found}

    def _auc(self) -> float | None:
        if self._counts is not None:
            return _area(*self._fold().reshape(2, -1))
        scores, positive, weights = self._take_kept()
        ranks = np.unique(scores, return_inverse=True)[1]
        sides = [np.bincount(ranks, weights * side) for side in (~positive, positive)]
        return _area(*np.array(sides, np.float64))
