"""Gives values from any format the treatment that the cells of delimited text get.

A model that was trained on CSV never saw ` UA`, nor a -999 that `null_values` lists.
"""

import contextlib
import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.values.outcome import mask, only, whole
from pipeline_runtime.spec.reading import Reading

_PADDING = r"^( |\xc2\xa0)+|( |\xc2\xa0)+$"
_TEXT = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def null_numbers(reading: Reading) -> set[float]:
    """Those of `null_values` that are numbers."""
    found = set()
    for word in reading.source.null_values:
        with contextlib.suppress(ValueError):
            found.add(float(word))
    return set(filter(math.isfinite, found))


def as_cells(reading: Reading, values: Any) -> Any:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return as_cells(reading, values.cast(kind.value_type))
    if kind in _TEXT and reading.source.trim:
        return pc.replace_substring_regex(values.cast(pa.binary()), _PADDING, "")
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    if is_number and (nulls := null_numbers(reading)):
        listed = pc.is_in(values.cast(pa.float64(), safe=False), pa.array(list(nulls)))
        return only(whole(values), ~mask(listed))
    return values
