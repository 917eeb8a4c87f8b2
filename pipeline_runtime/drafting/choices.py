"""Chooses the task, each column's features, and the split."""

import datetime as dt
import importlib.util
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.drafting.column_types import CODE_WORDS, ID_WORDS, Typed, words
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.values import lists
from pipeline_runtime.sources.values.outcome import matches

_MOST_CLASSES, _MOST_NUMBERED_CLASSES = 1000, 10
_WINDOW, _NEARLY_A_YEAR = 28, 330
_ROW_NUMBERS = {"rownames", "rowname", "row", "rowid", "rownum", "index"}
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{2}"
_MOST_BYTES_FOR_TREES, _MOST_CLASSES_FOR_TREES = 256 << 20, 20
_FEWEST_ENTITIES = 50
_ENTITIES = {"user", "customer", "client", "patient", "account", "member", "visitor", "session"}
_POSITIVE = r"(?i)(yes|y|true|1|pos|positive|spam|fraud|churn|click|default|late|bad|>).*"


class Choice(NamedTuple):
    value: Any
    why: str = ""


def _distinct(values: Any) -> int:
    return int(pc.count_distinct(values).as_py())


def _is_id(name: str) -> bool:
    return bool(ID_WORDS.intersection(words(name)[-1:])) or name.startswith("Unnamed: ")


