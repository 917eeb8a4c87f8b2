"""The figures of one column that are compared from day to day."""

import collections
import datetime as dt
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, compress, repeat

import numpy as np

from pipeline_runtime.artifacts.column_summaries import COMMON_SHARE, Categories, ColumnSummary
from pipeline_runtime.artifacts.number_summaries import Numbers
from pipeline_runtime.monitoring.checks import baseline
from pipeline_runtime.monitoring.checks.baseline import Departure
from pipeline_runtime.spec.checks import CheckName

_DOMINANT_SHARE = 0.8
_FEWEST_EXPECTED = 20


@dataclass(frozen=True)
class Measurement:
    """One figure against its past, and the words for it, should it be out of line."""

    check: CheckName
    departure: Departure
    words: str
    can_stop: bool = True


def percent(share: float) -> str:
    return f"{share:.0%}" if share in (0, 1) or 0.095 < share < 0.99 else f"{share:.1%}"


def number(value: float, digits: int = 6) -> str:
    """With about this many digits, and as 1,297,000 rather than 1.297e+06."""
    is_long = 10**digits - 0.5 <= abs(value) < 1e15
    return f"{value:,.0f}" if is_long else f"{value + 0.0:,.{digits}g}"


def quoted(token: str) -> str:
    return repr(token if len(token) <= 40 else f"{token[:39]}…")


def _listed(tokens: list[str]) -> str:
    more = f" and {len(tokens) - 3:,} more" if len(tokens) > 3 else ""
    return ", ".join(map(quoted, tokens[:3])) + more


def share_measurement(
    check: CheckName, what: str, share: float, rows: int, past: baseline.Series, date: dt.date
) -> Measurement:
    departure = baseline.of_share(share, rows, past, date)
    words = f"{what} {percent(share)} of the rows, against a usual {percent(departure.usual)}"
    return Measurement(check, departure, words)


def of_missing(
    own: ColumnSummary, past: Mapping[dt.date, ColumnSummary], date: dt.date
) -> Measurement:
    shares = {day: each.missing / each.rows for day, each in past.items()}
    share = own.missing / own.rows
    return share_measurement("missing", "is missing in", share, own.rows, shares, date)


def of_scale(
    today: Numbers, past: Mapping[dt.date, Numbers], date: dt.date, noise: float = 0
) -> Iterator[Measurement]:
    """`noise` is the error of the day's logarithm, if that is more than its rows show."""
    own = today.sketch.magnitude
    sizes = {day: size[0] for day, each in past.items() if (size := each.sketch.magnitude)}
    if own and sizes:
        moved = baseline.of_figure(own[0], max(own[1], noise), sizes, date, both_ways=True)
        factor = math.exp(moved.size)
        words = (
            f"has values {factor:,.{0 if factor >= 10 else 1}f} times "
            f"{'larger' if own[0] > moved.usual else 'smaller'} than usual: "
            f"typically {number(math.exp(own[0]), 4)}, against {number(math.exp(moved.usual), 4)}"
        )
        yield Measurement("scale", Departure(moved.usual, factor, moved.surprise), words)


def of_numbers(
    today: Numbers, past: Mapping[dt.date, Numbers], date: dt.date
) -> Iterator[Measurement]:
    sketch, rows = today.sketch, today.moments.count
    top = float(sketch.values[sketch.weights.argmax()])
    tops = {day: each.sketch.top_share for day, each in past.items()}
    yield share_measurement("constant", f"is {number(top)} in", sketch.top_share, rows, tops, date)

    yield from of_scale(today, past, date)

    # The greatest gap between two cumulative distributions: the day's, and the median day's.
    points = np.unique([each.sketch.grid for each in (today, *past.values())])
    curves = np.array([each.sketch.shares_up_to(points) for each in past.values()])
    middle = np.median(curves, axis=0)
    gaps = dict(zip(past, np.abs(curves - middle).max(axis=1).tolist(), strict=True))
    gap = float(np.abs(sketch.shares_up_to(points) - middle).max())
    median = points[min(int(np.searchsorted(middle, 0.5)), len(points) - 1)]
    words = (
        f"has shifted by {percent(gap)} of the rows: its median is "
        f"{number(sketch.quantiles([0.5])[0])}, against a usual {number(median)}"
    )
    # A counter or an age moves on every day, so the last day is its best guide.
    step = float(np.abs(sketch.shares_up_to(points) - curves[-1]).max())
    steps = np.abs(np.diff(curves, axis=0)).max(axis=1)
    is_moving = len(steps) > 0 and np.median(steps) > max(step / 2, 0.2)
    if not is_moving:
        yield Measurement(
            "shift", baseline.of_figure(gap, 0.6 / math.sqrt(rows), gaps, date), words
        )


