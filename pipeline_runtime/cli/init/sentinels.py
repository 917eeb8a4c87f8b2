"""Numbers that stand for no reading, such as a sensor's -200."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_FEWEST_ROWS = 3  # one or two may be outliers
_FEWEST_OTHERS = 8  # fewer distinct values are codes, and say nothing of a range
_TRIMMED = 0.01  # of the other values at each end, so that an outlier does not close the gap
_NEGATIVE = re.compile(r"-(9+(\.9+)?|[1-9]00+|7{3,}|8{3,}|32768|32767)")
_POSITIVE = re.compile(r"99+(\.9+)?|32767|65535")
# How far a sentinel must lie from the other values, in multiples of their range. A positive one
# must lie further, since 999 is also a likely price.
_NEGATIVE_GAP = 1.0
_POSITIVE_GAP = 3.0


def _text(value: float) -> str:
    return f"{value:.7g}"


def _of_column(values: Any) -> set[str]:
    distinct, counts = np.unique(values.drop_null().to_numpy(), return_counts=True)
    if len(distinct) <= _FEWEST_OTHERS:
        return set()
    ends = {at for at in (0, 1, len(distinct) - 2, len(distinct) - 1) if counts[at] >= _FEWEST_ROWS}
    round_ends = [
        at
        for at in ends
        if (_NEGATIVE if distinct[at] < 0 else _POSITIVE).fullmatch(_text(distinct[at]))
    ]
    others = np.delete(distinct, round_ends).astype(float)
    low, high = np.quantile(others, [_TRIMMED, 1 - _TRIMMED])
    found = set()
    for value in distinct[round_ends].astype(float):
        if value < 0:
            # If no other value is negative, -99 and below are sentinels at any distance.
            is_far = others[0] - value > _NEGATIVE_GAP * (high - low) or (
                others[0] >= 0 and value <= -99
            )
        else:
            is_far = value - others[-1] > _POSITIVE_GAP * (high - low)
        if is_far:
            found.add(_text(value))
    return found


def _holds(values: Any, marker: str) -> Any:
    """The rows with this value, as `source.null_values` would match it."""
    numbers = values.cast("float64", safe=False)
    return pc.is_in(numbers, pa.array([float(marker), float(np.float32(marker))]))


def find(columns: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each such number, with the columns in which it stands for no reading."""
    found: dict[str, list[str]] = {}
    for name, values in columns.items():
        for marker in sorted(_of_column(values)):
            found.setdefault(marker, []).append(name)
    return found


def real_in(marker: str, columns: Mapping[str, Any]) -> str | None:
    """A column in which the number lies among the others, and so is a value."""
    for name, values in columns.items():
        rows = _holds(values, marker)
        others = values.filter(pc.invert(rows)).drop_null().to_numpy().astype(float)
        if pc.any(rows).as_py() and len(others):
            margin = 0.1 * np.ptp(others) if float(marker) > 0 or others.min() < 0 else 0
            if others.min() - margin <= float(marker) <= others.max() + margin:
                return name
    return None


def without(values: Any, marker: str) -> Any:
    return pc.if_else(_holds(values, marker), None, values)
