"""Trims text from any format as the cells of delimited text are trimmed.

A model that was trained on CSV never saw ` UA`.
"""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.spec.read_options import ReadOptions

_PADDING = r"^( |\xc2\xa0)+|( |\xc2\xa0)+$"
_TEXT = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def as_cells(read_options: ReadOptions, values: Any) -> Any:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return as_cells(read_options, values.cast(kind.value_type))
    if kind in _TEXT and read_options.source.trim:
        return pc.replace_substring_regex(values.cast(pa.binary()), _PADDING, "")
    return values
