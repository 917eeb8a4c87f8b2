"""Describes typed rows. Each column is gone through once, for all of a file's parts together."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.column_summaries import (
    COMMONEST,
    Categories,
    ColumnSummary,
    TableSummary,
)
from pipeline_runtime.artifacts.number_summaries import Numbers
from pipeline_runtime.artifacts.row_files import PARTS, UNLABELLED, codes, column, filtered, plain
from pipeline_runtime.artifacts.summary import SummaryRecipe
from pipeline_runtime.objectives import labels

Parts = NDArray[np.uint8]  # of each row, as indices in PARTS
Counts = NDArray[np.int64]


class _Column:
    """Of lists, the values are their entries, and an empty list is missing."""

    def __init__(self, array: pa.Array, parts: Parts) -> None:
        self._values, self._parts = array, parts
        self._absent: NDArray[np.uint8] | None = None
        if pa.types.is_list(array.type) or pa.types.is_fixed_size_list(array.type):
            lengths = pc.fill_null(pc.list_value_length(array), 0).to_numpy()
            self._values, self._parts = array.flatten(), np.repeat(parts, lengths)
            self._absent = parts[lengths == 0]

    @functools.cached_property
    def _nulls(self) -> NDArray[np.intp]:
        if not self._values.null_count:
            return np.zeros(0, np.intp)
        return np.flatnonzero(self._values.is_null().to_numpy(zero_copy_only=False))

    @functools.cached_property
    def _missing(self) -> list[int]:
        absent = self._parts[self._nulls] if self._absent is None else self._absent
        return list(np.bincount(absent, minlength=len(PARTS)).tolist())

    @functools.cached_property
    def _counted(self) -> tuple[pa.Array, Counts]:
        """Each distinct value as text, and its count in each part. Bools are 0 and 1."""
        values = self._values
        values = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
        distinct, width = values.dictionary, len(values.dictionary) + 1
        places, others = codes(values), np.flatnonzero(self._parts != 0)
        places[others] += self._parts[others].astype(np.intp) * width
        parts = max(int(self._parts.max(initial=0)), UNLABELLED) + 1
        counts = np.bincount(places, minlength=parts * width).reshape(parts, width)[:, :-1]
        if pa.types.is_boolean(distinct.type):
            distinct = distinct.cast(pa.int8())
        return distinct if distinct.type == pa.string() else distinct.cast(pa.string()), counts

    @functools.cached_property
    def _numeric(self) -> tuple[NDArray[Any], Parts]:
        """The values, and their parts. A missing one is in none."""
        values, parts = self._values, self._parts.copy()
        parts[self._nulls] = len(PARTS)
        if not pa.types.is_floating(values.type):
            values = values.cast("int64").fill_null(0)
        return values.to_numpy(zero_copy_only=False), parts

    def value_counts(self, part: int) -> tuple[pa.Array, Counts]:
        distinct, counts = self._counted
        seen = np.flatnonzero(counts[part] != 0)
        return distinct if len(seen) == len(distinct) else distinct.take(seen), counts[part][seen]

    def categories(self, part: int, *, whole: bool = False) -> Categories:
        distinct, every = self._counted
        kept = np.flatnonzero(every[part] != 0)
        counts, slack = every[part][kept], 0
        total = int(counts.sum())
        if len(counts) > COMMONEST and not whole:
            # Ties for the last place go by their order in the block, so the same data gives the
            # same result.
            slack = int(np.partition(counts, -COMMONEST - 1)[-COMMONEST - 1])
            top = np.concatenate([np.flatnonzero(counts > slack), np.flatnonzero(counts == slack)])
            kept, counts = kept[top[:COMMONEST]], counts[top[:COMMONEST]]
        tokens = distinct.take(kept).to_numpy(zero_copy_only=False).tolist()
        return Categories(dict(zip(tokens, counts.tolist(), strict=True)), total, slack)

    def numbers(self, part: int) -> Numbers:
        values, parts = self._numeric
        return Numbers.of(values.compress(parts == part))

    def summary(self, part: int, rows: int, *, numbers: bool, categories: bool) -> ColumnSummary:
        return ColumnSummary(
            rows,
            self._missing[part],
            self.numbers(part) if numbers else None,
            self.categories(part) if categories else None,
        )


def _whole(array: pa.Array) -> _Column:
    return _Column(array, np.zeros(len(array), np.uint8))


def _of_label(table: pa.Table, recipe: SummaryRecipe) -> tuple[ColumnSummary, ColumnSummary]:
    """Of rows that all have a usable label: its targets, and the values taken as negative."""
    label, rows, negatives = recipe.label, table.num_rows, ColumnSummary(0, 0)
    assert label
    targets = labels.targets(table, label)
    if pa.types.is_primitive(targets.type):
        target = ColumnSummary(rows, 0, _whole(targets).numbers(0))
    else:
        target = ColumnSummary(rows, 0, categories=_whole(targets).categories(0, whole=True))
    if label.positive and not label.negative:
        rest = plain(column(table, label.column)).filter(pc.equal(targets, 0)).cast(pa.string())
        negatives = ColumnSummary(len(rest), 0, categories=_whole(rest).categories(0))
    return target, negatives


def describe_parts(
    table: pa.Table, recipe: SummaryRecipe, parts: Parts, wanted: Sequence[int]
) -> tuple[dict[int, TableSummary], list[tuple[pa.Array, Counts]]]:
    """A summary of each wanted part that has rows, and each vocabulary's training tokens."""
    sizes = np.bincount(parts, minlength=len(PARTS)).tolist()
    found: dict[int, dict[str, ColumnSummary]] = {part: {} for part in wanted if sizes[part]}
    numbers, categories = set(recipe.numbers), set(recipe.categories)
    tokens: dict[str, Any] = dict.fromkeys(recipe.vocabularies if 0 in found else ())
    for name in sorted({*numbers, *categories, *recipe.others}):
        values = _Column(column(table, name), parts)
        for part, columns in found.items():
            columns[name] = values.summary(
                part, sizes[part], numbers=name in numbers, categories=name in categories
            )
        if name in tokens:
            tokens[name] = values.value_counts(0)
    summaries = {}
    for part, columns in found.items():
        of_label = ColumnSummary(0, 0), ColumnSummary(0, 0)
        if recipe.label and part != UNLABELLED:
            of_label = _of_label(
                filtered(table.select([recipe.label.column]), parts == part), recipe
            )
        summaries[part] = TableSummary(columns, *of_label)
    return summaries, list(tokens.values())
