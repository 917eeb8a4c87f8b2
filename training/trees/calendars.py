"""Finds the calendar features with which a model would only learn single days by heart.

A window has many rows but few days. A weekday then stands for its three or four days and their
accidents, which validation rows of the same days share, and each new day moves the model.
"""

import math
from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.input_pipeline.datasets import Feed
from pipeline_runtime.input_pipeline.shards import Slice, check_shards
from pipeline_runtime.objectives import objective_of
from pipeline_runtime.objectives.objective import Objective
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.spec.pipeline import LABEL, WEIGHT
from training.fit.steps import model_inputs
from training.trees import tables
from training.trees.boosting import Rows
from training.trees.columns import Columns

_FEWEST_DAYS = 14  # with fewer, some weekday has no other day to be tested on
_FOLDS = 3
_MOST_ROWS = 30_000
_MOST_SHARDS = 400  # each is copied whole from an object store
_MOST_CLASSES = 20  # each round grows a tree for each
_ROUNDS = 30
_QUICK = {"learning_rate": 0.25, "num_leaves": 15, "deterministic": True, "force_col_wise": True}
_BETWEEN_DAYS = 0.5  # a column is of the day if days explain this share of its variance


def misleading_features(context: JobContext, dataset: Dataset) -> list[str]:
    """Their names. The run is told of them."""
    schema, objective = dataset.record_schema, objective_of(dataset.record_schema.label)
    dates = [each.date for each in dataset.partitions if each.role == "train"]
    if schema.has_images or objective.width > _MOST_CLASSES or len(dates) < _FEWEST_DAYS:
        return []
    flat = tuple(each for each in schema.features if not (each.is_list or None in each.shape))
    columns = Columns(schema.model_copy(update={"features": flat}))
    # With calendars alone, there would be nothing left to learn from.
    if not 0 < len(columns.calendars) < columns.count:
        return []
    every = dataset.shards["train"]
    shards = every[:: math.ceil(len(every) / _MOST_SHARDS)]
    check_shards(context.store, dataset, ["train"], Reporter())
    share = min(_MOST_ROWS / sum(each.rows for each in shards), 1)
    slices = tuple(Slice(**dict(e), start=0, stop=math.ceil(e.rows * share)) for e in shards)
    sizes = [each.stop for each in slices]
    with Feed(context, dataset.model_copy(update={"shards": {"train": slices}})) as feed:
        (batch,) = feed.in_order("train", sum(sizes))
    for name in columns.renumbered:
        columns.tables |= tables.ranks(name, batch[name].numpy())
    days = [day.toordinal() if (day := dataset.partition_of(e).date) else 0 for e in slices]
    weights = np.broadcast_to(batch.get(WEIGHT, 1.0), sum(sizes)).astype(np.float32)
    rows = Rows(columns(model_inputs(batch, schema)).numpy(), batch[LABEL].numpy(), weights)
    found = misleading(
        objective, rows, np.repeat(days, sizes), columns.calendars, columns.categories
    )
    if names := [columns.names[each] for each in found]:
        context.reporter.info(
            f"The model leaves out {', '.join(names)}: a trial did worse with that on weeks that "
            "it had not trained on."
        )
    return names


def _is_of_the_day(values: NDArray[np.float32], days: NDArray[np.int64]) -> bool:
    values, at = np.nan_to_num(values), np.unique(days, return_inverse=True)[1]
    means = np.bincount(at, values) / np.bincount(at)
    return bool(means[at].var() > _BETWEEN_DAYS * values.var() > 0)


def misleading(
    objective: Objective,
    rows: Rows,
    days: NDArray[np.int64],
    calendars: Sequence[int],
    categories: Sequence[int],
) -> list[int]:
    """Those of `calendars` that raise a quick booster's loss on weeks that it did not train on."""
    is_known = rows.labels >= 0 if objective.label.task == "multiclass" else True
    kept = (rows.weights > 0) & is_known
    matrix, days, weights = rows.matrix[kept], days[kept], rows.weights[kept]
    suspects = [each for each in calendars if _is_of_the_day(matrix[:, each], days)]
    if not suspects or len(np.unique(days)) < _FEWEST_DAYS:
        return []
    folds = np.unique(days // 7, return_inverse=True)[1] % _FOLDS
    targets = objective.boosting_targets(rows.labels[kept])[0]
    settings = _QUICK | objective.boosting_settings(0) | {"verbose": -1}
    splits = [(np.flatnonzero(folds != n), np.flatnonzero(folds == n)) for n in np.unique(folds)]

    def loss(tried: int | None) -> float:
        own = matrix.copy()
        own[:, [each for each in suspects if each != tried]] = 0
        data = lightgbm.Dataset(own, targets, weight=weights, categorical_feature=list(categories))
        found: dict[str, Any] = lightgbm.cv(settings, data, _ROUNDS, splits)
        return next(float(each[-1]) for name, each in found.items() if name.endswith("-mean"))

    without = loss(None)
    return [each for each in suspects if loss(each) > without]
