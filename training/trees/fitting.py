"""The trainer of trees. It boosts them from a dataset's records, and compiles them."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import keras
import lightgbm
import numpy as np
import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.model import ForestSummary
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.input_pipeline.datasets import Feed
from pipeline_runtime.input_pipeline.shards import check_shards
from pipeline_runtime.objectives import objective_of
from pipeline_runtime.objectives.metrics import Metrics
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.enrichment import DAYS_AHEAD
from pipeline_runtime.spec.pipeline import LABEL, WEIGHT
from pipeline_runtime.spec.split import SPLITS, SplitName
from training.fit.checkpoints import Checkpoints
from training.fit.class_weights import class_weights, with_weights_undone
from training.fit.steps import model_inputs
from training.fit.thresholds import decide_and_measure
from training.models import Fitted, Predictor
from training.models.memory import machine_bytes
from training.trees import calendars, tables
from training.trees.boosting import MEMBERS, Boosting, Rows, blend, raw_outputs
from training.trees.columns import Columns
from training.trees.forest import Forest
from training.trees.nodes import Booster
from training.verify.comparing import TOLERANCE

_BATCH = 16_384  # rows read at once
_CHECKED_ROWS = 512  # on which the exported forest is compared with LightGBM
_HISTORY_POINTS = 20  # rounds whose losses are recorded
_MOST_MEANS = 8  # for each id. With more classes or tags, there are none
_BYTES_PER_VALUE = 9  # a float, its copy among the usable rows, and LightGBM's bin
_BYTES_PER_OUTPUT = 16  # a row's score, gradient and Hessian


def _require_room(dataset: Dataset, columns: int, width: int) -> None:
    """The estimate is on the low side, so that what would fit is not refused."""
    rows = sum(getattr(dataset.counts, split) for split in SPLITS)
    needed = rows * (columns * _BYTES_PER_VALUE + width * _BYTES_PER_OUTPUT)
    if needed > (room := machine_bytes()):
        raise SpecError(
            f"Trees hold all {rows:,} rows in memory, which takes at least {needed / 1e9:,.1f} GB, "
            f"and this machine has {room / 1e9:,.1f} GB. Use `model: {{kind: mlp}}`, which streams "
            "them, or lower `window` or `sample.negatives`."
        )


class _Grower:
    """Holds every row of the dataset in memory."""

    def __init__(
        self,
        context: JobContext,
        dataset: Dataset,
        network: keras.Model | None,
        left_out: Sequence[str],
    ) -> None:
        """`left_out` are the features that no tree may split on."""
        self._schema, self._network = dataset.record_schema, network
        self._columns = columns = Columns(self._schema)
        self._is_forecast = DAYS_AHEAD in context.spec.enrichment.made
        self.objective = objective_of(self._schema.label)
        _require_room(dataset, columns.count, self.objective.width)
        self.boosting = Boosting(context.spec, self.objective, columns.categories, columns.count)
        asked = context.spec.training.class_weights
        self.class_weights = class_weights(asked, self._schema.label, context.reporter)
        check_shards(context.store, dataset, SPLITS, context.reporter)
        self._networks: dict[SplitName, list[np.ndarray]] = {}  # its outputs on held-out rows
        with Feed(context, dataset) as feed:
            for name in columns.renumbered:
                ids = [batch[name].numpy() for batch in feed.in_order("train", _BATCH)]
                columns.tables |= tables.ranks(name, np.concatenate(ids))
            self.rows = {split: self._read(feed, split) for split in SPLITS}
            self._checked = model_inputs(
                next(iter(feed.in_order("train", _CHECKED_ROWS))), self._schema
            )
        train, _ = self.usable("train")
        if not len(train.labels):
            raise DataError("Every training row has weight 0. Check `label.weight`.")
        train.matrix[:, np.isin(columns.names, left_out)] = 0
        self.train = self._with_tables(train)
        del self.rows["train"]
        self.rows = {
            split: self._started(rows._replace(matrix=np.asarray(columns.with_means(rows.matrix))))
            for split, rows in self.rows.items()
        }

    def _read(self, feed: Feed, split: SplitName) -> Rows:
        count, label = feed.reader(split).rows, self._schema.label
        matrix = np.empty((count, self._columns.count), np.float32)
        rows = Rows(
            matrix, np.empty((count, *label.shape), label.dtype), np.ones(count, np.float32)
        )
        for n, batch in enumerate(feed.in_order(split, _BATCH) if count else ()):
            at, features = slice(n * _BATCH, (n + 1) * _BATCH), model_inputs(batch, self._schema)
            rows.matrix[at] = self._columns(features)
            rows.labels[at], rows.weights[at] = batch[LABEL], batch.get(WEIGHT, 1.0)
            if self._network and split != "train":
                self._networks.setdefault(split, []).append(np.mean(self._network(features), 1))
        return rows

    def _with_tables(self, train: Rows) -> Rows:
        """Learn the linear model and the label's means, and give the training rows theirs."""
        label, columns = self._schema.label, self._columns
        targets = self.objective.boosting_targets(train.labels).T
        if label.task == "regression":
            targets = targets[:, :1]
        elif label.classes and not label.shape:
            targets = targets == np.arange(len(label.classes))
        # Without each series' level, a start in logarithms would fit the large labels alone, and
        # boosting would stop before it had learnt the small ones.
        has_start = label.loss in ("squared", "absolute") or self._is_forecast
        if label.task == "regression" and has_start:
            columns.tables |= self._linear_model(train, targets[:, 0])
        if targets.shape[1] <= _MOST_MEANS:
            found, own = tables.target_means(
                train.matrix, columns.categories, targets, train.weights
            )
            columns.tables |= found
            train = train._replace(matrix=np.hstack([train.matrix, *own]))
        return self._started(train)

    def _linear_model(self, train: Rows, targets: Any) -> tables.Tables:
        numbers, calendars = self._columns.numbers, self._columns.calendars
        labels = (targets, train.weights, self._schema.label.loss)
        if self._is_forecast:
            trends = numbers
        else:
            trends = tables.lasting_trends(train.matrix, numbers, calendars, *labels)
        return tables.linear_model(train.matrix, numbers, trends, *labels)

    def _started(self, rows: Rows) -> Rows:
        if "linear" not in self._columns.tables:
            return rows
        return rows._replace(start=self._columns.start(rows.matrix).numpy())

    def usable(self, split: SplitName) -> tuple[Rows, Any]:
        """The rows that can be learnt from, and their places. With class weights, of mean 1."""
        rows, label = self.rows[split], self._schema.label
        weights = rows.weights
        if label.classes and not label.shape:  # -1 is a class that the transform has not seen
            weights = weights * (rows.labels >= 0)
        if self.class_weights is not None:
            weights = weights * self.class_weights[rows.labels]
        kept = slice(None) if weights.all() else weights > 0
        weights = weights[kept] / (weights[kept].mean() if weights.any() else 1)
        start = None if rows.start is None else rows.start[kept]
        return Rows(rows.matrix[kept], rows.labels[kept], weights, start), kept

    def outputs(self, members: Sequence[Sequence[Any]], split: SplitName) -> np.ndarray:
        """Each member's raw outputs on held-out rows, and then the network's."""
        rows = self.rows[split]
        found = np.array([raw_outputs(each, rows.matrix) for each in members])
        found[:, :, 0] += 0 if rows.start is None else rows.start
        return np.vstack([found, [np.vstack(self._networks[split])]]) if self._network else found

    def measure(self, raw: np.ndarray, rows: Rows, label: LabelInfo) -> Metrics:
        metrics = Metrics(label)
        scores = objective_of(label).scores(tf, tf.constant(raw[:, None], tf.float32))
        metrics.add(scores, rows.labels, rows.weights)
        return metrics

    def compiled(self, members: Sequence[Sequence[Any]], shares: Sequence[float]) -> Forest:
        """Verify holds the export to this model, and here it is held to LightGBM."""
        width, rest = self.objective.width, float(sum(shares[len(members) :]))
        boosters = [
            Booster(each.model_to_string(), share, range(at, at + width // len(member)))
            for member, share in zip(members, shares, strict=False)
            for at, each in enumerate(member)
        ]
        forest = Forest(boosters, self._columns, width, self._network, rest)
        matrix = self._columns(self._checked).numpy()
        outputs = [raw_outputs(each, matrix) for each in members]
        theirs = np.tensordot(shares[: len(members)], outputs, 1)
        theirs[:, 0] += (1 - rest) * self._columns.start(matrix).numpy()
        if self._network:
            theirs += rest * np.mean(self._network(self._checked), 1)
        ours = forest(self._checked).numpy()[:, 0]
        if not np.allclose(ours, theirs, TOLERANCE, TOLERANCE):
            raise HeadraceError(
                f"The compiled trees differ from LightGBM's by {np.abs(ours - theirs).max():.3g}, "
                "so no model was stored. Install the LightGBM that `headrace[trees]` asks for."
            )
        return forest


def fit(
    context: JobContext,
    dataset: Dataset,
    warm_start: str | None,
    checkpoints: Checkpoints,
    on_epoch: Callable[[dict[str, Any]], None],
    network: Fitted | None = None,
) -> Fitted:
    """Trees neither warm start nor resume. The history is of the first booster's rounds."""
    began, label = time.monotonic(), dataset.record_schema.label
    left_out = calendars.misleading_features(context, dataset)
    grower = _Grower(context, dataset, network.predictor.model if network else None, left_out)
    usable, kept = grower.usable("validation")
    validation = usable if len(usable.labels) else None
    count, members = context.spec.model.ensemble or len(MEMBERS), []
    losses: list[float] = []
    for member in range(count):
        context.reporter.progress(member, count, f"boosting, member {member + 1} of {count}")
        try:
            members.append(grower.boosting.boost(member, grower.train, validation, losses=losses))
        except lightgbm.basic.LightGBMError as error:
            if not context.spec.model.params:
                raise
            raise SpecError(f"LightGBM refused `model.params`: {error}") from None
    count += network is not None
    shares = [1 / count] * count
    if validation:
        outputs = list(grower.outputs(members, "validation")[:, kept])
        shares = list(blend(outputs, lambda raw: _loss(grower, raw, usable)))
    seconds, forest = time.monotonic() - began, grower.compiled(members, shares)
    kind = "blend" if network else "trees"
    trees = Predictor(forest, kind, with_weights_undone(label, grower.class_weights))

    def evaluate(split: SplitName, decided: LabelInfo) -> Metrics:
        if not len((rows := grower.rows[split]).labels):
            return Metrics(decided)
        return grower.measure(
            np.tensordot(shares, grower.outputs(members, split), 1), rows, decided
        )

    trees, metrics = decide_and_measure(context, trees, evaluate)
    shown = range(len(losses))[:: math.ceil(len(losses) / _HISTORY_POINTS) or 1]
    history = tuple({"epoch": at + 1, "validation_loss": losses[at]} for at in shown)
    for entry in history:
        on_epoch(entry)
    share = f" The network's share of the blend is {shares[-1]:.0%}." if network else ""
    context.reporter.info(f"Boosted {forest.trees:,} trees, on the CPU.{share}")
    summary = ForestSummary(trees=forest.trees, seconds=round(seconds, 3))
    rounds = [[each.current_iteration() for each in member] for member in members]

    def refit(more: Dataset) -> Predictor:
        """The same blend, boosted anew on this dataset's training rows for as many rounds."""
        anew = _Grower(context, more, network.refit(more).model if network else None, left_out)
        boosted = [anew.boosting.boost(n, anew.train, None, each) for n, each in enumerate(rounds)]
        return dataclasses.replace(trees, model=anew.compiled(boosted, shares))

    return Fitted(trees, metrics, history, summary, refit)


def _loss(grower: _Grower, raw: np.ndarray, rows: Rows) -> float:
    losses = grower.objective.losses(tf, tf.constant(raw[:, None], tf.float32), rows.labels, 0.0)
    return float(rows.weights @ np.sum(losses, (1, 2)))
