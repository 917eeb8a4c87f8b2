"""Turns the label column into what records hold, and finds the rows that have no usable label."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.row_files import column, plain
from pipeline_runtime.artifacts.row_hashes import hash_rows
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.objectives import OBJECTIVES, objective_of
from pipeline_runtime.spec.label import Label

Mask = NDArray[np.bool_]


def mask(array: pa.Array) -> Mask:
    """A boolean array in NumPy, with missing as False."""
    return np.asarray(pc.fill_null(array, False).to_numpy(zero_copy_only=False))


def plain_class(value: str) -> str:
    """A label's value without what differs between spellings: `Yes`, `'yes'` and `yes.` are one."""
    return value.casefold().strip(" \t'\"").rstrip(". ")


def faults(table: pa.Table, label: Label) -> list[tuple[Mask, str, str]]:
    """The labelled rows to reject: which, the column, and why."""
    values = plain(column(table, label.column))
    present, found = mask(values.is_valid()), []
    if fault := OBJECTIVES[label.task].fault(values, label):
        found.append((present & mask(fault[0]), label.column, fault[1]))
    if label.weight:
        usable = mask(pc.greater_equal(column(table, label.weight), 0))
        found.append((present & ~usable, label.weight, "is not a weight of 0 or more"))
    for name in label.group:
        found.append((present & mask(column(table, name).is_null()), name, "is in no group"))
    return found


def requests(table: pa.Table, label: Label) -> NDArray[np.uint64] | None:
    """Equal for the rows of one `label.group`."""
    return hash_rows([column(table, name) for name in label.group]) if label.group else None


def targets(table: pa.Table, label: Label) -> pa.Array:
    """What is predicted: 0 or 1, an amount, or the names of classes."""
    return OBJECTIVES[label.task].targets(plain(column(table, label.column)), label)


def encode(table: pa.Table, label: Label, info: LabelInfo) -> NDArray[Any]:
    """The records' `label` for rows that have one."""
    encoded = objective_of(info).encode(targets(table, label))
    return (encoded - info.offset if info.offset else encoded).astype(info.dtype, copy=False)
