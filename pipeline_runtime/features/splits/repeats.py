"""Tells rows that are alike by nature, such as one shop's sales, from copies of one row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.row_hashes import hash_values, unit_interval
from pipeline_runtime.objectives.labels import mask

_GLANCE = 4096  # a sample of this many rows shows cheaply whether any are alike
# With so few combinations of categories, new rows will repeat them, so repeats are no leak.
_FEW_KINDS = 100
_ROWS_PER_KIND = 5  # with fewer, holding kinds out is much like holding rows out
_VARYING = 0.1  # the share of the rows whose kind has several labels; copies have one
_LARGE_KIND = 0.05  # of the rows. One such kind would be half of a test, or missing from it
_LARGE_ROWS = 20
_MEASURED = (pa.types.is_floating, pa.types.is_timestamp, pa.types.is_list, pa.types.is_binary)


def are_alike_by_nature(columns: Sequence[pa.Array], label: pa.Array) -> bool:
    """Whether most rows have the same columns as others, and yet each is its own observation."""
    glance = unit_interval([each[:_GLANCE] for each in columns])
    if len(np.unique(glance)) >= (1 - _LARGE_KIND / 2) * len(glance):
        return False
    keys = unit_interval(columns)
    _, first, kinds = np.unique(keys, return_index=True, return_inverse=True)
    are_categories = not any(is_kind(each.type) for each in columns for is_kind in _MEASURED)
    if are_categories and 1 < len(first) <= min(_FEW_KINDS, len(keys) / 2):
        return True
    labels, is_labelled = hash_values(label), mask(label.is_valid())
    one = np.zeros(len(first), np.uint64)
    one[kinds[is_labelled]] = labels[is_labelled]
    varies = np.bincount(kinds, is_labelled & (labels != one[kinds])) > 0
    if np.bincount(kinds)[varies].max(initial=0) >= max(_LARGE_KIND * len(keys), _LARGE_ROWS):
        return True
    return len(first) <= len(keys) / _ROWS_PER_KIND and bool(varies[kinds].mean() >= _VARYING)
