"""Finds rows that belong together, such as one subject's. In two splits they flatter a model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.features.splits import association
from pipeline_runtime.features.splits.association import NEARLY_ALL, Groups
from pipeline_runtime.objectives.labels import mask

_MOST_ROWS = 20_000  # a larger sample would take longer, and give the same answer
_FEWEST_GROUPS = 10  # fewer can't be dealt among three splits
# A column with fewer groups for each class is just the label under another name.
_GROUPS_PER_CLASS = 5
_LARGEST_GROUP = 0.15  # of the rows
_IN_GROUPS = 0.3  # the least share of the rows that must be in a group of two or more
_SOME = 0.2  # the least share of the label's variance that the groups must explain
# A column tells the groups apart if they explain this share of its variance.
_MOST = 0.7
_IDENTIFYING = 3  # this many category columns tell groups apart as well as one number does


@dataclass(frozen=True)
class Grouping:
    column: str
    groups: int
    fixes_label: bool  # a group's rows have one label
    has_near_copies: bool  # the other columns tell which group a row is of
    is_ordered: bool  # groups that sort together have like labels, as a measurement's do


def _is_number(values: pa.Array) -> bool:
    return bool(pa.types.is_integer(values.type) or pa.types.is_floating(values.type))


def _grouped_rows(values: pa.Array, label: pa.Array) -> tuple[Groups, int] | None:
    """Some whole groups' labelled rows, and the number of groups. None if it has no groups."""
    rows = np.flatnonzero(mask(values.is_valid()) & mask(label.is_valid()))
    codes = values.take(rows).dictionary_encode().indices.to_numpy()
    sizes = np.bincount(codes)
    if len(sizes) < _FEWEST_GROUPS:
        return None
    has_fellow = sizes[codes] > 1
    largest = max(sizes.max(), values.null_count)
    if largest > _LARGEST_GROUP * len(values) or has_fellow.mean() < _IN_GROUPS:
        return None
    step = max(1, min(int(has_fellow.sum()) // _MOST_ROWS, len(sizes) // (4 * _FEWEST_GROUPS)))
    kept = rows[has_fellow & (codes % step == 0)]
    return (kept, len(sizes)) if len(kept) else None


def _has_near_copies(groups: Groups, others: list[pa.Array], fixes_label: bool) -> bool:
    numbers = categories = 0
    is_jittered = False
    for values in others:
        given = mask(values.is_valid())
        if given.mean() < 0.5:
            continue
        own, values = groups[given], values.filter(given)
        is_amount = _is_number(values) and pc.count_distinct(values).as_py() > 2
        targets = association.as_numbers(values, is_amount)
        share = association.explained_overall(own, targets)
        # Skip a number that is also alike in neighbouring groups: it only rises with this column,
        # and identifies no group.
        if share >= _MOST and is_amount and association.likeness(own, targets[None])[1] < share / 2:
            numbers += 1
            is_jittered |= share < 1 - 1e-9
        elif share >= _MOST and not is_amount:
            categories += 1
    if fixes_label:
        return numbers > 0 or categories >= _IDENTIFYING
    # Require small differences within a group. An exact constant, such as a shop's floor area, is
    # no leak, since tomorrow's rows are of the same shops.
    return is_jittered and 2 * (numbers + categories) >= len(others)


def _scalars(columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """The items of a vector count as columns, as far as a few of them go."""
    found = {}
    for name, values in columns.items():
        if pa.types.is_list(values.type):
            shortest = pc.min(pc.list_value_length(values)).as_py() or 0
            for at in range(min(shortest, _IDENTIFYING)):
                found[f"{name}[{at}]"] = pc.list_element(values, at)
        elif _is_number(values) or values.type in (pa.string(), pa.bool_()):
            found[name] = values
    return found


def groupings(
    columns: Mapping[str, pa.Array], label: pa.Array, is_amount: bool
) -> Iterator[Grouping]:
    """Each column whose values are groups that say something of the label."""
    if pa.types.is_list(label.type):
        label = pc.binary_join(label.cast(pa.list_(pa.string())), "\0")
    classes = 1 if is_amount else pc.count_distinct(label).as_py()
    scalars = _scalars(columns)
    for name, values in columns.items():
        is_id = values.type == pa.string() or pa.types.is_integer(values.type)
        if not (is_id and (found := _grouped_rows(values, label))):
            continue
        rows, count = found
        if count < _GROUPS_PER_CLASS * classes:
            continue
        groups = association.dense_ranks(values.take(rows))
        targets = association.as_numbers(label.take(rows), is_amount)
        if (share := association.explained_overall(groups, targets)) < _SOME:
            continue
        same, neighbours = association.likeness(groups, next(iter(targets.values())))
        others = [each.take(rows) for other, each in scalars.items() if other != name]
        yield Grouping(
            column=name,
            groups=count,
            fixes_label=share >= NEARLY_ALL,
            has_near_copies=_has_near_copies(groups, others, share >= NEARLY_ALL),
            is_ordered=neighbours > same / 2,
        )
