"""A regression with `label.quantiles`: one more output for each, learnt by the pinball loss.

Each is a distance from the prediction, and so follows its trend and its series' size. They are
sorted, so they never cross. They are then widened until they hold on the validation
rows what they promise (conformalized quantile regression; Romano et al.).
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline_runtime.artifacts.number_summaries import signed_log
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.objectives.objective import Tensor, Unit
from pipeline_runtime.objectives.outcomes import Floats, Outcomes
from pipeline_runtime.objectives.ranking import Ranking
from pipeline_runtime.objectives.regression import LARGEST_LOG, Regression

# An interval is widened by a multiple of its own width and this, so that an empty one can grow.
_LEAST_WIDTH = 0.02
# The multiples to choose from. None is 0, so labels that tie with a bound fall safely inside it.
_WIDENINGS = np.sinh(np.linspace(-7, 7, 2000)) / 4


def _pinball(errors: Any, levels: Any) -> Any:
    return (abs(errors) + (2 * levels - 1) * errors) / 2


class Quantiles(Regression):
    """Scores are [N, 1 + quantiles]: the prediction, and then the quantiles."""

    @property
    def _levels(self) -> Floats:
        return np.array(self.label.quantiles)

    @property
    def _unit(self) -> tuple[float, float]:
        return self.label.log_moments or (self.label.mean, self.label.deviation)

    @property
    def width(self) -> int:
        return 1 + len(self.label.quantiles)

    @property
    def score_shape(self) -> tuple[int, ...]:
        return (self.width,)

    def units(self) -> list[Unit]:
        name = "log quantile" if self.label.log_moments else "quantile"
        own = [Unit(f"{name} {each}", 0, self._unit[1]) for each in self._levels]
        return super().units() + own

    def _learnt(self, values: Floats) -> Floats:
        """From the label's unit to that of the raw outputs."""
        centre, scale = self._unit
        return ((signed_log(values) if self.label.log_moments else values) - centre) / scale

    def boosting_targets(self, labels: NDArray[Any]) -> Floats:
        learnt = self._learnt(labels.astype(np.float64) + self.label.offset)
        return np.vstack([super().boosting_targets(labels), *[learnt] * len(self._levels)])

    def origin(self, first: Floats) -> Floats:
        """What the quantiles are distances from, given the first raw output."""
        if self._is_positive:
            return self._learnt(self.label.mean * np.exp(first))
        return self._learnt(self.label.mean + self.label.deviation * first)

    def _learnt_tensor(self, tf: Any, values: Tensor, offset: float) -> Tensor:
        centre, scale = self._unit
        if self.label.log_moments:
            values = tf.sign(values) * tf.math.log1p(tf.abs(values))
        return tf.cast((values - (centre - offset)) / scale, tf.float32)

    def boosting_settings(self, booster: int) -> dict[str, Any]:
        if not booster:
            return super().boosting_settings(booster)
        return {"objective": "quantile", "alpha": self.label.quantiles[booster - 1]}

    def losses(self, tf: Any, raw: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        origin = self._learnt_tensor(tf, tf.stop_gradient(super().scores(tf, raw[:, :, :1])), 0)
        wanted = self._learnt_tensor(tf, tf.reshape(labels, [-1]), self.label.offset) - origin
        errors = wanted[:, None, None] - raw[:, :, 1:]
        own = super().losses(tf, raw[:, :, :1], labels, smoothing)
        return tf.concat([own, _pinball(errors, self._levels.astype(np.float32))], 2)

    def scores(self, tf: Any, raw: Tensor) -> Tensor:
        (centre, scale), predicted = self._unit, super().scores(tf, raw[:, :, :1])
        origin = self._learnt_tensor(tf, predicted, 0)[:, None]
        bounds = origin + tf.sort(tf.reduce_mean(raw[:, :, 1:], 1), 1)
        if self._is_positive:
            bounds = tf.maximum(bounds, -centre / scale)
        if self.label.widening:
            widths = bounds[:, -1:] - bounds[:, :1] + _LEAST_WIDTH
            bounds = tf.sort(bounds + widths * np.array(self.label.widening, np.float32), 1)
        bounds = tf.cast(bounds * scale, predicted.dtype) + centre
        if self.label.log_moments:
            bounds = tf.sign(bounds) * tf.math.expm1(tf.minimum(tf.abs(bounds), 2 * LARGEST_LOG))
        if self._is_positive:
            bounds = tf.maximum(bounds, 0)
        return tf.concat([predicted[:, None], bounds], 1)

    def answers(self, tf: Any, scores: Tensor) -> dict[str, Tensor]:
        return {"prediction": scores[:, 0], "quantiles": scores[:, 1:]}

    def scores_in(self, answers: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        return np.column_stack([answers["prediction"], answers["quantiles"]])

    def outcomes(self, scores: Floats, labels: NDArray[Any], weights: Floats) -> Outcomes:
        return replace(super().outcomes(scores[:, 0], labels, weights), quantiles=scores[:, 1:])

    def _errors(self, rows: Outcomes) -> tuple[Floats, Floats]:
        """Each label less each of its quantiles, and the intervals' widths, as they are learnt."""
        assert rows.quantiles is not None
        bounds = self._learnt(rows.quantiles)
        return self._learnt(rows.truth)[:, None] - bounds, bounds[:, -1] - bounds[:, 0]

    def training_losses(self, rows: Outcomes) -> Floats:
        pinballs: Floats = _pinball(self._errors(rows)[0], self._levels).sum(1)
        return super().training_losses(rows) + pinballs

    def _mirrors(self) -> list[int | None]:
        """For each quantile, the place of the one that lies as far from the median."""
        found = (np.flatnonzero(np.isclose(self._levels, 1 - each)) for each in self._levels)
        return [int(each[0]) if len(each) else None for each in found]

    def _needed_widenings(self, rows: Outcomes) -> Floats:
        """For each quantile, the weight of the rows that each widening would just take in.

        Both ends of a central interval move alike. If each followed its own misses, a validation
        week in which all series were high would move every later interval up.
        """
        errors, widths = self._errors(rows)
        beyond = errors * np.sign(self._levels - 0.5) / (widths[:, None] + _LEAST_WIDTH)
        counts = []
        for at, mirror in enumerate(self._mirrors()):
            needed = beyond[:, at] if mirror is None else beyond[:, [at, mirror]].max(1)
            bins = _WIDENINGS[:-1].searchsorted(needed)
            counts.append(np.bincount(bins, rows.weight, len(_WIDENINGS)))
        return np.concatenate(counts)

    def sums(self, rows: Outcomes) -> Floats:
        assert rows.quantiles is not None
        errors = rows.truth[:, None] - rows.quantiles
        is_inside = (errors[:, -1] <= 0) & ((errors[:, 0] >= 0) | (len(self._levels) == 1))
        own = (_pinball(errors, self._levels).mean(1), is_inside, rows.weight)
        needed = () if self.label.widening else self._needed_widenings(rows)
        return np.concatenate([super().sums(rows), [rows.weight @ each for each in own], needed])

    def metrics(self, loss: float, means: Floats, ranking: Ranking) -> dict[str, float | None]:
        return super().metrics(loss, means, ranking) | {"pinball": means[2], "coverage": means[3]}

    def calibrated(self, sums: Floats) -> LabelInfo:
        """From the `sums` of the validation rows."""
        squares, counts, widening = sums[4], sums[5:].reshape(len(self._levels), -1), []
        for level, mirror, own in zip(self._levels, self._mirrors(), counts, strict=True):
            promised = max(level, 1 - level) if mirror is None else abs(2 * level - 1)
            # Room for one row more, the next one, keeps the promise when the rows are few.
            wanted = min(promised * (own.sum() + squares / own.sum()), own.sum()) * (1 - 1e-9)
            multiple = _WIDENINGS[own.cumsum().searchsorted(wanted)]
            widening.append(float(multiple * np.sign(level - 0.5)))
        return self.label.model_copy(update={"widening": tuple(widening)})
