"""Numbers that a column holds with marks: `<0.5`, `72.1 kg`, `2h 50m`, `22:20`, `on request`."""

from typing import Any

import pyarrow.compute as pc

from pipeline_runtime.sources.parsing import numbers, strings
from pipeline_runtime.sources.parsing.outcome import matches

_FEW_VALUES = 12  # so few, such as `1`, `2` and `3+`, serve well as categories
# Numbers with units come in few shapes. A column with more holds codes.
_MOST_SHAPES = 6
_SHOWN = 3
_NUMBER = r"\d+(?:[.,]\d+)*"
_UNIT = r"""[\pL%°'"][\pL%°'"/²³.]*"""
_QUANTITY = (
    rf"(?:[<>≤≥~≈]=? ?)?[-+$€£]?{_NUMBER} ?(?:[+*]|{_UNIT}(?: \pL+)?(?: ?{_NUMBER} ?{_UNIT})*)?"
    r"|\d{1,3}:\d\d(?::\d\d)?(?i: ?[ap]m)?(?: .*)?"
)


def marked_values(text: Any) -> list[str]:
    """Of a column of quantities, the values that are no plain numbers, the commonest first."""
    given = strings.without(strings.stripped(text), strings.NOT_AVAILABLE).drop_null()
    counts = pc.value_counts(given)
    order = pc.array_sort_indices(counts.field("counts"), order="descending")
    values, rows = counts.field("values").take(order), counts.field("counts").take(order).to_numpy()
    if len(values) <= _FEW_VALUES:
        return []
    bare = numbers.undressed(values)
    is_plain = numbers.written_with(bare, ".") | numbers.written_with(bare, ",")
    is_quantity = is_plain | matches(values, _QUANTITY)
    shapes = pc.unique(pc.replace_substring_regex(values.filter(~is_plain), _NUMBER, "#"))
    has_few_shapes = len(shapes) <= _MOST_SHAPES
    is_mostly_plain = rows[is_plain].sum() > 0.9 * rows.sum()
    has_fractions = matches(values, r".*\d[.,:]\d.*")[is_quantity].sum() > is_quantity.sum() / 2
    if is_quantity.mean() > 0.5 and (has_few_shapes or is_mostly_plain or has_fractions):
        return list(values.filter(~is_plain).to_pylist())
    return []


def in_the_way(marked: list[str]) -> str:
    shown = ", ".join(repr(each[:40]) for each in marked[:_SHOWN])
    return (
        f"it holds quantities, but values such as {shown} are not plain numbers. Convert them at "
        "the source or in `derive`, or list those that mean missing in `source.null_values`"
    )
