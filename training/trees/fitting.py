"""The trainer of trees. It boosts them from a dataset's records, and compiles them."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.model import ForestSummary
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.errors import DataError, HeadraceError
from pipeline_runtime.input_pipeline.datasets import Feed
from pipeline_runtime.input_pipeline.shards import check_shards
from pipeline_runtime.objectives import objective_of
from pipeline_runtime.objectives.metrics import Metrics
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.pipeline import LABEL, WEIGHT
from pipeline_runtime.spec.split import SPLITS, SplitName
from training.fit.checkpoints import Checkpoints
from training.fit.class_weights import class_weights, with_weights_undone
from training.fit.steps import model_inputs
from training.fit.thresholds import decide_and_measure
from training.models import Fitted, Predictor
from training.trees.boosting import MEMBERS, Boosting, Rows, blend, raw_outputs
from training.trees.columns import Columns
from training.trees.forest import Forest
from training.trees.nodes import Booster
from training.verify.comparing import TOLERANCE

_BATCH = 16_384  # rows read at once
_CHECKED_ROWS = 512  # on which the exported forest is compared with LightGBM
_HISTORY_POINTS = 20  # rounds whose losses are recorded


class _Grower:
    """Holds every row of the dataset in memory, at four bytes for each value."""

    def __init__(self, context: JobContext, dataset: Dataset) -> None:
        self._schema = dataset.record_schema
        self._columns, self.objective = Columns(self._schema), objective_of(self._schema.label)
        self.boosting = Boosting(context.spec, self.objective, self._columns.categories)
        asked = context.spec.training.class_weights
        self.class_weights = class_weights(asked, self._schema.label, context.reporter)
        check_shards(context.store, dataset, SPLITS, context.reporter)
        with Feed(context, dataset) as feed:
            self.rows = {split: self._read(feed, split) for split in SPLITS}
            self._checked = model_inputs(
                next(iter(feed.in_order("train", _CHECKED_ROWS))), self._schema
            )

    def _read(self, feed: Feed, split: SplitName) -> Rows:
        count, label = feed.reader(split).rows, self._schema.label
        matrix = np.empty((count, self._columns.count), np.float32)
        rows = Rows(
            matrix, np.empty((count, *label.shape), label.dtype), np.ones(count, np.float32)
        )
        for n, batch in enumerate(feed.in_order(split, _BATCH) if count else ()):
            at = slice(n * _BATCH, (n + 1) * _BATCH)
            rows.matrix[at] = self._columns(model_inputs(batch, self._schema))
            rows.labels[at], rows.weights[at] = batch[LABEL], batch.get(WEIGHT, 1.0)
        return rows

    def usable(self, split: SplitName) -> Rows | None:
        """The rows that can be learnt from, with class weights. Their mean weight is 1."""
        rows, label = self.rows[split], self._schema.label
        weights = rows.weights
        if label.classes and not label.shape:  # -1 is a class that the transform has not seen
            weights = weights * (rows.labels >= 0)
        if self.class_weights is not None:
            weights = weights * self.class_weights[rows.labels]
        if not weights.any():
            if split == "train":
                raise DataError("Every training row has weight 0. Check `label.weight`.")
            return None
        kept = slice(None) if weights.all() else weights > 0
        return Rows(rows.matrix[kept], rows.labels[kept], weights[kept] / weights[kept].mean())

    def measure(self, raw: np.ndarray, rows: Rows, label: LabelInfo) -> Metrics:
        metrics = Metrics(label)
        scores = objective_of(label).scores(tf, tf.constant(raw[:, None], tf.float32))
        metrics.add(scores, rows.labels, rows.weights)
        return metrics

    def compiled(self, members: Sequence[Sequence[Any]], shares: Sequence[float]) -> Forest:
        """Verify holds the export to this model, and here it is held to LightGBM."""
        width = self.objective.width
        boosters = [
            Booster(each.model_to_string(), share, range(at, at + width // len(member)))
            for member, share in zip(members, shares, strict=True)
            for at, each in enumerate(member)
        ]
        with tf.device("/CPU:0"):
            forest = Forest(boosters, self._columns, width)
            ours = forest(self._checked).numpy()[:, 0]
        theirs = _blended(members, shares, self._columns(self._checked).numpy())
        if not np.allclose(ours, theirs, TOLERANCE, TOLERANCE):
            raise HeadraceError(
                f"The compiled trees differ from LightGBM's by {np.abs(ours - theirs).max():.3g}, "
                "so no model was stored. Install the LightGBM that `headrace[trees]` asks for."
            )
        return forest


def _blended(members: Sequence[Any], shares: Sequence[float], matrix: np.ndarray) -> np.ndarray:
    return np.tensordot(shares, [raw_outputs(member, matrix) for member in members], 1)


def fit(
    context: JobContext,
    dataset: Dataset,
    warm_start: str | None,
    checkpoints: Checkpoints,
    on_epoch: Callable[[dict[str, Any]], None],
) -> Fitted:
    """Trees neither warm start nor resume. The history is of the first booster's rounds."""
    grower, label = _Grower(context, dataset), dataset.record_schema.label
    train, validation, began = grower.usable("train"), grower.usable("validation"), time.monotonic()
    assert train
    count, members = context.spec.model.ensemble or len(MEMBERS), []
    losses: list[float] = []
    for member in range(count):
        context.reporter.progress(member, count, f"boosting, member {member + 1} of {count}")
        members.append(grower.boosting.boost(member, train, validation, losses=losses))
    shares = [1 / count] * count
    if held := validation:
        outputs = [raw_outputs(member, held.matrix) for member in members]
        shares = list(blend(outputs, lambda raw: _loss(grower, raw, held)))
    seconds, forest = time.monotonic() - began, grower.compiled(members, shares)
    trees = Predictor(forest, "trees", with_weights_undone(label, grower.class_weights))

    def evaluate(split: SplitName, decided: LabelInfo) -> Metrics:
        if not len((rows := grower.rows[split]).labels):
            return Metrics(label)
        return grower.measure(_blended(members, shares, rows.matrix), rows, decided)

    trees, metrics = decide_and_measure(context, trees, evaluate)
    shown = range(len(losses))[:: math.ceil(len(losses) / _HISTORY_POINTS) or 1]
    history = tuple({"epoch": at + 1, "validation_loss": losses[at]} for at in shown)
    for entry in history:
        on_epoch(entry)
    context.reporter.info(f"Boosted {forest.trees:,} trees, on the CPU.")
    summary = ForestSummary(trees=forest.trees, seconds=round(seconds, 3))
    rounds = [[each.current_iteration() for each in member] for member in members]
    refit = functools.partial(_refit, context, trees, rounds, shares)
    return Fitted(trees, metrics, history, summary, refit)


def _loss(grower: _Grower, raw: np.ndarray, rows: Rows) -> float:
    losses = grower.objective.losses(tf, tf.constant(raw[:, None], tf.float32), rows.labels, 0)
    return float(rows.weights @ np.sum(losses, (1, 2)))


def _refit(
    context: JobContext,
    first: Predictor,
    rounds: Sequence[Sequence[int]],
    shares: Sequence[float],
    dataset: Dataset,
) -> Predictor:
    """The same blend, boosted anew on this dataset's training rows for as many rounds."""
    grower = _Grower(context, dataset)
    train = grower.usable("train")
    assert train
    members = [grower.boosting.boost(n, train, None, each) for n, each in enumerate(rounds)]
    return dataclasses.replace(first, model=grower.compiled(members, shares))
