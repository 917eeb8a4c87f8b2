"""When numbers are too large and too close together for a float to tell apart."""

import numpy as np
from numpy.typing import NDArray

_STEPS_NEEDED = 1000  # floats across the values' spread, so that rounding is lost in any noise


def loses_spread(spread: float, size: float, dtype: str) -> bool:
    """Whether floats of this type lie too far apart near `size`."""
    return 0 < spread < abs(size) * float(np.finfo(dtype).eps) * _STEPS_NEEDED


def are_crowded(distinct: NDArray[np.float64], dtype: str) -> bool:
    """The same for sorted values. It takes their middle half, which a stray 0 does not widen."""
    quarter = len(distinct) // 4
    middle = distinct[quarter : len(distinct) - quarter]
    return len(middle) > 1 and loses_spread(middle[-1] - middle[0], middle[-1], dtype)


def need_64_bits(distinct: NDArray[np.float64]) -> bool:
    is_rounded = bool((distinct.astype(np.float32) != distinct).any())
    return is_rounded and are_crowded(distinct, "float32")