def _share_of(tokens: Iterable[str], day: Categories) -> float:
    return sum(map(day.counts.__getitem__, tokens)) / day.listed


def _pooled(token: str, days: Iterable[Categories]) -> int:
    return sum([day.counts.get(token, 0) for day in days])


def of_categories(
    today: Categories, past: Mapping[dt.date, Categories], date: dt.date, balance: CheckName
) -> Iterator[Measurement]:
    """`balance` is the check that a changed mix of known values falls under."""
    counts, days = collections.Counter(today.counts), list(past.values())
    total = sum(each.total for each in days)
    top, most = counts.most_common(1)[0]
    tops = {day: each.most / each.total for day, each in past.items()}
    # Rare tokens come in bursts, so a day may well have none. A flag that is never set is a fault.
    if top == "0" or _pooled(top, days) < _DOMINANT_SHARE * total:
        what = f"is {quoted(top)} in"
        yield share_measurement("constant", what, most / today.total, today.total, tops, date)

    # Each earlier day is held against the days before it, as today is.
    known: set[str] = set()
    novelty = {}
    for day, each in past.items():
        fresh = each.tokens - known
        if known:
            novelty[day] = _share_of(fresh, each)
        known |= fresh
    if novelty and (new := [token for token, _ in counts.most_common() if token not in known]):
        what = f"has new values ({_listed(new)}) in"
        yield share_measurement(
            "categories", what, _share_of(new, today), today.listed, novelty, date
        )

    once_common = list(dict.fromkeys(chain.from_iterable(each.common for each in days)))
    held = np.array([list(map(each.counts.get, once_common, repeat(0))) for each in days])
    is_common = held.sum(0) >= COMMON_SHARE * total
    if not (common := list(compress(once_common, is_common))):
        return
    table = held[:, is_common] / np.array([[each.total] for each in days])
    middle = np.median(table, axis=0)
    own = np.array([counts[token] / today.total for token in common])
    is_gone = (own == 0) & (table.min(axis=0) * today.total >= _FEWEST_EXPECTED + today.slack)
    if is_gone.any():
        lost, gone = float(middle[is_gone].sum()), [common[at] for at in np.flatnonzero(is_gone)]
        words = f"has lost {_listed(gone)}, usually {percent(min(lost, 1))} of the rows"
        yield Measurement("categories", Departure(0, lost, math.inf), words)

    shares = np.vstack([table, own])
    *distances, distance = (
        (np.abs(shares - middle).sum(1) + np.abs(shares.sum(1) - middle.sum())) / 2
    ).tolist()
    at = int(np.abs(own - middle).argmax())
    words = (
        f"has another mix of values: {quoted(common[at])} is {percent(own[at])} of the rows, "
        f"against a usual {percent(middle[at])}"
    )
    noise = 0.5 * math.sqrt(len(common) / today.total)
    usual = dict(zip(past, distances, strict=True))
    yield Measurement(balance, baseline.of_figure(distance, noise, usual, date), words)


def of_positives(
    today: Numbers, past: Mapping[dt.date, Numbers], date: dt.date
) -> list[Measurement]:
    """A binary label, whose numbers are 0 and 1."""
    rows = today.moments.count
    zeros = {day: each.zeros / each.moments.count for day, each in past.items()}
    ones = {day: 1 - share for day, share in zeros.items()}
    return [
        share_measurement("balance", "is negative in", today.zeros / rows, rows, zeros, date),
        share_measurement("balance", "is positive in", 1 - today.zeros / rows, rows, ones, date),
    ]
