"""What the label says of a column: that it gives the label away, or that its numbers are ids."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.values.outcome import mask

_FEWEST_ROWS = 40
_MOST_ROWS, _MOST_CLASSES, _FEWEST_IDS = 20_000, 50, 100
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


def _targets(values: Any, label: Any, is_amount: bool) -> tuple[Any, dict[Any, Any]]:
    """The values of some labelled rows, and the label as numbers: for each common class, 0 or 1."""
    rows = np.flatnonzero(mask(label.is_valid()))
    rows = rows[:: max(1, len(rows) // _MOST_ROWS)]
    is_plain = not any(pa.types.is_nested(each.type) for each in (values, label))
    if len(rows) < _FEWEST_ROWS or not is_plain or values.type == pa.binary():
        return values, {}
    values, label = values.take(rows), label.take(rows)
    if is_amount:  # by rank, so that a few huge values don't decide
        return values, {None: pc.rank(label, tiebreaker="min").to_numpy().astype(float)}
    coded = label.dictionary_encode()
    classes = coded.indices.to_numpy()
    commonest = np.argsort(-np.bincount(classes))[:_MOST_CLASSES]
    return values, {coded.dictionary[at].as_py(): (classes == at) * 1.0 for at in commonest}


def given_away(values: Any, label: Any, is_amount: bool) -> str | None:
    """What the column predicts almost perfectly, in words that go before the label's name."""
    values, targets = _targets(values, label, is_amount)
    if not sum(weights := [target.var() for target in targets.values()]):
        return None
    groups = _groups(values)
    scores = {name: _explained(groups, target) for name, target in targets.items()}
    # A threshold on a number falls inside one bucket, which a small sample must be forgiven.
    if np.average(list(scores.values()), weights=weights) >= min(_EXPLAINED, 1 - 10 / len(groups)):
        return ""
    for name, score in scores.items():
        if score >= _EXPLAINED and targets[name].sum() >= _FEWEST_ROWS / 2:
            return f"the class {name!r} of "
    return None


def holds_ids(values: Any, label: Any, is_amount: bool) -> bool:
    """Whether rows with the same whole number have like labels, but those with the next do not."""
    values, targets = _targets(values, label, is_amount)
    if not targets or not (target := next(iter(targets.values()))).var():
        return False
    groups = pc.rank(values, tiebreaker="dense").to_numpy().astype(np.int64) - 1
    sizes, target = np.bincount(groups), (target - target.mean()) / target.std()
    if not _FEWEST_IDS <= len(sizes) <= len(groups) / 3:
        return False
    totals = np.bincount(groups, target)
    same = np.mean(target * (totals[groups] - target) / np.maximum(sizes[groups] - 1, 1))
    neighbours = np.mean(target * np.roll(totals / sizes, 1)[groups])
    return bool(same > max(0.02, 8 * np.sqrt(len(sizes)) / len(groups), 3 * neighbours))
