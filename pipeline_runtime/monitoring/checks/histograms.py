"""A column's distribution on the run's own day and on earlier days, over the same bins."""

import itertools
import math

import numpy as np

from pipeline_runtime.artifacts.check import Histogram
from pipeline_runtime.artifacts.column_summaries import Categories, ColumnSummary
from pipeline_runtime.artifacts.number_summaries import Sketch

_BINS = 20
_TOKENS = 8


def round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is about `least` or more."""
    unit = 10.0 ** math.floor(math.log10(least))
    return unit * next(size for size in (1, 2, 5, 10) if unit * size >= least * 0.999)


def _number(value: float, kind: str) -> str:
    if kind != "timestamp":
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.5g}"
    return str(np.datetime64(int(value), "us").astype("datetime64[m]"))


def _bin(sketches: list[Sketch | None], kind: str) -> tuple[list[str], list[list[float]]]:
    present = [each for each in sketches if each]
    edges = np.unique(np.concatenate([each.values for each in present]))
    labels = [_number(edge, kind) for edge in edges[:_BINS]]
    if len(edges) > _BINS:
        # The outer bins take the tails, so that one outlier can't squeeze the rest into a line.
        ends = np.array([each.quantiles([0.01, 0.99]) for each in present])
        low, high = (ends.min(), ends.max()) if np.ptp(ends) else (edges[0], edges[-1])
        is_whole = (edges == np.round(edges)).all()
        step = round_step(max((high - low) / (_BINS + 10), float(is_whole)))
        edges = step * np.arange(np.ceil(low / step), np.ceil(high / step) + 1) + 0.0
        labels = [_number(edge, kind) for edge in edges]
    shares: list[list[float]] = [
        np.diff([0, *each.shares_up_to(edges[:-1]), 1]).tolist() if each else []
        for each in sketches
    ]
    return labels, shares


def _rank(both: list[Categories | None]) -> tuple[list[str], list[list[float]]]:
    ranked = [sorted(e.counts, key=e.counts.__getitem__, reverse=True)[:_TOKENS] for e in both if e]
    turns = itertools.chain.from_iterable(itertools.zip_longest(*ranked))
    tokens = list(dict.fromkeys(token for token in turns if token is not None))[:_TOKENS]
    shares = [[each.counts.get(t, 0) / each.total for t in tokens] if each else [] for each in both]
    return [token[:200] for token in tokens], shares


def histogram(name: str, kind: str, own: ColumnSummary, earlier: ColumnSummary) -> Histogram:
    """`kind` is the column's type, or `binary` for a label of 0 and 1."""
    both = (own, earlier)
    sketches = [e.numbers.sketch if e.numbers and e.numbers.moments.count else None for e in both]
    tokens = [e.categories if e.categories and e.categories.total else None for e in both]
    labels, shares = _bin(sketches, kind) if any(sketches) else _rank(tokens)
    if kind == "binary":
        labels = ["positive" if label == "1" else "negative" for label in labels]
    missing = [each.missing / each.rows if each.rows else None for each in both]
    return Histogram(
        column=name,
        is_ordered=any(sketches) and kind != "binary",
        labels=tuple(labels),
        own=tuple(round(share, 5) for share in shares[0]),
        earlier=tuple(round(share, 5) for share in shares[1]),
        missing=missing[0],
        missing_earlier=missing[1],
    )
