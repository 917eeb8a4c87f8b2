"""`task: regression`. The model learns the label in deviations from its mean."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.precision import loses_spread
from pipeline_runtime.objectives.objective import Objective, Tensor
from pipeline_runtime.objectives.outcomes import Floats, Outcomes
from pipeline_runtime.objectives.ranking import Ranking
from pipeline_runtime.spec.label import Label

if TYPE_CHECKING:
    from pipeline_runtime.artifacts.column_summaries import ColumnSummary

_RESIDUAL_BINS = 30


class Regression(Objective):
    calibration_axes = ("mean prediction", "mean label")
    boosting = "regression"
    score_name = "prediction"

    @staticmethod
    def targets(values: pa.Array, label: Label) -> pa.Array:
        return values

    @staticmethod
    def fit(targets: "ColumnSummary", label: Label) -> dict[str, Any]:
        assert targets.numbers
        moments = targets.numbers.moments
        is_crowded = loses_spread(4 * moments.deviation, moments.mean, "float32")
        offset = moments.mean if is_crowded else 0.0
        return {"mean": moments.mean, "deviation": moments.deviation or 1.0, "offset": offset}

    def losses(self, tf: Any, raw: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        centred = tf.reshape(labels, [-1, 1, 1]) - (self.label.mean - self.label.offset)
        return tf.square(raw - centred / (self.label.deviation or 1.0))

    def scores(self, tf: Any, raw: Tensor) -> Tensor:
        centred = tf.reduce_mean(raw, [1, 2]) * self.label.deviation
        return (tf.cast(centred, tf.float64) if self.label.offset else centred) + self.label.mean

    def answers(self, tf: Any, scores: Tensor) -> dict[str, Tensor]:
        return {"prediction": scores}

    def outcomes(self, scores: Floats, labels: NDArray[Any], weights: Floats) -> Outcomes:
        truth, group = labels.astype(np.float64), np.zeros(len(labels), np.int64)
        return Outcomes(scores, truth, np.square(scores - truth), weights, group, scores)

    def sums(self, rows: Outcomes) -> Floats:
        return np.array([rows.weight @ np.abs(rows.predicted - rows.truth)])

    def metrics(self, loss: float, means: Floats, ranking: Ranking) -> dict[str, float | None]:
        return {"rmse": math.sqrt(loss), "mae": means[0]}

    def baseline(self, rows: Outcomes) -> dict[str, float | None]:
        errors = rows.truth - rows.mean(rows.truth) if np.ptp(rows.truth) else rows.truth * 0
        return {"rmse": math.sqrt(rows.mean(np.square(errors)))}

    def evidence(self, rows: Outcomes) -> float:
        """Errors are taken as normal."""
        constant = self.baseline(rows)["rmse"]
        return math.log(constant / max(math.sqrt(rows.mean(rows.loss)), 1e-150)) if constant else 0

    def curves(self, rows: Outcomes) -> dict[str, Any]:
        residuals = rows.truth - rows.predicted
        reach = float(np.quantile(np.abs(residuals), 0.99)) or 1.0
        heights, edges = np.histogram(
            residuals.clip(-reach, reach), _RESIDUAL_BINS, (-reach, reach), weights=rows.weight
        )
        bars = np.column_stack([(edges[1:] + edges[:-1]) / 2, heights / heights.sum()])
        return {"calibration": rows.calibration(), "residuals": bars.tolist()}
