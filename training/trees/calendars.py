"""Finds the calendar features with which trees would only learn single days by heart.

A window has many rows but few days. A weekday then stands for its three or four days and their
accidents, which validation rows of the same days share, and each new day moves the model.
"""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from training.trees.boosting import Boosting, Rows

_FEWEST_DAYS = 14  # with fewer, some weekday has no other day to be tested on
_FOLDS = 3
_MOST_ROWS = 30_000
_ROUNDS = 30
_QUICK = {"learning_rate": 0.25, "num_leaves": 15, "deterministic": True, "force_col_wise": True}
_BETWEEN_DAYS = 0.5  # a column is of the day if days explain this share of its variance


def _is_of_the_day(values: NDArray[np.float32], days: NDArray[np.int64]) -> bool:
    values, at = np.nan_to_num(values), np.unique(days, return_inverse=True)[1]
    means = np.bincount(at, values) / np.bincount(at)
    return bool(means[at].var() > _BETWEEN_DAYS * values.var() > 0)


def misleading(
    boosting: Boosting, rows: Rows, days: NDArray[np.int64], calendars: Sequence[int]
) -> list[int]:
    """Those of `calendars` that raise a quick booster's loss on weeks that it did not train on."""
    taken = np.random.default_rng(0).permutation(len(days))[:_MOST_ROWS]
    matrix, days, weights = rows.matrix[taken], days[taken], rows.weights[taken]
    suspects = [each for each in calendars if _is_of_the_day(matrix[:, each], days)]
    folds = np.unique(days // 7, return_inverse=True)[1] % _FOLDS
    if not suspects or len(np.unique(days)) < _FEWEST_DAYS:
        return []
    targets = boosting.objective.boosting_targets(rows.labels[taken])[0]
    settings = _QUICK | boosting.objective.boosting_settings(0) | {"verbose": -1}
    splits = [(np.flatnonzero(folds != n), np.flatnonzero(folds == n)) for n in np.unique(folds)]

    def loss(kept: int | None) -> float:
        own = matrix.copy()
        own[:, [each for each in suspects if each != kept]] = 0
        categories = list(boosting.categories)
        data = lightgbm.Dataset(own, targets, weight=weights, categorical_feature=categories)
        found: dict[str, Any] = lightgbm.cv(settings, data, _ROUNDS, splits)
        return next(float(each[-1]) for name, each in found.items() if name.endswith("-mean"))

    without = loss(None)
    return [each for each in suspects if loss(each) > without]
