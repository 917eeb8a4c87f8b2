"""Chooses the split, so that test rows stand to the model as the rows that it will serve do."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline_runtime.cli.init import naming
from pipeline_runtime.cli.init.column_types import TypedColumn
from pipeline_runtime.features.splits.groups import Grouping, groupings

_WINDOW = 28
_DAYS_TO_VALIDATE_ON = 5  # with fewer, a second held-out day would leave too few to train on
_FEWEST_ENTITIES = 50
_MANY_GROUPS = 100  # a category that a label was made from, such as a grade, has fewer values
_FEWEST_TIMES = 3  # to train on two, and test on the last
# The largest share of rows without a time. They go to training, though they may be recent.
_MOST_UNTIMED = 0.05
# Times that are no guide to when a row was made.
_ATTRIBUTES = {"birth", "birthday", "birthdate", "born", "dob", "expiry", "expires", "expiration"}


def window(days: Sequence[dt.date]) -> tuple[int, int, int]:
    """The window's length, and how many of its days validation and test get."""
    gap = int(np.median(np.diff([day.toordinal() for day in days])))
    length = min(_WINDOW if gap <= 2 else 12 * gap, (days[-1] - days[0]).days + 1)
    present = sum((days[-1] - day).days < length for day in days)
    if present < _DAYS_TO_VALIDATE_ON:
        return length, 0, int(present > 1)
    return length, max(1, present // 8), max(1, present // 8)


def time_columns(columns: Mapping[str, TypedColumn]) -> list[str]:
    """Those that could say when each row was made."""
    return [
        name
        for name, column in columns.items()
        if column.type == "timestamp" and _ATTRIBUTES.isdisjoint(naming.words(name))
        if column.values.null_count <= _MOST_UNTIMED * len(column.values)
        if pc.count_distinct(column.values).as_py() >= _FEWEST_TIMES
    ]


def time_column(columns: Mapping[str, TypedColumn]) -> str | None:
    """Of several, the one that the rows are most nearly sorted by."""

    def sortedness(name: str) -> float:
        steps = np.diff(columns[name].values.drop_null().cast("int64").to_numpy())
        return float(round(max(np.mean(steps >= 0), np.mean(steps <= 0)), 1))

    return max(time_columns(columns), key=sortedness, default=None)


def group(columns: Mapping[str, TypedColumn], label: Any, is_amount: bool) -> Grouping | None:
    """Rows that a model could tell each other's labels from. Of several, the largest groups."""

    def is_group(found: Grouping) -> bool:
        is_id = naming.is_id(found.column) or (
            found.groups >= _MANY_GROUPS and not found.is_ordered
        )
        return found.has_near_copies or (found.fixes_label and is_id)

    values = {name: column.values for name, column in columns.items()}
    found = filter(is_group, groupings(values, label, is_amount)) if len(values) > 1 else ()
    return min(found, key=lambda each: (not each.has_near_copies, each.groups), default=None)


def person(columns: Mapping[str, TypedColumn]) -> str | None:
    """A person's id, by its name. A sample may hold too few of each one's rows to show more."""
    for name, column in columns.items():
        values, own = column.values, set(naming.words(name))
        is_named = own & naming.ENTITIES and not (
            own - naming.ENTITIES - naming.ID_WORDS - naming.NUMBERING_WORDS
        )
        if column.type in ("int", "string") and is_named:
            counts = pc.value_counts(values).field("counts")
            if len(counts) >= _FEWEST_ENTITIES and pc.max(counts).as_py() <= 0.05 * len(values):
                return name
    return None
