"""Gives each typed row its part: a split, or the reason why it is in none."""

import datetime as dt
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.summary import RowSplit, SummaryRecipe
from pipeline_runtime.expressions.evaluate import evaluate
from pipeline_runtime.planning.reach import MOST_DAYS_LATE, ONE_DAY, midnight
from pipeline_runtime.rows import labels
from pipeline_runtime.rows.hashing import unit_interval
from pipeline_runtime.rows.labels import Mask
from pipeline_runtime.rows.tables import (
    FILE,
    FILTERED,
    IMMATURE,
    LINE,
    REJECTED,
    SAMPLED_OUT,
    UNLABELLED,
    column,
)
from pipeline_runtime.spec.enrichment import Enrichment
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


def is_too_late(table: pa.Table, rules: Enrichment, day: dt.date) -> Mask:
    times = column(table, str(rules.time))
    start = midnight(rules, day - MOST_DAYS_LATE * ONE_DAY)
    return labels.mask(pc.less(times, pa.scalar(start, times.type)))


def _sample(table: pa.Table, parts: NDArray[np.uint8], label: Label, share: float) -> None:
    """By each row's place in the source, so that a row is kept or not on every night alike."""
    place = unit_interval([column(table, name) for name in (FILE, LINE)])
    is_negative = labels.targets(table, label).to_numpy() == 0
    parts[(parts == _TRAIN) & is_negative & (place >= share)] = SAMPLED_OUT


def assign_parts(
    table: pa.Table, recipe: SummaryRecipe
) -> tuple[NDArray[np.uint8], list[dict[str, Any]]]:
    """Each row's part, and the file, line, column and reason of each row that this rejects."""
    label, split, rules = recipe.label, recipe.split, recipe.rules
    parts = split_rows(table, split)
    parts[labels.mask(column(table, label.column).is_null()) if label else slice(None)] = UNLABELLED
    if rules and rules.time and recipe.labelled_until:
        times, end = column(table, rules.time), midnight(rules, recipe.labelled_until + ONE_DAY)
        parts[labels.mask(pc.greater_equal(times, pa.scalar(end, times.type)))] = IMMATURE
    if rules and rules.filter:
        parts[~labels.mask(evaluate(rules.filter, table))] = FILTERED
    faults = labels.faults(table, label) if label else []
    for name in filter(None, (split.validation.column, split.test.column)):
        faults.append((labels.mask(column(table, name).is_null()), name, "can't be split by time"))
    if rules and rules.time and recipe.day:
        why = f"is over {MOST_DAYS_LATE} days before its partition, too late to look back from"
        faults.append((is_too_late(table, rules, recipe.day), rules.time, why))
    rejects = []
    for faulty, name, why in faults:
        at = np.flatnonzero(faulty & (parts < UNLABELLED))
        parts[at] = REJECTED
        found = (column(table, each).take(at).to_pylist() for each in (FILE, LINE, name))
        for file, line, value in zip(*found, strict=True):
            shown = (
                "a missing value"
                if value is None
                else (str if isinstance(value, dt.datetime) else repr)(value)[:80]
            )
            rejects.append({"file": file, "line": line, "column": name, "reason": f"{shown} {why}"})
    if label and recipe.negatives < 1:
        _sample(table, parts, label, recipe.negatives)
    return parts, rejects
