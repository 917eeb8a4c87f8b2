"""LightGBM's trees as flat arrays, read from its model text."""

import collections
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The bits of a split's `decision_type`.
_CATEGORICAL = 1
_MISSING_GOES_LEFT = 2
_KNOWS_NAN = 8
# A split of numbers reads one of three copies of the matrix, which differ in what stands for NaN.
STAND_INS = (np.inf, -np.inf, 0.0)
MOST_LEAVES = 256  # a leaf's number is one byte

Tree = dict[str, NDArray[np.float64]]
Question = tuple[int, float | tuple[int, ...]]  # a column, and a threshold or a set of ids


class Booster(NamedTuple):
    text: str
    share: float  # of the blend
    outputs: range  # its trees add to these in turn


class Sets(NamedTuple):
    """The sets that a column's splits ask about. Set n is in byte n % width, at bit n // width."""

    column: int
    ids: NDArray[np.float32]  # those in any set, rising, and then infinity
    bits: NDArray[np.uint8]  # a line for each id


@dataclass(frozen=True)
class Nodes:
    """Splits share questions: first the thresholds, then each column's sets. Yes goes left.

    A level is [3, splits]: each split's question, left child and right child. A child below
    MOST_LEAVES is that leaf of its tree, and the others count through the next level's splits.
    """

    columns: NDArray[np.int32]
    thresholds: NDArray[np.float32]
    sets: list[Sets]
    levels: list[NDArray[np.int32]]
    roots: NDArray[np.int32]  # of each tree, numbered as children are
    first_leaves: NDArray[np.int32]  # of each tree, in `values`
    outputs: NDArray[np.int32]  # of each tree
    values: NDArray[np.float64]


def _trees(text: str) -> Iterator[Tree]:
    for block in text.split("\nend of trees")[0].split("\nTree=")[1:]:
        lines = (line.split("=") for line in block.splitlines()[1:] if line)
        yield {key: np.array(values.split(), np.float64) for key, values in lines}


def _questions(tree: Tree, columns: int) -> Iterator[Question]:
    kinds, features = (tree[key].astype(int).tolist() for key in ("decision_type", "split_feature"))
    for kind, column, threshold in zip(kinds, features, tree["threshold"].tolist(), strict=True):
        if kind & _CATEGORICAL:
            start, stop = tree["cat_boundaries"][int(threshold) :][:2].astype(int)
            words = tree["cat_threshold"][start:stop].astype("<u4").view(np.uint8)
            yield column, tuple(np.flatnonzero(np.unpackbits(words, bitorder="little")).tolist())
        else:
            copy = bool(kind & _MISSING_GOES_LEFT) if kind & _KNOWS_NAN else 2
            yield column + columns * copy, threshold


def _at_most(thresholds: NDArray[np.float64]) -> NDArray[np.float32]:
    """Rounded down, so that every float32 falls on the side that it does in float64."""
    largest = np.finfo(np.float32).max
    near = thresholds.clip(-largest, largest).astype(np.float32)
    return np.where(near > thresholds, np.nextafter(near, np.float32(-np.inf)), near)


def _sets(column: int, sets: list[tuple[int, ...]]) -> Sets:
    ids, width = np.append(np.unique(np.concatenate(sets)), np.inf), -(-len(sets) // 8)
    bits = np.zeros((len(ids), width), np.uint8)
    for number, members in enumerate(sets):
        bits[np.searchsorted(ids, members), number % width] |= 1 << number // width
    return Sets(column, ids.astype(np.float32), bits)


def flatten(boosters: Iterable[Booster], columns: int) -> Nodes:
    levels: dict[int, list[tuple[Question, int, int]]] = collections.defaultdict(list)

    def add(splits: list[tuple[Question, float, float]], child: float, depth: int) -> int:
        if child < 0:
            return ~int(child)
        question, left, right = splits[int(child)]
        split = (question, add(splits, left, depth + 1), add(splits, right, depth + 1))
        levels[depth].append(split)
        return MOST_LEAVES + len(levels[depth]) - 1

    roots, outputs, values = [], [], []
    for booster in boosters:
        for number, tree in enumerate(_trees(booster.text)):
            children = tree["left_child"].tolist(), tree["right_child"].tolist()
            splits = list(zip(_questions(tree, columns), *children, strict=True))
            roots.append(add(splits, 0 if splits else -1, 0))
            outputs.append(booster.outputs[number % len(booster.outputs)])
            values.append(tree["leaf_value"] * booster.share)
    numbers, by_column = [], collections.defaultdict(list)
    for column, test in dict.fromkeys(split[0] for level in levels.values() for split in level):
        if isinstance(test, tuple):
            by_column[column].append(test)
        else:
            numbers.append((column, test))
    asked: list[Question | None] = [*numbers]
    for column, sets in by_column.items():
        asked += [*((column, each) for each in sets), *[None] * (-len(sets) % 8)]
    places = {question: place for place, question in enumerate(asked)}
    return Nodes(
        np.array([column for column, _ in numbers], np.int32),
        _at_most(np.array([threshold for _, threshold in numbers])),
        [_sets(column, sets) for column, sets in by_column.items()],
        [
            np.array([(places[question], *sides) for question, *sides in levels[depth]], np.int32).T
            for depth in range(len(levels))
        ],
        np.array(roots, np.int32),
        np.cumsum([0, *map(len, values[:-1])], dtype=np.int32),
        np.array(outputs, np.int32),
        np.concatenate(values),
    )
