"""Finds a column that gives the label away: one that predicts it almost perfectly on its own."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.values.outcome import mask

_FEWEST_ROWS = 40
_MOST_ROWS = 20_000
_EXPLAINED = 0.97  # of the label's variance; strong honest features stay well under it


def _groups(values: Any) -> Any:
    """A number per row: its category, or its quantile among many numbers. Missing is one more."""
    codes = pc.dictionary_encode(values, null_encoding="encode").indices.to_numpy()
    buckets = min(200, len(values) // 10)
    if values.type == pa.string() or codes.max() < buckets:
        return codes
    ranks = pc.rank(values, tiebreaker="min").to_numpy().astype(np.int64) - 1
    return np.where(mask(values.is_valid()), ranks * buckets // len(values), buckets)


def _explained(groups: Any, target: Any) -> float:
    """How well each row's target is told by the other rows of its group."""
    others = np.bincount(groups)[groups] - 1
    total = np.bincount(groups, target)[groups] - target
    guess = np.where(others > 0, total / np.maximum(others, 1), target.mean())
    return float(1 - np.mean((target - guess) ** 2) / target.var()) if target.var() else 0.0


def gives_away(values: Any, label: Any, is_regression: bool) -> bool:
    rows = np.flatnonzero(mask(label.is_valid()))
    rows = rows[:: max(1, len(rows) // _MOST_ROWS)]
    if len(rows) < _FEWEST_ROWS or pa.types.is_list(values.type) or values.type == pa.binary():
        return False
    values, label = values.take(rows), label.take(rows)
    if is_regression:  # by rank, so that a few huge values don't decide
        targets = [pc.rank(label, tiebreaker="min").to_numpy().astype(float)]
    else:
        classes = label.dictionary_encode().indices.to_numpy()
        commonest = np.argsort(-np.bincount(classes))[:10]
        targets = [(classes == each).astype(float) for each in commonest]
    groups = _groups(values)
    weights = [target.var() for target in targets]
    scores = [_explained(groups, target) for target in targets]
    # A threshold on a number falls inside one bucket, which a small sample must be forgiven.
    needed = min(_EXPLAINED, 1 - 10 / len(rows))
    return sum(weights) > 0 and float(np.average(scores, weights=weights)) >= needed
