"""Holds typed values to their column's `min`, `max`, `values` and `required`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.errors import SpecError
from pipeline_runtime.sources.parsing.columns import Converter
from pipeline_runtime.sources.parsing.conventions import Conventions
from pipeline_runtime.sources.parsing.lists import lengths_of
from pipeline_runtime.sources.parsing.outcome import Ambiguous, Fault, mask, whole
from pipeline_runtime.spec.read_options import ReadOptions


def _typed(read_options: ReadOptions, name: str, key: str, texts: Sequence[str]) -> Any:
    """A rule's values, read as the column's own cells are. A spec's decimal mark is the point."""
    read_options = read_options.with_source(decimal=".", null_values=())
    read_options = read_options.model_copy(update={"spellings": {}})
    converter = Converter(
        read_options, Conventions(read_options, lambda _: iter(())), name, nulls_marked=True
    )
    kind = read_options.columns[name].element
    try:
        values = converter.scalars(pa.array(texts, pa.string()), kind).values
    except Ambiguous:
        values = pa.nulls(len(texts))
    if values.null_count:
        bad = texts[int(mask(values.is_null()).argmax())]
        raise SpecError(f"`columns.{name}.{key}`: {bad!r} is not a valid {kind}. Fix the rule.")
    return whole(values.cast(pa.float32()) if read_options.columns[name].vector_size else values)


def faults(read_options: ReadOptions, name: str, values: Any) -> list[Fault]:
    """In a list or a vector, every item must meet the rules."""
    column = read_options.columns[name]
    found = (
        [(mask(values.is_null()), "is not allowed, as the column is `required`")]
        if column.required
        else []
    )
    if column.min is None and column.max is None and column.values is None:
        return found
    values = whole(values)
    is_list = pa.types.is_list(values.type)
    items = values.flatten() if is_list else values
    broken = []
    for key, bound, beyond, word in (
        ("min", column.min, pc.less, "below"),
        ("max", column.max, pc.greater, "above"),
    ):
        if bound is not None:
            limit = _typed(read_options, name, key, [bound])[0]
            broken.append((mask(beyond(items, limit)), f"is {word} the column's `{key}`, {bound}"))
    if column.values is not None:
        allowed = mask(pc.is_in(items, _typed(read_options, name, "values", column.values)))
        broken.append((~allowed & mask(items.is_valid()), "is not among the column's `values`"))
    if not is_list:
        return found + broken
    rows = np.repeat(np.arange(len(values)), lengths_of(values))
    return found + [
        (np.bincount(rows[at], minlength=len(values)) > 0, f"has an item that {why}")
        for at, why in broken
    ]
