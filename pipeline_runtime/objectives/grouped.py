"""How well scores order the rows within each `label.group`, such as the results of one search."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline_runtime.objectives.outcomes import Floats, Outcomes


class Orders(NamedTuple):
    """One value for each group whose labels differ. In the others, every order is as good."""

    weight: Floats  # the mean of its rows'
    ndcg: Floats
    by_chance: Floats  # the mean NDCG of all its orders
    auc: Floats  # only where labels are 0 or 1

    def mean(self, values: Floats) -> float | None:
        return float(np.average(values, weights=self.weight)) if len(values) else None

    def error(self, values: Floats) -> float:
        """The standard error of `mean`."""
        variance = self.mean(np.square(values - (self.mean(values) or 0))) or 0
        effective = self.weight.sum() ** 2 / np.square(self.weight).sum()
        return math.sqrt(variance / max(effective - 1, 1))


def _run_means(values: Floats, is_first: NDArray[np.bool_]) -> Floats:
    run = np.cumsum(is_first) - 1
    return np.asarray((np.bincount(run, values) / np.bincount(run))[run])


def orders(rows: Outcomes) -> Orders:
    """A row's gain is its label, or 0 if that is negative. Rows that tie share their places."""
    rows = rows[rows.weight > 0]
    assert rows.request is not None
    group, gains = np.unique(rows.request, return_inverse=True)[1], rows.truth.clip(0)
    order, ideal = np.lexsort((-rows.predicted, group)), gains[np.lexsort((-gains, group))]
    group, gains, scores = group[order], gains[order], rows.predicted[order]
    sizes = np.bincount(group)
    firsts = np.cumsum(sizes) - sizes
    place = np.arange(len(group)) - firsts[group]
    kept = ideal[firsts] > ideal[firsts + sizes - 1]

    def summed(values: Floats) -> Floats:
        return np.bincount(group, values)[kept]

    is_new = (place == 0) | (scores != np.roll(scores, 1))
    discounts, count, total = 1 / np.log2(place + 2), sizes[kept], summed(gains)
    best = summed(ideal * discounts)
    disorder = summed(gains * _run_means(place, is_new)) - total * (total - 1) / 2
    return Orders(
        weight=summed(rows.weight[order]) / count,
        ndcg=summed(gains * _run_means(discounts, is_new)) / best,
        by_chance=total / count * summed(discounts) / best,
        auc=1 - disorder / np.maximum(total * (count - total), 1),
    )


def metrics(rows: Outcomes) -> dict[str, float | None]:
    found = orders(rows)
    return {"ndcg": found.mean(found.ndcg), "group_auc": found.mean(found.auc)}
