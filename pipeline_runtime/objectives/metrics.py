"""Metrics over any number of rows, from sums that workers can add up. Training and the gate both
get theirs here."""

import numpy as np
from numpy.typing import ArrayLike

from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.objectives import objective_of
from pipeline_runtime.objectives.outcomes import Floats, Outcomes
from pipeline_runtime.objectives.ranking import Ranking


class Metrics:
    def __init__(self, label: LabelInfo, class_weights: ArrayLike | None = None) -> None:
        self.objective, self.ranking = objective_of(label), Ranking()
        # The last one is that of label -1, a class that no score can hit.
        self._class_weights = None if class_weights is None else np.append(class_weights, 1.0)
        # Weight and loss; the same with class weights; then the objective's own sums.
        self._sums = self._summed(self._outcomes([], np.zeros((0, *label.shape), np.int64), None))

    def _outcomes(
        self, scores: ArrayLike, labels: ArrayLike, weights: ArrayLike | None
    ) -> Outcomes:
        label = self.objective.label
        truth = np.asarray(labels).reshape(len(np.asarray(labels)), *label.shape)
        if label.offset:
            truth = truth.astype(np.float64) + label.offset
        # Reshaped, because (N, 1) against (N,) would broadcast to N by N without a word.
        shape = (len(truth), *self.objective.score_shape)
        weight = np.ones(len(truth)) if weights is None else np.asarray(weights, np.float64)
        given = np.asarray(scores, np.float64).reshape(shape)
        return self.objective.outcomes(given, truth, weight.reshape(len(truth)))

    def _summed(self, rows: Outcomes) -> Floats:
        tilted = rows.weight
        if self._class_weights is not None:
            tilted = tilted * self._class_weights[rows.group]
        trained = tilted @ self.objective.training_losses(rows)
        losses = [rows.weight.sum(), rows.weight @ rows.loss, tilted.sum(), trained]
        return np.concatenate([losses, self.objective.sums(rows)])

    def add(self, scores: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None) -> None:
        """`labels` are as the records hold them."""
        self.count(self._outcomes(scores, labels, weights))

    def count(self, rows: Outcomes, *, with_ranking: bool = True) -> "Metrics":
        self._sums += self._summed(rows)
        if with_ranking and self.objective.is_ranked:
            self.ranking.add(rows)
        return self

    def totals(self) -> Floats:
        """All that was added, as a vector of fixed size. Those of several workers can be summed."""
        return np.append(self._sums, self.ranking.totals() if self.objective.is_ranked else [])

    def set_totals(self, totals: Floats) -> None:
        self._sums, counts = np.split(np.array(totals, np.float64), [len(self._sums)])
        self.ranking.set_totals(counts)

    @property
    def loss(self) -> float | None:
        """What early stopping follows, on the scale of the training loss."""
        weight, loss = self._sums[2:4]
        return float(loss / weight) if weight else None

    @property
    def sums(self) -> Floats:
        """The objective's own."""
        return self._sums[4:]

    def result(self) -> dict[str, float]:
        """Leaves out what is undefined: everything without rows, and AUC with one class."""
        if not self._sums[0]:
            return {}
        means = self._sums / self._sums[0]
        found = self.objective.metrics(means[1], means[4:], self.ranking)
        return {name: float(value) for name, value in found.items() if value is not None}
