"""What the label says of a column: that it gives the label away, or that its numbers are ids."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.features.splits import association
from pipeline_runtime.features.splits.association import NEARLY_ALL
from pipeline_runtime.sources.parsing.outcome import mask

_FEWEST_ROWS = 40  # with fewer rows, a column may predict the label by chance
_MOST_ROWS = 20_000  # a larger sample would take longer, and give the same answer
_FEWEST_IDS = 100  # fewer whole numbers are cheap for a model to tell apart


class Giveaway(NamedTuple):
    part: str  # what the column predicts almost perfectly, in words that go before the label's name
    is_leak: bool  # False for a measurement that sets one class apart, as petals do an iris


def _groups(values: Any) -> Any:
    """A number per row: its category, or its quantile among many numbers. Missing is one more."""
    codes = pc.dictionary_encode(values, null_encoding="encode").indices.to_numpy()
    buckets = min(200, len(values) // 10)
    if values.type == pa.string() or codes.max() < buckets:
        return codes
    ranks = pc.rank(values, tiebreaker="min").to_numpy().astype(np.int64) - 1
    return np.where(mask(values.is_valid()), ranks * buckets // len(values), buckets)


def _targets(values: Any, label: Any, is_amount: bool) -> tuple[Any, dict[Any, Any]]:
    """The values of some labelled rows, and the label as numbers: for each common class, 0 or 1."""
    rows = np.flatnonzero(mask(label.is_valid()))
    rows = rows[:: max(1, len(rows) // _MOST_ROWS)]
    is_plain = not any(pa.types.is_nested(each.type) for each in (values, label))
    if len(rows) < _FEWEST_ROWS or not is_plain or values.type == pa.binary():
        return values, {}
    return values.take(rows), association.as_numbers(label.take(rows), is_amount)


def _is_one_value(values: Any) -> bool:
    return bool(pc.max(pc.value_counts(values).field("counts")).as_py() >= NEARLY_ALL * len(values))


def _rises_with(values: Any, targets: dict[Any, Any]) -> bool:
    """Whether both are in one order, or in the opposite. A small sample's buckets would blur it."""
    (ranks,) = association.as_numbers(values, is_amount=True).values()
    return bool(ranks.var() and np.corrcoef(ranks, targets[None])[0, 1] ** 2 >= NEARLY_ALL)


def _is_cut_from(values: Any, targets: dict[Any, Any]) -> bool:
    """Whether each class is a range of the numbers. In a small sample, buckets would blur that."""
    ranks = association.dense_ranks(values)
    for target in targets.values():
        own, others = ranks[target == 1], ranks[target == 0]
        if ((others >= own.min()) & (others <= own.max())).any():
            return False
    return bool(max(map(np.sum, targets.values())) <= len(ranks) - _FEWEST_ROWS / 4)


def given_away(values: Any, label: Any, is_amount: bool) -> Giveaway | None:
    values, targets = _targets(values, label, is_amount)
    if not any(target.var() for target in targets.values()):
        return None
    groups = _groups(values)
    follows = _rises_with if is_amount else _is_cut_from
    is_made = values.type != pa.string() and follows(values, targets)
    if is_made or association.explained_overall(groups, targets) >= NEARLY_ALL:
        return Giveaway("", is_leak=True)
    found = []
    for name, target in targets.items():
        if target.sum() >= _FEWEST_ROWS / 2 and association.explained(groups, target) >= NEARLY_ALL:
            # A column with one value throughout a class was set by the outcome, as a refund is 0
            # unless the item was returned.
            is_set_by_class = any(_is_one_value(values.filter(target == at)) for at in (0, 1))
            is_leak = is_set_by_class or values.type == pa.string()
            found.append(Giveaway(f"the class {name!r} of ", is_leak))
    return max(found, key=lambda each: each.is_leak, default=None)


def holds_ids(values: Any, label: Any, is_amount: bool) -> bool:
    """Whether rows with the same whole number have like labels, but those with the next do not."""
    values, targets = _targets(values, label, is_amount)
    if not targets:
        return False
    groups = association.dense_ranks(values)
    if not _FEWEST_IDS <= (count := groups.max() + 1) <= len(groups) / 3:
        return False
    # Any class may tell: who gives a rating says little of the middle one, and much of the lowest.
    likenesses = (association.likeness(groups, target) for target in targets.values())
    least = max(0.02, 8 * np.sqrt(count) / len(groups))
    return any(same > max(least, 3 * neighbours) for same, neighbours in likenesses)
