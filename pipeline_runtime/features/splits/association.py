"""How much a grouping of rows says about a column."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Groups = NDArray[np.int64]  # each row's group, numbered from 0
Floats = NDArray[np.float64]

NEARLY_ALL = 0.97  # of the label's variance; strong honest features stay well under it
_MOST_CLASSES = 50  # only the commonest classes are measured, to bound the time


def as_numbers(values: pa.Array, is_amount: bool) -> dict[Any, Floats]:
    """An amount's ranks, so that a few huge values don't decide; or 0 and 1 for each class."""
    if is_amount:
        return {None: pc.rank(values, tiebreaker="min").to_numpy().astype(float)}
    coded = values.dictionary_encode()
    classes = coded.indices.to_numpy()
    commonest = np.argsort(-np.bincount(classes))[:_MOST_CLASSES]
    return {coded.dictionary[at].as_py(): (classes == at) * 1.0 for at in commonest}


def dense_ranks(values: pa.Array) -> Groups:
    """A group for each value, in the values' order."""
    return np.asarray(pc.rank(values, tiebreaker="dense").to_numpy().astype(np.int64) - 1)


def explained(groups: Groups, target: Floats) -> float:
    """The share of the target's variance that the other rows of each row's group tell."""
    others = np.bincount(groups)[groups] - 1
    total = np.bincount(groups, target)[groups] - target
    guess = np.where(others > 0, total / np.maximum(others, 1), target.mean())
    return float(1 - np.mean((target - guess) ** 2) / target.var()) if target.var() else 0.0


def explained_overall(groups: Groups, targets: dict[Any, Floats]) -> float:
    weights = [target.var() for target in targets.values()]
    shares = [explained(groups, target) for target in targets.values()]
    return float(np.average(shares, weights=weights)) if sum(weights) else 0.0


def likeness(groups: Groups, target: Floats) -> tuple[float, float]:
    """The target's correlation with the rest of its own group, and with the group before it."""
    sizes, target = np.bincount(groups), (target - target.mean()) / (target.std() or 1)
    totals = np.bincount(groups, target)
    same = np.mean(target * (totals[groups] - target) / np.maximum(sizes[groups] - 1, 1))
    neighbours = np.mean(target * np.roll(totals / np.maximum(sizes, 1), 1)[groups])
    return float(same), float(neighbours)
