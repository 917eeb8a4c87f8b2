"""`task: recommend`. A candidate's score is the probability that its entity will want it."""

import numpy as np
from numpy.typing import NDArray

from pipeline_runtime.objectives.binary import Binary


class Recommend(Binary):
    """It learns as a binary task does. `training.evaluation.lists` measures the lists."""


def best(entities: NDArray, scores: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """The places of each entity's highest scores, best first, and the rank of each from 0.

    Of equal scores, the earlier wins. Lists are measured and served by this one rule.
    """
    order = np.lexsort([-scores, entities])
    ranks = np.arange(len(order)) - np.searchsorted(entities[order], entities[order])
    return order[ranks < count], ranks[ranks < count]
