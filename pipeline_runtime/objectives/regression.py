"""`task: regression`. The model learns the label in deviations from its mean.

With a Poisson or Tweedie loss, it learns the logarithm of the label's ratio to that mean.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.precision import loses_spread
from pipeline_runtime.errors import DataError
from pipeline_runtime.objectives.objective import Objective, Tensor, Unit
from pipeline_runtime.objectives.outcomes import Floats, Outcomes
from pipeline_runtime.objectives.ranking import Ranking
from pipeline_runtime.spec.label import Label

if TYPE_CHECKING:
    from pipeline_runtime.artifacts.column_summaries import ColumnSummary

LARGEST_LOG = 30.0  # of a raw output, so that no answer overflows
_RESIDUAL_BINS = 30
_POSITIVE_LOSSES = ("poisson", "tweedie")
_TWEEDIE_POWER = 1.2  # near Poisson's 1, as suits demand; 2 would be the gamma distribution
_BOOSTING = {"squared": "l2", "absolute": "l1", "poisson": "poisson", "tweedie": "tweedie"}
_TINY = 1e-15


def _exp(tf: Any, raw: Tensor) -> Tensor:
    return tf.exp(tf.clip_by_value(raw, -LARGEST_LOG, LARGEST_LOG))


class Regression(Objective):
    calibration_axes = ("mean prediction", "mean label")
    score_name = "prediction"

    @staticmethod
    def fault(values: pa.Array, label: Label) -> tuple[pa.Array, str] | None:
        if label.loss not in _POSITIVE_LOSSES:
            return None
        why = f"is negative, which `loss: {label.loss}` can't learn; use `squared` or `absolute`"
        return pc.less(values, 0), why

    @staticmethod
    def targets(values: pa.Array, label: Label) -> pa.Array:
        return values

    @staticmethod
    def fit(targets: "ColumnSummary", label: Label) -> dict[str, Any]:
        assert targets.numbers
        moments, logs = targets.numbers.moments, targets.numbers.log_moments
        found: dict[str, Any] = {"mean": moments.mean, "deviation": moments.deviation or 1.0}
        is_crowded = loses_spread(4 * moments.deviation, moments.mean, "float32")
        if label.loss in _POSITIVE_LOSSES and not moments.mean > 0:
            raise DataError(f"Every training row's {label.column} is 0. Check `label`.")
        if label.loss not in _POSITIVE_LOSSES and is_crowded:
            found["offset"] = moments.mean
        # Quantiles keep their meaning under a logarithm, which puts series of all sizes on a par.
        is_skewed = (targets.numbers.low or 0) >= 0 and moments.deviation > moments.mean / 10
        # A squared loss may predict a small series below zero, which is no place to measure from.
        is_logged = label.quantiles and is_skewed and label.loss != "squared"
        log_moments = (logs.mean, logs.deviation) if is_logged else None
        return {
            **found,
            "loss": label.loss,
            "quantiles": label.quantiles,
            "log_moments": log_moments,
        }

    @property
    def _is_positive(self) -> bool:
        return self.label.loss in _POSITIVE_LOSSES

    def units(self) -> list[Unit]:
        if self._is_positive:
            return [Unit("log regression", math.log(self.label.mean), 1.0)]
        return [Unit("regression", self.label.mean, self.label.deviation)]

    def _scaled(self, labels: Any) -> Any:
        """The records' labels as the loss takes them."""
        if self._is_positive:
            return labels / self.label.mean
        return (labels - (self.label.mean - self.label.offset)) / self.label.deviation

    def _loss(self, predicted: Any, truth: Any, log: Callable[[Any], Any]) -> Any:
        """Of arrays or tensors. Poisson's and Tweedie's are deviances, which are 0 at best."""
        if self.label.loss == "poisson":
            return 2 * (truth * log((truth + _TINY) / predicted) - truth + predicted)
        if self.label.loss == "tweedie":
            low, high = 1 - _TWEEDIE_POWER, 2 - _TWEEDIE_POWER
            least = truth**high / (low * high)
            return 2 * (least - truth * predicted**low / low + predicted**high / high)
        return abs(predicted - truth) if self.label.loss == "absolute" else (predicted - truth) ** 2

    def boosting_targets(self, labels: NDArray[Any]) -> Floats:
        return super().boosting_targets(self._scaled(labels))

    def boosting_settings(self, booster: int) -> dict[str, Any]:
        return {"objective": _BOOSTING[self.label.loss], "tweedie_variance_power": _TWEEDIE_POWER}

    def losses(self, tf: Any, raw: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        predicted = _exp(tf, raw) if self._is_positive else raw
        return self._loss(predicted, self._scaled(tf.reshape(labels, [-1, 1, 1])), tf.math.log)

    def scores(self, tf: Any, raw: Tensor) -> Tensor:
        if self._is_positive:
            return _exp(tf, tf.reduce_mean(raw, [1, 2])) * self.label.mean
        centred = tf.reduce_mean(raw, [1, 2]) * self.label.deviation
        return (tf.cast(centred, tf.float64) if self.label.offset else centred) + self.label.mean

    def answers(self, tf: Any, scores: Tensor) -> dict[str, Tensor]:
        return {"prediction": scores}

    def outcomes(self, scores: Floats, labels: NDArray[Any], weights: Floats) -> Outcomes:
        """A model of the mean is judged by its squared error, and one of the median by its MAE."""
        truth, group = labels.astype(np.float64), np.zeros(len(labels), np.int64)
        loss = np.abs(scores - truth) ** (1 if self.label.loss == "absolute" else 2)
        return Outcomes(scores, truth, loss, weights, group, scores)

    def training_losses(self, rows: Outcomes) -> Floats:
        predicted, truth = (
            self._scaled(x - self.label.offset) for x in (rows.predicted, rows.truth)
        )
        if self._is_positive:  # these may be the answers of a model with another loss
            predicted, truth = predicted.clip(_TINY), truth.clip(0)
        return np.asarray(self._loss(predicted, truth, np.log))

    def sums(self, rows: Outcomes) -> Floats:
        errors = rows.predicted - rows.truth
        return np.array([rows.weight @ np.square(errors), rows.weight @ np.abs(errors)])

    def metrics(self, loss: float, means: Floats, ranking: Ranking) -> dict[str, float | None]:
        found = {"rmse": math.sqrt(means[0]), "mae": means[1]}
        return {name: found[name] for name in self.label.metrics if name in found}

    def baseline(self, rows: Outcomes) -> dict[str, float | None]:
        if self.label.loss == "absolute":
            median = np.quantile(rows.truth, 0.5, weights=rows.weight, method="inverted_cdf")
            return {"mae": rows.mean(np.abs(rows.truth - median))}
        errors = rows.truth - rows.mean(rows.truth) if np.ptp(rows.truth) else rows.truth * 0
        return {"rmse": math.sqrt(rows.mean(np.square(errors)))}

    def evidence(self, rows: Outcomes) -> float:
        """Errors are taken as normal, or for an absolute loss as Laplace's."""
        ((metric, constant),), loss = self.baseline(rows).items(), rows.mean(rows.loss)
        own = math.sqrt(loss) if metric == "rmse" else loss
        return math.log(constant / max(own, 1e-150)) if constant else 0

    def curves(self, rows: Outcomes) -> dict[str, Any]:
        residuals = rows.truth - rows.predicted
        reach = float(np.quantile(np.abs(residuals), 0.99)) or 1.0
        heights, edges = np.histogram(
            residuals.clip(-reach, reach), _RESIDUAL_BINS, (-reach, reach), weights=rows.weight
        )
        bars = np.column_stack([(edges[1:] + edges[:-1]) / 2, heights / heights.sum()])
        return {"calibration": rows.calibration(), "residuals": bars.tolist()}
