"""Chooses the task, and which of the label's values are which class."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.cli.init.choices import Choice
from pipeline_runtime.cli.init.column_types import TypedColumn
from pipeline_runtime.cli.init.naming import is_id
from pipeline_runtime.errors import DataError
from pipeline_runtime.objectives.labels import plain_class
from pipeline_runtime.sources.parsing.outcome import matches

_MOST_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 10  # more whole numbers are amounts
_POSITIVE = r"(?i)(yes|y|true|1|pos|positive|spam|fraud|churn|click|default|late|bad|>).*"


def _rarest_first(values: Any) -> list[Any]:
    counts = pc.value_counts(values.drop_null())
    order = pc.array_sort_indices(counts.field("counts"))
    return list(counts.field("values").take(order).to_pylist())


def choose(name: str, column: TypedColumn, held_out: Sequence[str]) -> Choice:
    """`held_out` has the label's values in the validation and test files, as text."""
    if column.type in ("list<string>", "list<int>"):
        why = f"a list of {pc.count_distinct(column.values.flatten()).as_py():,} classes"
        return Choice({"column": name, "task": "multilabel"}, why)
    if column.type not in ("int", "float", "bool", "string"):
        raise DataError(f"{name!r} holds {column.type} values. A label is a number or a class.")
    classes, keys = _rarest_first(column.values), {"column": name}
    if len(classes) < 2:
        raise DataError(f"{name!r} has one value in the sample, so there is nothing to predict.")
    if column.type == "string":
        return _of_text(name, column.values, held_out)
    if len(classes) == 2:
        above = {} if set(classes) == {0, 1} else {"above": min(classes)}
        return Choice({**keys, "task": "binary", **above}, "two values")
    is_few = len(classes) <= min(_MOST_NUMBERED_CLASSES, len(column.values) // 5)
    if column.type == "int" and (is_few or (is_id(name) and len(classes) <= _MOST_CLASSES)):
        why = f"{len(classes)} whole numbers; use regression if they are amounts"
        return Choice({**keys, "task": "multiclass"}, why)
    return Choice({**keys, "task": "regression"}, "a number with many values")


def _of_text(name: str, values: Any, held_out: Sequence[str]) -> Choice:
    own = _rarest_first(values)
    if len(own) > _MOST_CLASSES or len(own) == len(values) > 20:
        raise DataError(
            f"{name!r} is text with {len(own):,} different values, such as "
            f"{own[0][:40]!r}: too many for classes, and not all numbers. "
            "Choose another --label, or fix its values."
        )
    spellings: dict[str, list[str]] = {}
    for value in own:
        spellings.setdefault(plain_class(value), []).append(value)
    # If all values are spellings of one word, as `a` and `A` are, the spellings are the classes.
    if len(spellings) == 1:
        spellings = {value: [value] for value in own}
    theirs = [value for value in held_out if value not in own]
    respelled = [value for value in theirs if plain_class(value) in spellings]
    for value in respelled:
        spellings[plain_class(value)].append(value)
    if len(spellings) == 2:
        return _binary(name, values, list(spellings.values()), len(respelled) < len(theirs))
    # Case alone may tell classes apart. If most classes also vary in other ways, such as a stray
    # dot, those are misspellings.
    is_mixed = len({value.lower() for value in own}) > 1.5 * len(spellings)
    for first, *others in spellings.values():
        if odd := [each for each in others if is_mixed or each in respelled]:
            where = "the held-out files have" if odd[0] in respelled else "also"
            raise DataError(
                f"{name!r} has the class {first!r}, and {where} {odd[0]!r}, which would count as "
                "another. Spell each class in one way."
            )
    return Choice({"column": name, "task": "multiclass"}, f"{len(own):,} classes")


def _binary(name: str, values: Any, sides: list[list[str]], has_others: bool) -> Choice:
    sides.sort(key=lambda side: pc.sum(pc.is_in(values, pa.array(side))).as_py())
    is_likely = matches(pa.array([side[0] for side in sides]), _POSITIVE)
    positive, negative = reversed(sides) if is_likely.tolist() == [False, True] else sides
    why = "two values" if len(positive + negative) == 2 else "two classes, in several spellings"
    if has_others:
        why += "; the held-out files have others, whose rows will be rejected"
    keys = {"column": name, "task": "binary", "positive": positive, "negative": negative}
    return Choice(keys, why)
