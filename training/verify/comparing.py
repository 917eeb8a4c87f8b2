"""Holds what an export serves to what it should, within verify's tolerance."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-5


class Mismatch(Exception):
    pass


def compare(
    subject: str, served: NDArray, trained: NDArray, origins: Sequence[str], unit: float = 1.0
) -> float:
    """The largest difference, in `unit`s, if it is within the tolerance. Ids must be equal."""
    if served.shape != trained.shape:
        raise Mismatch(f"{subject} has shape {served.shape} served, and {trained.shape} trained")
    if served.dtype.kind == "f":
        gaps = np.abs(served.astype(np.float64) - trained)
        wrong = ~(gaps <= TOLERANCE * (unit + np.abs(trained)))  # NaN is wrong too
    else:
        gaps = wrong = served != trained
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0])
        raise Mismatch(
            f"{subject} is {served[at]} when served, but was {trained[at]} in training, for "
            f"{origins[at[0]]}"
        )
    return float(gaps.max(initial=0)) / unit
