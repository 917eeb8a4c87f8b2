"""What trees learn from the training rows before they are boosted. `Columns` applies it."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tables = dict[str, NDArray[Any]]

ID_BITS = 24  # a float32 holds every id below this power of two
_FOLDS = 10
_PRIOR_ROWS = 5  # a mean is drawn towards that of all rows, as if by so many more
_FEWEST_IDS = 5  # trees tell fewer apart by themselves
_MOST_ALONE = 12  # columns with means of their own
_MOST_CROSSED = 5  # columns whose pairs have means
_MOST_ROWS_TO_CROSS = 100_000  # nearly each row can add a pair to the export
_OUTLIERS = 0.005  # the share at each end beyond which the linear model is flat
_RIDGE_ROWS = 30
_LINEAR_ROWS = 100_000  # more would not move it
_LATEST_SHARE = 1 / 3  # of the rows, in which a trend must still hold
_STEPS = 15  # of reweighting
_LEAST_RESIDUAL = 1e-3  # in deviations of the label, so that no row's weight is infinite
_LARGEST_LOG = 10  # of a label's ratio to the mean, so that no step overflows


def ranks(name: str, ids: NDArray[np.int64]) -> Tables:
    """The ids that were seen, and their ranks from 1. A split is as long as its largest id."""
    seen, counts = np.unique(ids, return_counts=True)
    order = np.argsort(-counts, kind="stable").argsort() + 1
    return {f"{name} ids": seen, f"{name} ranks": order.clip(max=2**ID_BITS - 1)[:, None]}


def mean_keys(first: Any, second: Any, place: Any) -> Any:
    """Of int64 arrays or tensors: two columns' ids, and the pair's place among the pairs."""
    return (place * 2**ID_BITS + first) * 2**ID_BITS + second


def _first_share(
    values: NDArray[Any], first: NDArray[np.int64], second: NDArray[np.int64]
) -> float:
    """The first column's Shapley share of the variance of a pair's means, given row by row."""

    def explained(ids: NDArray[np.int64]) -> float:
        at = np.unique(ids, return_inverse=True)[1]
        return float((np.bincount(at, values) / np.bincount(at))[at].var())

    whole = float(values.var())
    return (1 + (explained(first) - explained(second)) / whole) / 2 if whole else 0.5


def target_means(
    matrix: NDArray[np.float32], categories: Sequence[int], targets: NDArray[Any], weights: Any
) -> tuple[Tables, list[NDArray[np.float32]]]:
    """The label's mean by id, and by pair of ids. `targets` has a column for each mean.

    Also gives the training rows' values. Each is from other folds, so no row sees its own label.
    """
    sizes = {each: len(np.unique(matrix[:, each])) for each in categories}
    largest = sorted((each for each in sizes if sizes[each] > 1), key=lambda each: -sizes[each])
    pairs = [(each, each) for each in largest[:_MOST_ALONE] if sizes[each] >= _FEWEST_IDS]
    if len(matrix) <= _MOST_ROWS_TO_CROSS:
        pairs += itertools.combinations(largest[:_MOST_CROSSED], 2)
    if not pairs:
        return {}, []
    centred = targets - np.average(targets, 0, weights)
    terms = np.column_stack([centred * weights[:, None], weights, np.ones(len(matrix))])
    folds = np.random.default_rng(0).integers(_FOLDS, size=len(matrix))

    def means(sums: NDArray[Any]) -> NDArray[np.float32]:
        """One row's label is left out, so that the export does not give it away."""
        found = sums[:, :-2] / (sums[:, -2:-1] + _PRIOR_ROWS)
        return np.where(sums[:, -1:] > 1, found, 0).astype(np.float32)

    keys, values, own, shares = [], [], [], []
    for place, pair in enumerate(pairs):
        first, second = matrix[:, pair].astype(np.int64).T
        seen, at = np.unique(mean_keys(first, second, place), return_inverse=True)
        sums = np.zeros((_FOLDS, len(seen), terms.shape[1]))
        np.add.at(sums, (folds, at), terms)
        total = sums.sum(0)
        own.append(means(total[at] - sums[folds, at]))
        keys.append(seen[total[:, -1] > 1])
        values.append(means(total[total[:, -1] > 1]))
        alone = pair[0] == pair[1]
        shares += [1 if alone else _first_share(each, first, second) for each in means(total)[at].T]
    tables = {"pairs": np.array(pairs), "shares": np.array(shares)}
    return tables | {"keys": np.hstack(keys), "means": np.vstack(values)}, own


