"""Turns the label column into what records hold, and finds the rows that have no usable label."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.errors import SpecError
from pipeline_runtime.records.schema import LabelInfo
from pipeline_runtime.rows.tables import column, plain
from pipeline_runtime.spec.label import Label

Mask = NDArray[np.bool_]
_BOOLS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def mask(array: pa.Array) -> Mask:
    """A boolean array in NumPy, with missing as False."""
    return np.asarray(pc.fill_null(array, False).to_numpy(zero_copy_only=False))


def _among(values: pa.Array, listed: Sequence[str], key: str) -> Mask:
    try:
        if pa.types.is_boolean(values.type):
            choices = pa.array([_BOOLS[text.lower()] for text in listed])
        else:
            choices = pa.array(listed, pa.string()).cast(values.type)
    except (KeyError, pa.ArrowInvalid):
        raise SpecError(
            f"`label.{key}` is {list(listed)}, but the label column holds {values.type} values. "
            "Change one of them."
        ) from None
    return mask(pc.is_in(values, choices))


def positives(table: pa.Table, label: Label) -> Mask:
    values = plain(column(table, label.column))
    if label.positive:
        return _among(values, label.positive, "positive")
    if label.above is not None:
        # Compared in the column's own precision, so that 0.1 is not above 0.1.
        if pa.types.is_floating(values.type):
            return mask(pc.greater(values, pa.scalar(label.above, values.type)))
        return mask(pc.greater(values, int(np.floor(label.above))))
    return mask(pc.equal(values.cast(pa.float64(), safe=False), 1))


def faults(table: pa.Table, label: Label) -> list[tuple[Mask, str, str]]:
    """The labelled rows to reject: which, the column, and why."""
    values = plain(column(table, label.column))
    present, found = mask(values.is_valid()), []
    if label.task == "binary" and label.negative:
        listed = positives(table, label) | _among(values, label.negative, "negative")
        why = "is in neither `label.positive` nor `label.negative`"
        found.append((present & ~listed, label.column, why))
    elif label.task == "binary" and not label.positive and label.above is None:
        is_bit = mask(pc.is_in(values.cast(pa.float64(), safe=False), pa.array([0.0, -0.0, 1.0])))
        why = "is not 0 or 1; say what is positive with `label.positive` or `label.above`"
        found.append((present & ~is_bit, label.column, why))
    if label.weight:
        usable = mask(pc.greater_equal(column(table, label.weight), 0))
        found.append((present & ~usable, label.weight, "is not a weight of 0 or more"))
    return found


def class_names(table: pa.Table, label: Label) -> pa.Array:
    return plain(column(table, label.column)).cast(pa.string())


def encode(table: pa.Table, label: Label, info: LabelInfo) -> NDArray[np.int64 | np.float32]:
    """The records' `label` for rows that have one."""
    if label.task == "binary":
        return positives(table, label).astype(np.int64)
    if label.task == "regression":
        return np.asarray(column(table, label.column).to_numpy(), np.float32)
    found = pc.index_in(class_names(table, label), pa.array(info.classes, pa.string()))
    return np.asarray(pc.fill_null(found, -1).to_numpy(), np.int64)
