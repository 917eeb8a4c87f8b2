"""How far a day's columns are from a model's training rows, from their summaries."""

from collections.abc import Mapping

import numpy as np

from pipeline_runtime.artifacts.column_summaries import Categories, ColumnSummary, TableSummary
from pipeline_runtime.artifacts.number_summaries import Sketch
from pipeline_runtime.monitoring.performance.days import ColumnDrift, Scoring

_COMMON_SHARE = 0.01  # rarer values are pooled, or chance alone would look like drift


def alike(one: Sketch, other: Sketch) -> list[Sketch]:
    """Both in the coarser one's precision. An older model's summaries hold 0.1 in 32 bits."""
    with np.errstate(over="ignore"):
        rounded = [each.values.astype(np.float32).astype(np.float64) for each in (one, other)]
    pairs = list(zip(rounded, (one, other), strict=True))
    if any(np.array_equal(values, each.values) for values, each in pairs):
        return [Sketch.merge([Sketch(values, each.weights)]) for values, each in pairs]
    return [one, other]


def between_numbers(one: Sketch, other: Sketch) -> float:
    """The Kolmogorov-Smirnov distance."""
    one, other = alike(one, other)
    points = np.union1d(one.values, other.values)
    return float(np.abs(one.shares_up_to(points) - other.shares_up_to(points)).max())


def between_categories(one: Categories, other: Categories) -> float:
    """The total variation distance."""
    gaps = [
        one.counts.get(token, 0) / one.total - other.counts.get(token, 0) / other.total
        for token in {*one.counts, *other.counts}
        if any(e.counts.get(token, 0) >= _COMMON_SHARE * e.total for e in (one, other))
    ]
    return float(np.abs(gaps).sum() + abs(np.sum(gaps))) / 2


def distance(usual: ColumnSummary, own: ColumnSummary) -> float | None:
    if usual.categories and own.categories and usual.categories.total and own.categories.total:
        return between_categories(usual.categories, own.categories)
    if usual.numbers and own.numbers and usual.numbers.moments.count and own.numbers.moments.count:
        return between_numbers(usual.numbers.sketch, own.numbers.sketch)
    return None


def columns(
    training: TableSummary,
    day: TableSummary,
    scoring: Scoring,
    importance: Mapping[str, float],
    times: set[str],
) -> list[ColumnDrift]:
    """Ranked by change times importance. The columns in `times` move on every day by nature."""
    found = [
        ColumnDrift(
            column=name,
            importance=importance.get(name),
            distance=None if name in times else distance(usual, own),
            missing=own.missing / own.rows,
            usual_missing=usual.missing / usual.rows,
            unseen=scoring.day.unseen.get(name),
            usual_unseen=scoring.held_out.unseen.get(name) if scoring.held_out else None,
        )
        for name, usual in training.columns.items()
        if (own := day.columns.get(name)) and own.rows and usual.rows
    ]
    return sorted(found, key=lambda e: (e.change * max(e.importance or 0, 0), e.change))[::-1]