def _reweighted(loss: str, raw: NDArray[Any], targets: NDArray[Any]) -> tuple[Any, Any]:
    """The targets and weights whose least squares are one step on from `raw`, for that loss."""
    if loss == "absolute":
        return targets, 1 / np.abs(targets - raw).clip(_LEAST_RESIDUAL)
    mean = np.exp(raw.clip(-_LARGEST_LOG, _LARGEST_LOG))
    return np.log(mean) + targets / mean - 1, mean


def linear_model(
    matrix: NDArray[np.float32],
    numbers: Sequence[int],
    trends: Sequence[int],
    targets: NDArray[Any],
    weights: NDArray[Any],
    loss: str,
) -> Tables:
    """A ridge regression for the trees to start from: they can't carry a slope to new rows.

    It follows `trends` for half of their span beyond the training rows. A loss other than the
    squared one is fitted by iteratively reweighted least squares.
    """
    rows = slice(None, None, len(matrix) // _LINEAR_ROWS + 1)
    numbers = [each for each in numbers if not np.isnan(matrix[rows, each]).all()]
    if not numbers:
        return {}
    values, targets = matrix[rows, numbers].astype(np.float64), targets[rows]
    low, high = np.nanquantile(values, [_OUTLIERS, 1 - _OUTLIERS], 0)
    beyond = np.isin(numbers, trends) * (high - low) / 2
    low, high = low - beyond, high + beyond
    values = values.clip(low, high)
    centre = np.nanmean(values, 0)
    values = np.nan_to_num(values - centre)
    scale = np.where(high > low, values.std(0), np.inf)
    values = np.column_stack([values / scale, np.ones(len(values))])
    penalty = np.diag([_RIDGE_ROWS + len(values) / 1000] * len(numbers) + [0])

    def solved(wanted: NDArray[Any], own: Any) -> NDArray[np.float64]:
        weighted = values.T * (weights[rows] * own / np.mean(own))
        return np.linalg.solve(weighted @ values + penalty, weighted @ wanted)

    found = solved(targets if loss in ("squared", "absolute") else np.log((targets + 1) / 2), 1)
    for _ in range(0 if loss == "squared" else _STEPS):
        found = solved(*_reweighted(loss, values @ found, targets))
    linear = np.array([low, high, centre, found[:-1] / scale])
    return {"numbers": np.array(numbers), "linear": linear, "intercept": found[-1:]}


def lasting_trends(
    matrix: NDArray[np.float32],
    numbers: Sequence[int],
    times: Sequence[int],
    targets: NDArray[Any],
    weights: NDArray[Any],
    loss: str,
) -> list[int]:
    """Those of `times` whose slope has the same sign in the latest rows as in all of them.

    Part of a season also has a slope, which is wrong to carry on once the season has turned.
    """
    sample = slice(None, None, len(matrix) // _LINEAR_ROWS + 1)
    matrix, targets, weights = matrix[sample], targets[sample], weights[sample]

    def slope(time: int, rows: NDArray[np.bool_]) -> float:
        found = linear_model(matrix[rows], numbers, [], targets[rows], weights[rows], loss)
        slopes = dict(zip(found["numbers"], found["linear"][-1], strict=True))
        return float(slopes[time])

    lasting = []
    for time in times:
        is_known = ~np.isnan(matrix[:, time])
        if time in numbers and is_known.any():
            is_latest = matrix[:, time] >= np.quantile(matrix[is_known, time], 1 - _LATEST_SHARE)
            if slope(time, is_known) * slope(time, is_latest) > 0:
                lasting.append(time)
    return lasting
