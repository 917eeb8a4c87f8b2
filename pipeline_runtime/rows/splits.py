"""Gives each typed row its part: train, validation, test, unlabelled or rejected."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.summary import RowSplit
from pipeline_runtime.rows import labels
from pipeline_runtime.rows.hashing import unit_interval
from pipeline_runtime.rows.tables import FILE, LINE, REJECTED, UNLABELLED, column
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.split import SPLITS

_TRAIN, _VALIDATION, _TEST = range(3)


def split_rows(table: pa.Table, split: RowSplit) -> NDArray[np.uint8]:
    """Each row's index in SPLITS, whether or not it has a label."""
    parts = np.full(table.num_rows, SPLITS.index(split.whole or "train"), np.uint8)
    place = unit_interval([column(table, name) for name in split.key]) if split.key else None
    # Test goes last, so it wins. Its share comes first, so a change to validation leaves it alone.
    for code, rule, start in (
        (_VALIDATION, split.validation, split.test.fraction),
        (_TEST, split.test, 0.0),
    ):
        if rule.column:
            times = column(table, rule.column)
            parts[labels.mask(pc.greater_equal(times, pa.scalar(rule.start, times.type)))] = code
        elif place is not None:
            parts[(place >= start) & (place < start + rule.fraction)] = code
    return parts


def assign_parts(
    table: pa.Table, label: Label, split: RowSplit
) -> tuple[NDArray[np.uint8], list[dict[str, Any]]]:
    """Each row's part, and the file, line, column and reason of each row that this rejects."""
    parts = split_rows(table, split)
    parts[labels.mask(column(table, label.column).is_null())] = UNLABELLED
    faults = labels.faults(table, label)
    for name in filter(None, (split.validation.column, split.test.column)):
        faults.append((labels.mask(column(table, name).is_null()), name, "can't be split by time"))
    rejects = []
    for faulty, name, why in faults:
        at = np.flatnonzero(faulty & (parts < UNLABELLED))
        parts[at] = REJECTED
        found = (column(table, each).take(at).to_pylist() for each in (FILE, LINE, name))
        for file, line, value in zip(*found, strict=True):
            shown = "a missing value" if value is None else repr(value)[:80]
            rejects.append({"file": file, "line": line, "column": name, "reason": f"{shown} {why}"})
    return parts, rejects
