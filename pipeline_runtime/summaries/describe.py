"""Describes typed rows."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.summary import SummaryRecipe
from pipeline_runtime.rows import labels
from pipeline_runtime.rows.tables import codes, column, plain
from pipeline_runtime.summaries.columns import COMMONEST, Categories, ColumnSummary, TableSummary
from pipeline_runtime.summaries.numbers import Numbers


def _is_nested(array: pa.Array) -> bool:
    return bool(pa.types.is_list(array.type) or pa.types.is_fixed_size_list(array.type))


def _present(array: pa.Array) -> pa.Array:
    """The values that are not missing; of lists, their entries."""
    values = array.flatten() if _is_nested(array) else array
    return values.drop_null() if values.null_count else values


def value_counts(array: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """Each distinct value as text, and how often it occurs. Bools are 0 and 1, as in the graph."""
    values = array if pa.types.is_dictionary(array.type) else _present(array).dictionary_encode()
    distinct = values.dictionary
    counts = np.bincount(codes(values), minlength=len(distinct))[: len(distinct)]
    if not counts.all():
        seen = np.flatnonzero(counts)
        distinct, counts = distinct.take(seen), counts[seen]
    if pa.types.is_boolean(distinct.type):
        distinct = distinct.cast(pa.int8())
    return distinct if distinct.type == pa.string() else distinct.cast(pa.string()), counts


def _categories(array: pa.Array, *, whole: bool = False) -> Categories:
    tokens, counts = value_counts(array)
    total, slack = int(counts.sum()), 0
    if len(counts) > COMMONEST and not whole:
        # Ties at the edge fall by their order in the block, which the data fixes.
        slack = int(np.partition(counts, -COMMONEST - 1)[-COMMONEST - 1])
        kept = np.concatenate([np.flatnonzero(counts > slack), np.flatnonzero(counts == slack)])
        tokens, counts = tokens.take(kept[:COMMONEST]), counts[kept[:COMMONEST]]
    return Categories(dict(zip(tokens.to_pylist(), counts.tolist(), strict=True)), total, slack)


def _numbers(array: pa.Array) -> Numbers:
    values: Any = _present(array)
    return Numbers.of((values if values.type == pa.float32() else values.cast("int64")).to_numpy())


def _missing(array: pa.Array) -> int:
    if not _is_nested(array):
        return int(array.null_count)
    return len(array) - int(labels.mask(pc.greater(pc.list_value_length(array), 0)).sum())


def describe(table: pa.Table, recipe: SummaryRecipe, *, is_labelled: bool = True) -> TableSummary:
    """Summarise rows that all have a usable label, or of which none has."""
    rows, label, columns = table.num_rows, recipe.label, {}
    numbers, categories = set(recipe.numbers), set(recipe.categories)
    for name in sorted({*numbers, *categories, *recipe.others}):
        array = column(table, name)
        columns[name] = ColumnSummary(
            rows,
            _missing(array),
            _numbers(array) if name in numbers else None,
            _categories(array) if name in categories else None,
        )
    if not (label and is_labelled):
        return TableSummary(columns, ColumnSummary(0, 0), ColumnSummary(0, 0))
    targets, negatives = labels.targets(table, label), ColumnSummary(0, 0)
    if pa.types.is_primitive(targets.type):
        target = ColumnSummary(rows, 0, _numbers(targets))
    else:
        target = ColumnSummary(rows, 0, categories=_categories(targets, whole=True))
    if label.positive and not label.negative:
        rest = plain(column(table, label.column)).filter(pc.equal(targets, 0)).cast(pa.string())
        negatives = ColumnSummary(len(rest), 0, categories=_categories(rest))
    return TableSummary(columns, target, negatives)
