"""What every conversion gives, and the small Arrow idioms that they share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Fault = tuple[Mask, str]  # the rows, and what follows each one's value in its reason


class Converted(NamedTuple):
    values: Any
    faults: tuple[Fault, ...] = ()
    warnings: tuple[str, ...] = ()


class Ambiguous(Exception):
    """A value has two readings, and nothing in its file settles which is meant."""

    def __init__(self, value: str, message: str) -> None:
        super().__init__(message)
        self.value = value


class Unsupported(Exception):
    """The file's type for a column can't become the declared one."""


def whole(column: Any) -> Any:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def mask(flags: Any) -> Mask:
    """Arrow booleans in NumPy, with null as false."""
    flags = whole(flags)
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def matches(text: Any, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def only(values: Any, kept: Mask) -> Any:
    """The values, null where they are not kept."""
    return (
        values if kept.all() else pc.if_else(pa.array(kept), values, pa.scalar(None, values.type))
    )


def first(values: Any, among: Mask) -> Any:
    return values[int(among.argmax())].as_py()


def by_distinct(text: Any, convert: Callable[[Any], Converted]) -> Converted:
    """Convert each distinct value once."""
    encoded = whole(text).dictionary_encode()
    values, faults, warnings = convert(encoded.dictionary)
    at = encoded.indices
    spread = tuple((mask(pa.array(rows).take(at)), why) for rows, why in faults if rows.any())
    return Converted(values.take(at), spread, warnings)
