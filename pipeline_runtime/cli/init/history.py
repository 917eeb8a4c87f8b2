"""Suggests `history` for ids that come back on later days."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_runtime.cli.init.column_types import TypedColumn
from pipeline_runtime.cli.init.writing import comment, flow
from pipeline_runtime.spec.tasks import TASKS, Task

_FEWEST_IDS = 50  # distinct values, for a column to count as an id
_FEWEST_DAYS = 3  # in the sample, to see ids recur
_MOST_SUGGESTED = 3  # ids that get a suggested history
_RECURRING_SHARE = 0.2  # of the ids in the sample, which misses most of their rows


def _recurs(column: TypedColumn, days: Any) -> bool:
    rows = pa.table({"id": column.values, "day": days}).drop_null()
    spans = rows.group_by("id").aggregate([("day", "count_distinct")])["day_count_distinct"]
    return len(spans) >= _FEWEST_IDS and bool(np.mean(spans.to_numpy() > 1) >= _RECURRING_SHARE)


def suggestions(ids: Mapping[str, TypedColumn], days: Any, task: Task) -> list[str]:
    """Lines of YAML, as comments. `days` has each sampled row's day."""
    if len(np.unique(days)) < _FEWEST_DAYS:
        return []
    recurring = [name for name, column in ids.items() if _recurs(column, days)][:_MOST_SUGGESTED]
    entries: dict[str, Any] = {}
    for name in recurring:
        stem = "".join(each if each.isalnum() else "_" for each in name)
        entries[f"{stem}_rows"] = {"by": [name], "stats": ["count"], "over": ["7d"]}
        if TASKS[task].is_number:
            rate = {"of": "label", "stats": ["mean"], "over": ["28d"], "smoothing": 20}
            entries[f"{stem}_label"] = {"by": [name], **rate}
    if not entries:
        return []
    return [
        comment("These ids come back on later days, so their history may help. To use it, add"),
        comment(
            f"features such as {next(iter(entries))}_count_7d, and `label.delay` for late labels."
        ),
        comment("history:"),
        *(comment(f"  {flow(name)}: {flow(entry)}") for name, entry in entries.items()),
    ]
