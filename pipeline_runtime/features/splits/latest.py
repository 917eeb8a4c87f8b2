"""Finds where `{column: NAME, latest: F}` begins, so that it holds out a share of the rows."""

import datetime as dt
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.row_files import UNLABELLED, column
from pipeline_runtime.artifacts.summary import RowRule, RowSplit, SummaryRecipe
from pipeline_runtime.features.splits.assign import assign_parts

_POINTS = 4096  # kept of each file's times, so that memory does not grow with its rows
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


def with_starts(recipe: SummaryRecipe, tables: Iterable[pa.Table]) -> RowSplit:
    """The split, with the time at which each such rule begins among the labelled rows."""
    split = recipe.split
    rules = {"test": split.test, "validation": split.validation}
    points: dict[str, list[np.ndarray]] = {str(e.column): [] for e in rules.values() if e.latest}
    unsplit = recipe.model_copy(update={"split": RowSplit(), "negatives": 1})
    for table in tables if points else ():
        usable = assign_parts(table, unsplit)[0] < UNLABELLED
        for name, found in points.items():
            times = np.sort(column(table, name).filter(usable).drop_null().cast("int64"))
            at = np.unique(np.linspace(0, len(times), _POINTS, endpoint=False).astype(np.int64))
            if len(times):
                found.append(np.stack([times[at], np.diff(at, append=len(times))]))
    end = None
    for name, rule in rules.items():
        if rule.latest and (found := points[str(rule.column)]):
            times, rows = np.concatenate(found, 1)
            rule = rules[name] = _started(rule, times, rows, end)
        end = rule.start if rule.column == split.validation.column else None
    return split.model_copy(update=rules)


def _started(
    rule: RowRule, times: np.ndarray, rows: np.ndarray, end: dt.datetime | None
) -> RowRule:
    """Equal times stay together, and the earliest stays in training. `end` begins the test."""
    distinct, at = np.unique(times, return_inverse=True)
    shares = np.bincount(at, rows) / rows.sum()
    if end:
        shares = shares[distinct < (end - _EPOCH) // dt.timedelta(microseconds=1)]
    if len(shares) < 2:
        return rule
    from_each = np.cumsum(shares[::-1])[::-1][1:]
    start = distinct[1 + np.abs(from_each - rule.latest).argmin()]
    return rule.model_copy(update={"start": _EPOCH + dt.timedelta(microseconds=int(start))})
