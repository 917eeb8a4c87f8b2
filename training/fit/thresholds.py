"""Sets the threshold or the quantiles on the validation rows, and then measures the model."""

import dataclasses
import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.errors import DataError
from pipeline_runtime.objectives.metrics import Metrics
from pipeline_runtime.objectives.quantiles import Quantiles
from pipeline_runtime.objectives.ranking import Ranking
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.spec.label import Target
from pipeline_runtime.spec.split import SplitName
from training.fit.loop import diverged
from training.models import Predictor

HELD_OUT: tuple[SplitName, ...] = ("test", "validation")
SplitMetrics = dict[str, dict[str, float]]
P = TypeVar("P", bound=Predictor)


def choose_threshold(
    wanted: Target | str, ranking: Ranking, reporter: Reporter, default: float = 0.5
) -> float:
    """Halfway between the last score that is to be flagged and the first that is not."""
    scores, false, true = ranking.above()
    if not (len(true) and true[-1]):
        reporter.warn(f"No validation row is positive, so the threshold stays at {default:.4g}.")
        return default
    precision, recall = true / (true + false), true / true[-1]
    if not isinstance(wanted, Target):
        at = np.argmax(true / (true + false + true[-1]))
    elif wanted.precision is None:
        at = np.argmax(recall >= (wanted.recall or 0))
    elif (enough := precision >= wanted.precision).any():
        at = np.argmax(recall * enough)
    else:
        at = np.lexsort((recall, precision))[-1]
        reporter.warn(
            f"No threshold gives a precision of {wanted.precision:g} on the validation rows, so "
            "the most precise one is used. Lower `label.threshold`, or improve the model."
        )
    # A row is flagged above the threshold, so rounding must not carry it up to the score.
    middle = np.float32((scores[at] + np.append(scores, 0)[at + 1]) / 2)
    threshold = float(min(middle, np.nextafter(np.float32(scores[at]), np.float32(-1))))
    reporter.info(
        f"Chose the threshold {threshold:.4g}: on the validation rows, precision is "
        f"{precision[at]:.3f} and recall {recall[at]:.3f}."
    )
    return threshold


def decide_and_measure(
    context: JobContext, predictor: P, evaluate: Callable[[SplitName, LabelInfo], Metrics]
) -> tuple[P, SplitMetrics]:
    """The predictor with its threshold or calibration, and its metrics on the held-out rows."""
    if (wanted := context.spec.label.threshold) is not None:
        if not isinstance(wanted, float):
            ranking = evaluate("validation", predictor.label).ranking
            wanted = choose_threshold(wanted, ranking, context.reporter, predictor.label.threshold)
        label = predictor.label.model_copy(update={"threshold": wanted})
        predictor = dataclasses.replace(predictor, label=label)
    if predictor.label.quantiles:
        found = evaluate("validation", predictor.label.model_copy(update={"widening": ()}))
        if not found.result():
            raise DataError("`label.quantiles` needs validation rows, and `split` gives none.")
        label = Quantiles(predictor.label).calibrated(found.sums)
        predictor = dataclasses.replace(predictor, label=label)
    metrics: SplitMetrics = {split: evaluate(split, predictor.label).result() for split in HELD_OUT}
    if not all(math.isfinite(value) for each in metrics.values() for value in each.values()):
        raise diverged("on the held-out rows")
    return predictor, metrics
