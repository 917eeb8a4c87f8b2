"""`task: multiclass`. The label is a place in `classes`, or -1. Each class has a probability."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.errors import DataError
from pipeline_runtime.objectives.objective import Objective, Tensor
from pipeline_runtime.objectives.outcomes import Floats, Outcomes, by_recall, log_loss, macro_scores
from pipeline_runtime.objectives.ranking import Ranking
from pipeline_runtime.spec import limits
from pipeline_runtime.spec.label import Label

if TYPE_CHECKING:
    from pipeline_runtime.artifacts.column_summaries import ColumnSummary

_RECALLS_SHOWN = 12  # as many bars as a chart has room for
_CLASSES_IN_MATRIX = 30


class Multiclass(Objective):
    calibration_axes = ("probability of the predicted class", "share that is right")
    boosting = "multiclass"

    @staticmethod
    def targets(values: pa.Array, label: Label) -> pa.Array:
        return values.cast(pa.string())

    @staticmethod
    def fit(targets: "ColumnSummary", label: Label) -> dict[str, Any]:
        assert targets.categories
        counts = dict(sorted(targets.categories.counts.items()))
        if not 2 <= len(counts) <= limits.CLASSES:
            raise DataError(
                f"The training rows hold {len(counts):,} classes of {label.column}; a model "
                f"needs 2 to {limits.CLASSES:,}. Check `label`, or group its rare values."
            )
        return {"classes": tuple(counts), "counts": tuple(counts.values())}

    def encode(self, targets: pa.Array) -> NDArray[Any]:
        found = pc.index_in(targets, pa.array(self.label.classes, pa.string()))
        return np.asarray(pc.fill_null(found, -1).to_numpy(), np.int64)

    def prior(self) -> Floats:
        logs = np.log(np.array(self.label.counts or [0] * self.width) + 1)
        return logs - logs.mean()

    def losses(self, tf: Any, raw: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """A class that training never saw has none."""
        wanted = tf.one_hot(tf.reshape(labels, [-1, 1]), self.width)
        wanted += smoothing * (tf.reduce_mean(wanted, 2, keepdims=True) - wanted)
        return -wanted * tf.nn.log_softmax(raw)

    def scores(self, tf: Any, raw: Tensor) -> Tensor:
        shares = tf.reduce_mean(tf.nn.softmax(raw), 1)
        if not self.label.class_weights:
            return shares
        shares /= self._stakes
        return shares / tf.reduce_sum(shares, 1, keepdims=True)

    @property
    def _stakes(self) -> NDArray[np.float32]:
        """The predicted class is the one whose probability times this is the greatest."""
        return np.array(self.label.class_weights or [1], np.float32)

    def answers(self, tf: Any, scores: Tensor) -> dict[str, Tensor]:
        chosen = tf.gather(self.label.classes, tf.argmax(scores * self._stakes, 1))
        # A row each, as TensorFlow Serving's batching and row format need of every output.
        names = tf.tile([self.label.classes], [tf.shape(scores)[0], 1])
        return {"prediction": chosen, "probability": scores, "classes": names}

    def outcomes(self, scores: Floats, labels: NDArray[Any], weights: Floats) -> Outcomes:
        loss = log_loss(np.where(labels >= 0, scores[np.arange(len(labels)), labels], 0))
        decided = (scores.astype(np.float32) * self._stakes).argmax(1)
        predicted = scores[np.arange(len(labels)), decided]
        return Outcomes(predicted, (decided == labels) * 1.0, loss, weights, labels, decided)

    def sums(self, rows: Outcomes) -> Floats:
        """For each class, with -1 first: its hits, its predictions and its rows."""
        sides = ((rows.group, rows.truth), (rows.decided, 1), (rows.group, 1))
        counts = [np.bincount(at + 1, rows.weight * each, self.width + 1) for at, each in sides]
        return np.concatenate(counts, dtype=np.float64)

    def metrics(self, loss: float, means: Floats, ranking: Ranking) -> dict[str, float | None]:
        counts = means.reshape(3, -1)
        return {"accuracy": counts[0].sum(), "log_loss": loss, **macro_scores(*counts[:, 1:])}

    def curves(self, rows: Outcomes) -> dict[str, Any]:
        """The weakest classes come first. Those past the matrix's size share its last line."""
        totals = np.bincount(rows.group + 1, rows.weight, self.width + 1)[1:]
        right = np.bincount(rows.group + 1, rows.weight * rows.truth, self.width + 1)[1:]
        weakest = by_recall(right, totals)
        only_predicted = np.setdiff1d(rows.decided, weakest).tolist()
        shown = [*weakest, *only_predicted][:_CLASSES_IN_MATRIX]
        size, names = len(shown), [self.label.classes[at] for at in shown]
        places = np.full(self.width + 1, size)
        places[shown] = np.arange(size)
        lines, columns = places[rows.group], places[rows.decided]
        # One of the others that is taken for another is an error, so it has a column of its own.
        columns += (lines == size) & (columns == size) & (rows.truth == 0)
        cells = np.zeros((size + 1, size + 2))
        np.add.at(cells, (lines, columns), rows.weight)
        has_others = bool(cells[size].any() or cells[:, size].any())
        return {
            "calibration": rows.calibration(),
            "recall": [
                (self.label.classes[at], right[at] / totals[at]) for at in weakest[:_RECALLS_SHOWN]
            ],
            "classes": [*names, "(others)", "(a wrong other)"] if has_others else names,
            "confusion": (cells if has_others else cells[:size, :size]).tolist(),
        }