def label(name: str, column: Typed) -> Choice:
    if column.type in ("list<string>", "list<int>"):
        why = f"a list of {_distinct(column.values.flatten()):,} classes"
        return Choice({"column": name, "task": "multilabel"}, why)
    if column.type not in ("int", "float", "bool", "string"):
        raise DataError(f"{name!r} holds {column.type} values. A label is a number or a class.")
    counts = pc.value_counts(column.values.drop_null())
    classes = counts.field("values").take(pc.array_sort_indices(counts.field("counts")))
    keys: dict[str, Any] = {"column": name}
    if len(classes) < 2:
        raise DataError(f"{name!r} has one value in the sample, so there is nothing to predict.")
    if len(classes) == 2:
        keys["task"] = "binary"
        if column.type == "string":
            likely = classes.filter(matches(classes, _POSITIVE))
            keys["positive"] = [(likely if len(likely) == 1 else classes)[0].as_py()]
            keys["negative"] = [
                each for each in classes.to_pylist() if each not in keys["positive"]
            ]
        elif set(classes.to_pylist()) != {0, 1}:
            keys["above"] = min(classes.to_pylist())
        return Choice(keys, "two values")
    if column.type == "string":
        if len(classes) > _MOST_CLASSES or len(classes) == len(column.values) > 20:
            raise DataError(
                f"{name!r} is text with {len(classes):,} different values, such as "
                f"{classes[0].as_py()[:40]!r}: too many for classes, and not all numbers. "
                "Choose another --label, or fix its values."
            )
        return Choice({**keys, "task": "multiclass"}, f"{len(classes):,} classes")
    is_few = len(classes) <= min(_MOST_NUMBERED_CLASSES, len(column.values) // 5)
    if column.type == "int" and (is_few or (_is_id(name) and len(classes) <= _MOST_CLASSES)):
        why = f"{len(classes)} whole numbers; use regression if they are amounts"
        return Choice({**keys, "task": "multiclass"}, why)
    return Choice({**keys, "task": "regression"}, "a number with many values")


def useless(name: str, column: Typed, files: int) -> str | None:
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
        # Amounts that lie this close together would have repeated many times by chance.
        is_dense = given**2 / 2 > 30 * (np.ptp(values.to_numpy().astype(float)) + 1)
        is_named = _is_id(name) or set(words(name)) <= _ROW_NUMBERS | ID_WORDS | {"number", "num"}
        if counts_rows or (distinct == given and (is_dense or (is_named and words(name)))):
            return "it is a row id"
    if column.type == "string" and given > 20 and distinct > 0.95 * given and not _is_text(values):
        return "it is a row id: few repeat"
    return None


def _is_text(values: Any) -> bool:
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


def is_fleeting(name: str, column: Typed, days: Any) -> bool:
    """Whether the column holds ids, such as of orders, that no later day will have."""
    if column.type != "string" and not (column.type == "int" and _is_id(name)):
        return False
    rows = pa.table({"value": column.values, "day": days}).drop_null()
    spans = rows.group_by("value").aggregate([("day", "count_distinct")])["day_count_distinct"]
    has_evidence = len(np.unique(days)) >= 5 and len(spans) >= len(np.unique(days))
    return has_evidence and bool(np.mean(spans.to_numpy() > 1) < 0.002)


def _vocabulary(tokens: Any) -> Choice:
    distinct = _distinct(tokens)
    if distinct <= 100:
        return Choice({"op": "vocabulary"}, f"{distinct} values")
    keys = {"op": "vocabulary", "min_count": 2} | ({"top_k": 100_000} if distinct > 10_000 else {})
    return Choice(keys, f"{distinct:,} values in the sample")


def features(name: str, column: Typed, window: int, holds_ids: bool) -> dict[str, Choice]:
    """The column's features, by the suffix of each one's name."""
    values = column.values
    if column.type == "image":
        return {"": Choice({"op": "image", "size": [96, 96]})}
    if column.type == "timestamp":
        span = pc.max(values).as_py() - pc.min(values).as_py()
        parts = ["hour"] if _distinct(pc.hour(values)) > 1 else []
        parts += ["weekday"] + (["month"] if not window and span.days > 365 else [])
        parts += ["day_of_year"] * (not window and span.days >= _NEARLY_A_YEAR) + ["elapsed"]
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
    if column.type == "string" and _is_text(values):
        repeats = _distinct(values) < 0.5 * (len(values) - values.null_count)
        return {"": Choice({"op": "text"})} | ({"_whole": _vocabulary(values)} if repeats else {})
    if holds_ids and not _is_category(name):
        return {"": Choice(_vocabulary(values).value, "ids, it seems: near numbers are not alike")}
    if column.type == "string" or (column.type == "int" and _is_category(name)):
        return {"": _vocabulary(values)}
    return {"": _scaling(values)}


def _is_category(name: str) -> bool:
    kinds = {"type", "category", "class", "kind", "status", "region", "tract", "item", "product"}
    return _is_id(name) or bool((kinds | _ENTITIES | CODE_WORDS).intersection(words(name)[-1:]))


def model(inputs: dict[str, Typed], ops: set[str], label: Typed, task: str, size: int) -> Choice:
    """`size` is the bytes of the files that a run reads. Trees hold all rows in memory."""
    values = label.values.flatten() if label.type.startswith("list") else label.values
    is_narrow = task == "regression" or _distinct(values) <= _MOST_CLASSES_FOR_TREES
    is_flat = not ops & {"text", "image"} and not any("<" in c.type for c in inputs.values())
    if not (is_flat and is_narrow and size <= _MOST_BYTES_FOR_TREES):
        return Choice({"kind": "cnn" if "image" in ops else "mlp"})
    if not importlib.util.find_spec("lightgbm"):
        return Choice({"kind": "mlp"}, "trees often do better: pip install 'headrace[trees]'")
    return Choice({"kind": "trees"}, "or mlp, a neural network, which can warm start")


def split_key(columns: dict[str, Typed]) -> str | None:
    """A person's id: one person's rows in both training and test would flatter the model."""
    for name, column in columns.items():
        values, own = column.values, set(words(name))
        if column.type in ("int", "string") and own & _ENTITIES and own <= _ENTITIES | ID_WORDS:
            largest = pc.max(pc.value_counts(values).field("counts")).as_py()
            if _distinct(values) >= _FEWEST_ENTITIES and largest <= 0.05 * len(values):
                return name
    return None


def window(days: Sequence[dt.date]) -> tuple[int, int]:
    """The window's length, and how many of its days validation and test each get."""
    gap = int(np.median(np.diff([day.toordinal() for day in days])))
    length = min(_WINDOW if gap <= 2 else 12 * gap, (days[-1] - days[0]).days + 1)
    present = sum((days[-1] - day).days < length for day in days)
    return length, 0 if present < 5 else max(1, present // 8)
