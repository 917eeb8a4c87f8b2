"""`task: multilabel`. The label is a 0 or 1 for each class, and each has its own probability."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.errors import DataError
from pipeline_runtime.objectives.binary import Binary
from pipeline_runtime.objectives.objective import Tensor
from pipeline_runtime.objectives.outcomes import Floats, Outcomes, by_recall, log_loss, macro_scores
from pipeline_runtime.spec.label import Label

if TYPE_CHECKING:
    from pipeline_runtime.artifacts.column_summaries import ColumnSummary

_MOST_CLASSES = 2000  # every record holds a value for each class
_CLASSES_SHOWN = 12  # the weakest, in the report


class Multilabel(Binary):
    """A row's loss is the sum over its classes. Rankings pool every pair of a row and a class."""

    is_rate = False

    @staticmethod
    def fault(values: pa.Array, label: Label) -> None:
        return None

    @staticmethod
    def targets(values: pa.Array, label: Label) -> pa.Array:
        return values.cast(pa.list_(pa.string()))

    @staticmethod
    def fit(targets: "ColumnSummary", label: Label) -> dict[str, Any]:
        assert targets.categories
        counts = dict(sorted(targets.categories.counts.items()))
        if not 1 <= len(counts) <= _MOST_CLASSES:
            raise DataError(
                f"The training rows hold {len(counts):,} classes of {label.column}; a multilabel "
                f"model needs 1 to {_MOST_CLASSES:,}. Check `label`, and the column's `separator`."
            )
        return {"classes": tuple(counts), "counts": tuple(counts.values()), "rows": targets.rows}

    def warnings(self) -> list[str]:
        return []

    def _places(self, targets: pa.Array) -> tuple[NDArray[Any], NDArray[Any]]:
        """The row of each name, and its class or -1."""
        names = targets.flatten()
        found = pc.index_in(names.drop_null(), pa.array(self.label.classes, pa.string()))
        rows = np.repeat(np.arange(len(targets)), pc.list_value_length(targets).fill_null(0))
        return rows[names.is_valid().to_numpy(zero_copy_only=False)], found.fill_null(-1).to_numpy()

    def encode(self, targets: pa.Array) -> NDArray[Any]:
        rows, classes = self._places(targets)
        marks = np.zeros((len(targets), self.width), np.uint8)
        marks[rows[classes >= 0], classes[classes >= 0]] = 1
        return marks

    def unknown(self, targets: pa.Array) -> Floats:
        rows, classes = self._places(targets)
        return np.bincount(rows[classes < 0], minlength=len(targets)).astype(np.float64)

    def prior(self) -> Floats:
        counts = np.array(self.label.counts)
        return np.asarray(np.log((counts + 1) / (np.maximum(self.label.rows - counts, 0) + 1)))

    def scores(self, tf: Any, raw: Tensor) -> Tensor:
        return tf.reduce_mean(tf.sigmoid(raw), 1)

    def answers(self, tf: Any, scores: Tensor) -> dict[str, Tensor]:
        names = tf.tile([self.label.classes], [tf.shape(scores)[0], 1])
        return super().answers(tf, scores) | {"classes": names}

    def outcomes(self, scores: Floats, labels: NDArray[Any], weights: Floats) -> Outcomes:
        loss = log_loss(np.where(labels == 1, scores, 1 - scores)).sum(1)
        group, decided = np.zeros(len(labels), np.int64), scores > np.float32(self.label.threshold)
        return Outcomes(scores, labels * 1.0, loss, weights, group, decided)

    def _counts(self, rows: Outcomes) -> Floats:
        sides = (rows.decided * rows.truth, rows.decided, rows.truth)
        return np.array([rows.weight @ each for each in sides])

    def sums(self, rows: Outcomes) -> Floats:
        return np.append(rows.weight @ (rows.decided == rows.truth).all(1), self._counts(rows))

    def _macro_f1(self, counts: Floats) -> float | None:
        return macro_scores(*counts)["macro_f1"]

    def baseline(self, rows: Outcomes) -> dict[str, float | None]:
        shares = rows.weight @ rows.truth / rows.weight.sum()
        entropy = shares @ log_loss(shares) + (1 - shares) @ log_loss(1 - shares)
        return {"log_loss": float(entropy) if np.ptp(rows.truth, 0).any() else 0.0}

    def curves(self, rows: Outcomes) -> dict[str, Any]:
        hits, _, totals = self._counts(rows)
        weakest = by_recall(hits, totals)[:_CLASSES_SHOWN]
        recall = [(self.label.classes[at], hits[at] / totals[at]) for at in weakest]
        return self._ranked_curves(rows.pairs()) | {"recall": recall}
