"""`task: binary`. The label is 0 or 1, and the score is the probability of 1."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.errors import SpecError
from pipeline_runtime.objectives.objective import Objective, Tensor
from pipeline_runtime.objectives.outcomes import Floats, Outcomes, log_loss, macro_scores
from pipeline_runtime.objectives.ranking import Ranking
from pipeline_runtime.spec.label import Label

if TYPE_CHECKING:
    from pipeline_runtime.artifacts.column_summaries import ColumnSummary

_BOOLS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_CURVE_POINTS = 100
_THRESHOLDS = (0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01)


def _among(values: pa.Array, listed: Sequence[str], key: str) -> pa.Array:
    try:
        if pa.types.is_boolean(values.type):
            choices = pa.array([_BOOLS[text.lower()] for text in listed])
        else:
            choices = pa.array(listed, pa.string()).cast(values.type)
    except (KeyError, pa.ArrowInvalid):
        raise SpecError(
            f"`label.{key}` is {list(listed)}, but the label column holds {values.type} values. "
            "Change one of them."
        ) from None
    return pc.is_in(values, choices)


def _positives(values: pa.Array, label: Label) -> pa.Array:
    if label.positive:
        return _among(values, label.positive, "positive")
    if label.above is None:
        return pc.equal(values.cast(pa.float64(), safe=False), 1)
    # Compared in the column's own precision, so that 0.1 is not above 0.1.
    if pa.types.is_floating(values.type):
        return pc.greater(values, pa.scalar(label.above, values.type))
    return pc.greater(values, int(np.floor(label.above)))


class Binary(Objective):
    calibration_axes = ("predicted probability", "share of positives")
    boosting = "binary"
    is_ranked = is_rate = True

    @staticmethod
    def fault(values: pa.Array, label: Label) -> tuple[pa.Array, str] | None:
        if label.negative:
            listed = pc.or_(_positives(values, label), _among(values, label.negative, "negative"))
            return pc.invert(listed), "is in neither `label.positive` nor `label.negative`"
        if label.positive or label.above is not None:
            return None
        is_bit = pc.is_in(values.cast(pa.float64(), safe=False), pa.array([0.0, -0.0, 1.0]))
        why = "is not 0 or 1; say what is positive with `label.positive` or `label.above`"
        return pc.invert(is_bit), why

    @staticmethod
    def targets(values: pa.Array, label: Label) -> pa.Array:
        return pc.fill_null(_positives(values, label), False).cast(pa.int64())

    @staticmethod
    def fit(targets: "ColumnSummary", label: Label) -> dict[str, Any]:
        assert targets.numbers
        zeros = targets.numbers.zeros
        return {"counts": (zeros, targets.numbers.moments.count - zeros)}

    def warnings(self) -> list[str]:
        if all(self.label.counts):
            return []
        which = "positive" if self.label.counts[0] else "negative"
        return [f"No training row has a {which} label. Check `label.positive` or `label.above`."]

    def prior(self) -> Floats:
        return np.diff(np.log(np.array(self.label.counts or (0, 0)) + 1))

    def losses(self, tf: Any, raw: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        wanted = tf.cast(tf.reshape(labels, [-1, 1, self.width]), tf.float32)
        return tf.nn.softplus(raw) - raw * (wanted * (1 - smoothing) + smoothing / 2)

    def scores(self, tf: Any, raw: Tensor) -> Tensor:
        positive = tf.reduce_mean(tf.sigmoid(raw), [1, 2])
        if not (weights := self.label.class_weights):
            return positive
        negative = tf.reduce_mean(tf.sigmoid(-raw), [1, 2])  # 1 - positive would lose digits
        return positive / (positive + negative * (weights[1] / weights[0]))

    def answers(self, tf: Any, scores: Tensor) -> dict[str, Tensor]:
        decided = tf.cast(scores > self.label.threshold, tf.int64)
        return {"prediction": decided, "probability": scores}

    def outcomes(self, scores: Floats, labels: NDArray[Any], weights: Floats) -> Outcomes:
        truth = labels == 1
        loss = log_loss(np.where(truth, scores, 1 - scores))
        decided = scores > np.float32(self.label.threshold)
        return Outcomes(scores, truth * 1.0, loss, weights, truth.astype(np.int64), decided)

    def sums(self, rows: Outcomes) -> Floats:
        """The rows that are right; then the hits, the rows flagged and the positives."""
        sides = (rows.decided == rows.truth, rows.decided * rows.truth, rows.decided, rows.truth)
        return np.array([rows.weight @ each for each in sides])

    def _macro_f1(self, counts: Floats) -> float | None:
        hits, flagged, positives = counts[:, 0]
        negatives = np.array([1 - flagged - positives + hits, 1 - flagged, 1 - positives]).round(12)
        return macro_scores(*np.column_stack([negatives, counts]))["macro_f1"]

    def metrics(self, loss: float, means: Floats, ranking: Ranking) -> dict[str, float | None]:
        counts = means[1:].reshape(3, -1)
        hits, flagged, positives = counts.sum(1)
        return {
            "auc": ranking.auc(),
            "accuracy": means[0],
            "log_loss": loss,
            "pr_auc": ranking.pr_auc(),
            # A model that flags nothing must miss a floor, unless there was nothing to flag.
            "precision": hits / flagged if flagged else 0.0 if positives else None,
            "recall": hits / positives if positives else None,
            "macro_f1": self._macro_f1(counts),
        }

    def _ranked_curves(self, rows: Outcomes) -> dict[str, Any]:
        ranking, found = Ranking().add(rows), dict[str, Any](calibration=rows.calibration())
        if not (roc := ranking.roc()):
            return found
        _, false, true = ranking.above()
        for name, (x, y), progress in (
            ("roc", roc, (roc[0] + roc[1]) / 2),
            ("precision_recall", (roc[1][1:], true / (true + false)), roc[1][1:]),
        ):
            at = np.searchsorted(progress, np.linspace(0, 1, _CURVE_POINTS)).clip(0, len(x) - 1)
            found[name] = np.column_stack([x, y])[np.unique(at)].round(4).tolist()
        found["threshold"], found["thresholds"] = self.label.threshold, []
        for threshold in sorted({self.label.threshold, *_THRESHOLDS}, reverse=True):
            if flagged := rows.mean(is_flagged := rows.predicted > np.float32(threshold)):
                hits = rows.mean(is_flagged * rows.truth)
                figures = (hits / flagged, hits / rows.mean(rows.truth), flagged)
                found["thresholds"].append((threshold, *figures))
        return found

    def curves(self, rows: Outcomes) -> dict[str, Any]:
        cells = np.bincount(2 * rows.group + rows.decided, rows.weight, 4).reshape(2, 2)
        confusion = {"classes": ("negative", "positive"), "confusion": cells.tolist()}
        return self._ranked_curves(rows) | confusion
