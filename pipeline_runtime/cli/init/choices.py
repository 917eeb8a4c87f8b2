"""Chooses each column's features, and the kind of model."""

import datetime as dt
import importlib.util
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.cli.init import personal
from pipeline_runtime.cli.init.column_types import TypedColumn
from pipeline_runtime.cli.init.naming import ID_WORDS, NUMBERING_WORDS, is_category, is_id, words
from pipeline_runtime.sources.parsing import lists

_NEARLY_A_YEAR = 330
_ROW_NUMBERS = {"rownames", "rowname", "row", "rowid", "rownum", "index", "number", "num"}
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{2}"
LARGE_BYTES = 256 << 20  # beyond this a night's cost matters, and trees hold too much in memory
_MOST_BYTES_FOR_A_BLEND = 16 << 20  # beyond this its network takes longer than its trees
_MOST_CLASSES_FOR_TREES = 20  # each round grows a tree for each class
_MOST_CLASSES_FOR_A_BLEND = 40  # its network makes up for the fewer rounds


class Choice(NamedTuple):
    value: Any
    why: str = ""


def _distinct(values: Any) -> int:
    return int(pc.count_distinct(values).as_py())


def useless(name: str, column: TypedColumn, files: int) -> str | None:
    """Why a model can learn nothing from the column, if so."""
    values = column.values
    if column.type == "image" or pa.types.is_list(values.type):
        return None
    given, distinct = len(values) - values.null_count, _distinct(values)
    if distinct == 1 and not values.null_count:
        return "it is constant in the sample"
    if column.type == "int" and distinct * files >= given == len(values) > 2:
        steps = np.diff(values.to_numpy())  # a row's number may start again in each file
        counts_rows = len(steps) > 8 and np.sum(steps != 1) <= files + len(steps) // 100
        # Real amounts in so narrow a range would often repeat, so distinct ones are ids.
        is_dense = given**2 / 2 > 30 * (np.ptp(values.to_numpy().astype(float)) + 1)
        is_named = is_id(name) or set(words(name)) <= _ROW_NUMBERS | ID_WORDS | NUMBERING_WORDS
        is_named &= not name[-1:].isdigit() or is_id(name)
        if counts_rows or (distinct == given and (is_dense or (is_named and words(name)))):
            return "it is a row id"
    if column.type == "string" and given > 20 and distinct > 0.95 * given and not is_text(values):
        return "it is a row id: few repeat"
    return None


