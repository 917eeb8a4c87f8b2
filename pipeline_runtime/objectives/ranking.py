"""The weight of the negatives and the positives at each score, in bounded memory."""

import math

import numpy as np

from pipeline_runtime.objectives.outcomes import LEAST, Floats, Outcomes

# It is exact up to this many scores. Past it, they are counted in bins of their log odds, and only
# a pair that shares a bin is misjudged, as a tie.
_EXACT_ROWS = 2_000_000
_BINS = 1 << 20
_LOG_ODDS = math.log(1 / LEAST)


class Ranking:
    def __init__(self) -> None:
        self._kept: list[np.ndarray] = []  # scores, truths and weights, one above the other
        self._kept_rows = 0
        self._counts: Floats | None = None

    def add(self, rows: Outcomes) -> "Ranking":
        rows = rows.pairs()
        self._kept.append(
            np.array([np.nan_to_num(rows.predicted), rows.truth, rows.weight], np.float32)
        )
        self._kept_rows += len(rows)
        if self._kept_rows > _EXACT_ROWS:
            self.totals()
        return self

    def _joined(self) -> Floats:
        return np.concatenate([np.zeros((3, 0)), *self._kept], 1)

    def totals(self) -> Floats:
        """All that was added, as a vector of fixed size."""
        scores, truths, weights = self._joined()
        scores = np.clip(scores, LEAST, 1 - LEAST)
        place = (np.log(scores / (1 - scores)) / _LOG_ODDS + 1) / 2
        bins = np.clip((place * _BINS).astype(np.int64), 0, _BINS - 1)
        counts = np.bincount(bins + _BINS * (truths == 1), weights, 2 * _BINS).astype(np.float64)
        self.set_totals(counts if self._counts is None else self._counts + counts)
        assert self._counts is not None
        return self._counts

    def set_totals(self, totals: Floats) -> None:
        self._counts, self._kept, self._kept_rows = totals, [], 0

    def above(self) -> tuple[Floats, Floats, Floats]:
        """Each score, falling, with the weight of the negatives and positives at or above it."""
        if self._counts is None:
            predicted, truths, weights = self._joined()
            scores, ranks = np.unique(predicted, return_inverse=True)
            sides = np.array([np.bincount(ranks, weights * side) for side in (1 - truths, truths)])
        else:
            scores = 1 / (1 + np.exp((1 - 2 * (np.arange(_BINS) + 0.5) / _BINS) * _LOG_ODDS))
            sides = self.totals().reshape(2, -1)
        used = np.flatnonzero(sides.sum(0) > 0)[::-1]
        return scores[used], np.cumsum(sides[0, used]), np.cumsum(sides[1, used])

    def roc(self) -> tuple[Floats, Floats] | None:
        """False and true positive rates. None if the rows hold one class."""
        false, true = (np.append(0, each) for each in self.above()[1:])
        return (false / false[-1], true / true[-1]) if false[-1] and true[-1] else None

    def auc(self) -> float | None:
        roc = self.roc()
        return float(np.trapezoid(roc[1], roc[0])) if roc else None

    def pr_auc(self) -> float | None:
        """Average precision: that at each positive's score, averaged over the positives."""
        _, false, true = self.above()
        if not (len(true) and true[-1]):
            return None
        return float(np.diff(true, prepend=0) @ (true / (true + false)) / true[-1])
