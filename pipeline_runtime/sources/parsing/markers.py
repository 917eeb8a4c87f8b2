"""`source.null_values` that are numbers or dates match by value: -999 is also -999.0."""

import functools
import math
import re
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.parsing import times
from pipeline_runtime.sources.parsing.outcome import mask, only, whole

_NUMBER = re.compile(r"[+-]?(\d{1,40}\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)


@functools.lru_cache(64)
def have_digits(markers: tuple[str, ...]) -> bool:
    return any(map(str.isdigit, "".join(markers)))


@functools.lru_cache(64)
def _values(markers: tuple[str, ...], kind: Any, decimal_mark: str, timezone: str) -> Any:
    if kind == times.TIMESTAMP:
        each = (times.from_iso(pa.array([marker]), timezone) for marker in markers if marker)
        return pa.array([found.values[0] for found in each if found], kind)
    written = (marker.replace(decimal_mark, ".") for marker in markers)
    numbers = [Decimal(text) for text in written if _NUMBER.fullmatch(text)]
    if pa.types.is_integer(kind):
        bounds = np.iinfo(str(kind))
        ints = [int(each) for each in numbers if bounds.min <= each <= bounds.max]
        return pa.array([each for each in ints if each in numbers], kind)
    wide = [each for each in map(float, numbers) if math.isfinite(each)]
    narrow = pa.array(wide, pa.float64()).cast(pa.float32(), safe=False)
    # A marker that was once a 32-bit float keeps that rounding when it is widened.
    return narrow if kind == pa.float32() else pa.array(wide + narrow.to_pylist(), kind)


def without(values: Any, markers: tuple[str, ...], decimal_mark: str | None, timezone: str) -> Any:
    """Integers, floats or timestamps, with the markers made null."""
    if not len(known := _values(markers, values.type, decimal_mark or ".", timezone)):
        return values
    return only(whole(values), ~mask(pc.is_in(values, known)))
