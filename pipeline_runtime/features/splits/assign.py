"""Gives each typed row its part: a split, or the reason why it is in none."""

import datetime as dt
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.row_files import (
    FILE,
    FILTERED,
    IMMATURE,
    LINE,
    REJECTED,
    SAMPLED_OUT,
    UNLABELLED,
    column,
    plain,
)
from pipeline_runtime.artifacts.row_hashes import unit_interval
from pipeline_runtime.artifacts.summary import RowSplit, SummaryRecipe
from pipeline_runtime.features.splits.groups import groupings
from pipeline_runtime.features.splits.repeats import are_alike_by_nature
from pipeline_runtime.objectives import labels
from pipeline_runtime.objectives.labels import Mask
from pipeline_runtime.planning.point_in_time import MOST_DAYS_LATE, ONE_DAY, midnight
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.expressions.evaluate import evaluate
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.split import SPLITS

_TRAIN, _VALIDATION, _TEST = range(3)
_ROWS_TO_FIND_GROUPS = 20_000  # more would slow every partition's summary


def split_rows(table: pa.Table, split: RowSplit) -> NDArray[np.uint8]:
    """Each row's index in SPLITS, whether or not it has a label."""
    parts = np.full(table.num_rows, SPLITS.index(split.whole or "train"), np.uint8)
    place = unit_interval([column(table, name) for name in split.key]) if split.key else None
    # The test rule is applied last, so it wins a row that both match. Its range of hashes starts at
    # 0, so a change to validation moves no test row.
    for code, rule, start in (
        (_VALIDATION, split.validation, split.test.fraction),
        (_TEST, split.test, 0.0),
    ):
        if rule.column and rule.start:
            times = column(table, rule.column)
            parts[labels.mask(pc.greater_equal(times, pa.scalar(rule.start, times.type)))] = code
        elif place is not None:
            parts[(place >= start) & (place < start + rule.fraction)] = code
    return parts


def split_for(table: pa.Table, recipe: SummaryRecipe) -> RowSplit:
    """Rows that are alike by nature go by their line too, or whole kinds would be held out."""
    split = recipe.split
    if not (split.is_default and recipe.label and table.num_rows):
        return split
    key = [column(table, name) for name in split.key]
    if are_alike_by_nature(key, column(table, recipe.label.column)):
        return split.model_copy(update={"key": (*split.key, LINE)})
    return split


def torn_groups(table: pa.Table, split: RowSplit, label: Label | None) -> str | None:
    """The column, if any, whose groups the default key would put in both training and test."""
    if not (label and split.is_default and split.test.fraction) or LINE in split.key:
        return None
    first = table.slice(0, _ROWS_TO_FIND_GROUPS)
    first = first.filter(first[label.column].is_valid())
    columns = {name: plain(column(first, name)) for name in split.key}
    found = groupings(columns, labels.targets(first, label), label.task == "regression")
    return next((each.column for each in found if each.fixes_label and each.has_near_copies), None)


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
    for name in (r.column for r in (split.validation, split.test) if r.column and not r.latest):
        faults.append((labels.mask(column(table, name).is_null()), name, "can't be split by time"))
    if rules and rules.time and recipe.day:
        why = f"is over {MOST_DAYS_LATE} days before its partition, too late to look back from"
        faults.append((is_too_late(table, rules, recipe.day), rules.time, why))
    # Only rows that are used can be rejected. With `entities`, those are the unlabelled events.
    are_events = rules and rules.entities and not label
    is_used = parts == UNLABELLED if are_events else parts < UNLABELLED
    rejects = []
    for faulty, name, why in faults:
        at = np.flatnonzero(faulty & is_used)
        parts[at], is_used[at] = REJECTED, False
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