def is_text(values: Any) -> bool:
    """Whether strings are made of words, and repeat too little to serve as categories."""
    given = values.drop_null()
    if _distinct(given) < max(20, 0.2 * len(given)):
        return False
    glance = given[:: max(1, len(given) // 2000)]
    found = pc.count_substring_regex(glance, rf"{_UNSPACED}|[\p{{L}}\p{{M}}]{{2,}}(\PN\s|\s|\pP?$)")
    return bool(np.mean(found.to_numpy() >= 3) > 0.4)


def _scaling(numbers: Any) -> Choice:
    sizes = np.abs(numbers.drop_null().to_numpy(zero_copy_only=False).astype(float))
    deviation = sizes.std()
    is_skewed = deviation > 0 and np.mean(((sizes - sizes.mean()) / deviation) ** 3) > 2
    # log1p barely bends small numbers, or ones that lie close together far from zero.
    if is_skewed and sizes.max() > max(10, 5 * np.median(sizes)):
        return Choice({"op": "log"}, "a long tail")
    return Choice({"op": "zscore"})


def is_fleeting(name: str, column: TypedColumn, days: Any) -> bool:
    """Whether the column holds ids, such as of orders, that no later day will have."""
    if column.type != "string" and not (column.type == "int" and is_id(name)):
        return False
    rows = pa.table({"value": column.values, "day": days}).drop_null()
    spans = rows.group_by("value").aggregate([("day", "count_distinct")])["day_count_distinct"]
    has_evidence = len(np.unique(days)) >= 5 and len(spans) >= len(np.unique(days))
    return has_evidence and bool(np.mean(spans.to_numpy() > 1) < 0.002)


def repeats_the_date(column: TypedColumn, days: Any) -> bool:
    """Whether the column is the day or the month of its file's date."""
    if column.type != "int" or column.values.null_count or len(np.unique(days)) < 5:
        return False
    dates = pa.array(days - dt.date(1970, 1, 1).toordinal(), pa.int32()).cast(pa.date32())
    return any(np.array_equal(column.values, part(dates)) for part in (pc.day, pc.month))


def _vocabulary(tokens: Any) -> Choice:
    distinct = _distinct(tokens)
    if distinct <= 100:
        return Choice({"op": "vocabulary"}, f"{distinct} values")
    keys = {"op": "vocabulary", "min_count": 2} | ({"top_k": 100_000} if distinct > 10_000 else {})
    return Choice(keys, f"{distinct:,} values in the sample")


def features(name: str, column: TypedColumn, window: int, holds_ids: bool) -> dict[str, Choice]:
    """The column's features, by the suffix of each one's name."""
    values = column.values
    if column.type == "image":
        return {"": Choice({"op": "image", "size": [96, 96]})}
    if column.type == "timestamp":
        span = pc.max(values).as_py() - pc.min(values).as_py()
        parts = ["hour"] if _distinct(pc.hour(values)) > 1 else []
        parts += ["weekday"] + (["month"] if not window and span.days > 365 else [])
        if not window and span.days >= _NEARLY_A_YEAR:
            parts.append("day_of_year")
        if not window:  # within a window it would only tell single days apart
            parts.append("elapsed")
        return {f"_{part}": Choice({"op": "calendar", "part": part}) for part in parts}
    if column.type.startswith("vector"):
        return {"": Choice({"op": "zscore"})}
    if column.type.startswith("list"):
        items = values.flatten()
        keys, why = _scaling(items) if column.type == "list<float>" else _vocabulary(items)
        longest = int(np.clip(np.quantile(lists.lengths_of(values), 0.99, method="higher"), 1, 200))
        return {"": Choice({**keys, "max_length": longest}, why)}
    if column.type == "bool":
        return {"": Choice({"op": "identity"})}
    if column.type == "string" and is_text(values):
        repeats = _distinct(values) < 0.5 * (len(values) - values.null_count)
        repeats &= not personal.holds_emails(values)
        return {"": Choice({"op": "text"})} | ({"_whole": _vocabulary(values)} if repeats else {})
    if holds_ids and not is_category(name):
        return {
            "": Choice(_vocabulary(values).value, "ids, it seems: near numbers are not alike"),
            "_number": Choice(_scaling(values).value, "keeps their order, if they are amounts"),
        }
    if column.type == "string" or (column.type == "int" and is_category(name)):
        return {"": _vocabulary(values)}
    return {"": _scaling(values)}


def model(
    inputs: dict[str, TypedColumn],
    ops: set[str],
    label: TypedColumn,
    task: str,
    size: int,
    window: int,
) -> Choice:
    """`size` is the bytes of the files that a run reads. Trees hold all rows in memory."""
    values = label.values.flatten() if label.type.startswith("list") else label.values
    # On later rows, a network's share was often more than it turned out to deserve.
    may_blend = size <= _MOST_BYTES_FOR_A_BLEND and not window and "calendar" not in ops
    most_classes = _MOST_CLASSES_FOR_A_BLEND if may_blend else _MOST_CLASSES_FOR_TREES
    is_narrow = task == "regression" or _distinct(values) <= most_classes
    is_flat = not ops & {"text", "image"} and not any("<" in c.type for c in inputs.values())
    if not (is_flat and is_narrow and size <= LARGE_BYTES):
        return Choice({"kind": "cnn" if "image" in ops else "mlp"})
    if not importlib.util.find_spec("lightgbm"):
        return Choice({"kind": "mlp"}, "trees often do better: pip install 'headrace[trees]'")
    if may_blend:
        return Choice({"kind": "blend"}, "trees and a network; trees alone are quicker")
    return Choice({"kind": "trees"}, "or mlp, a neural network, which can warm start")
