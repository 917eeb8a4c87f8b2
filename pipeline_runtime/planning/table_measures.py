"""Compares one partition of a table with others: its volume, its values, and the keys it matches.

As for a day of the source, a change counts only if it is large, and well beyond both the figure's
own variation and its standard error.
"""

import datetime as dt
import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pipeline_runtime.artifacts.table_profile import ColumnProfile, TableProfile
from pipeline_runtime.spec.checks import CheckName
from pipeline_runtime.spec.dates import days_between, days_ending

_SPREADS = 4
_MAD_TO_DEVIATION = 1.4826
# Fewer rows than this can be absent by chance, and say little of a column's values.
FEWEST_EXPECTED = 12
# The share of a weekday's rows to expect on a first weekend, which has no other to go by.
_FIRST_WEEKEND_SHARE = 0.1
_SATURDAY = 5
# A table that is empty on this share of its days is written in bursts, so an empty day is normal.
_OFTEN_EMPTY = 0.25
# Rare events have stopped once their silence is this many times their longest recent gap.
_LONG_GAP = 3
# After a silence, a day with this share of the usual rows is no sign that the export has gone on.
_STRAY_SHARE = 0.1


class Change(NamedTuple):
    check: CheckName
    column: str | None
    size: float  # in the unit of the check's thresholds
    words: str


def spread(values: Sequence[float]) -> float:
    """A deviation that a few broken days among `values` can't inflate."""
    middle = statistics.median(values)
    return _MAD_TO_DEVIATION * statistics.median(abs(each - middle) for each in values)


def _is_surprising(change: float, others: Sequence[float], error: float) -> bool:
    return change >= _SPREADS * math.hypot(spread(others), error)


def _share_rise(share: float, rows: int, others: Sequence[float]) -> float:
    """0 unless it is surprising. A share that has become total has risen by 1."""
    usual = statistics.median(others)
    if share >= 1 and rows * (1 - max(others)) >= FEWEST_EXPECTED:
        return 1.0
    return share - usual if _is_surprising(share - usual, others, 0.5 / math.sqrt(rows)) else 0.0


def _volume_change(rows: float, usual: float, words: str) -> Change:
    message = f"has {rows:,.0f} rows{words}, and usually {usual:,.0f}"
    return Change("volume", None, 1 - rows / usual, message)


def of_snapshot_volume(own: TableProfile, others: Sequence[TableProfile]) -> Iterator[Change]:
    """A table that is written whole each time has no error of sampling."""
    counts = [each.rows for each in others]
    usual = statistics.median(counts)
    is_emptied = not own.rows and min(counts) > 0
    if is_emptied or (own.rows < usual and _is_surprising(usual - own.rows, counts, 1)):
        yield _volume_change(own.rows, usual, "")


def usual_events(day: dt.date, others: Mapping[dt.date, int]) -> float:
    """What is normal for all days, or for this day of the week, is normal."""
    usual = statistics.median(others.values())
    peers = [rows for each, rows in others.items() if each.weekday() == day.weekday()]
    if peers:
        return min(usual, statistics.median_high(peers))
    return usual * _FIRST_WEEKEND_SHARE if day.weekday() >= _SATURDAY else usual


def of_event_volume(
    day: dt.date, rows: int, others: Mapping[dt.date, int], source_share: float
) -> Iterator[Change]:
    """`source_share` is the source's volume that day against its usual one: events follow it."""
    usual = usual_events(day, others) * min(source_share, 1)
    logs = [math.log(each) for each in others.values() if each]
    if usual >= FEWEST_EXPECTED and _is_surprising(math.log(usual / rows), logs, usual**-0.5):
        yield _volume_change(rows, usual, "")


def of_empty_days(days: Sequence[dt.date], others: Mapping[dt.date, int]) -> Iterator[Change]:
    """Of a run of days without any event. They are judged together, since events may be rare."""
    others = {day: rows for day, rows in others.items() if day not in days}
    weekdays = {day.weekday() for day, rows in others.items() if rows}
    open_days = [rows for day, rows in others.items() if day.weekday() in weekdays]
    if not open_days or open_days.count(0) >= _OFTEN_EMPTY * len(open_days):
        return
    closed = {day.weekday() for day in others} - weekdays
    usual = statistics.median(open_days) * sum(day.weekday() not in closed for day in days)
    if usual >= FEWEST_EXPECTED:
        yield _volume_change(0, usual, f" from {days[0]} to {days[-1]}" if len(days) > 1 else "")


def of_early_end(counts: Mapping[dt.date, int], needed: dt.date, days: int) -> Iterator[Change]:
    """Of an export whose rows end before the day that is `needed`, going by its last `days`."""
    if (last := max(counts, default=needed)) >= needed:
        return
    usual = {day: counts.get(day, 0) for day in days_ending(last, days) if day >= min(counts)}
    if changes := list(of_empty_days(days_between(last, needed)[1:], usual)):
        yield from changes
        return
    # Rare events leave many days empty, so go by the gaps between their days.
    gaps = [(later - day).days for day, later in itertools.pairwise(sorted(counts)[-days:])]
    if len(gaps) >= FEWEST_EXPECTED and (needed - last).days > _LONG_GAP * (max(gaps) + 1):
        yield Change("volume", None, 1.0, f"has no rows after {last}")


def ends_in_strays(counts: Mapping[dt.date, int], days: int) -> bool:
    """Whether the last day has just a few rows, after a silence. Their times are likely wrong."""
    last = max(counts, default=dt.date.min)
    others = {day: rows for day, rows in counts.items() if day < last}
    if not others or counts[last] > _STRAY_SHARE * statistics.median(others.values()):
        return False
    return any(of_early_end(others, last - dt.timedelta(days=1), days))


def of_repeats(own: TableProfile, earlier: Mapping[dt.date, TableProfile]) -> Iterator[Change]:
    """Events have times, so a day with the very rows of an earlier one was delivered twice."""
    if same := [day for day, each in earlier.items() if own.rows and each.contents == own.contents]:
        yield Change("repeat", None, 1.0, f"has the same {own.rows:,} rows as that of {same[0]}")


def of_matches(own: TableProfile, others: Sequence[TableProfile]) -> Iterator[Change]:
    """How many of the source's newest rows have their key in it."""
    misses = [
        1 - e.matched / e.source_rows for e in others if e.source_rows and e.matched is not None
    ]
    if misses and own.source_rows and own.matched is not None:
        missed = 1 - own.matched / own.source_rows
        words = (
            f"has the keys of {1 - missed:.0%} of the newest rows, and usually "
            f"{1 - statistics.median(misses):.0%}"
        )
        yield Change("match", None, _share_rise(missed, own.source_rows, misses), words)


def of_values(
    own: TableProfile, others: Sequence[TableProfile], name: str, *, is_snapshot: bool
) -> Iterator[Change]:
    """A day of events may be of any kind, such as a dry one. Only its unit and its gaps count."""
    past = [(each.rows, each.columns[name]) for each in others if name in each.columns]
    if not (past and name in own.columns):
        return
    column = own.columns[name]
    shares = [each.missing / rows for rows, each in past]
    words = f"{name} missing in {column.missing / own.rows:.0%} of its rows"
    yield Change(
        "missing",
        name,
        _share_rise(column.missing / own.rows, own.rows, shares),
        f"has {words}, and usually in {statistics.median(shares):.0%}",
    )
    yield from _of_scale(name, column, [each for _, each in past])
    filled = [(rows - each.missing, each) for rows, each in past if rows > each.missing]
    # A column with one value for all rows describes the day, and a new day may bring any value.
    varies = any(each.commonest < rows for rows, each in filled)
    if is_snapshot and varies and (rows := own.rows - column.missing):
        yield from _of_categories(name, rows, column, filled)


def _of_scale(name: str, own: ColumnProfile, past: Sequence[ColumnProfile]) -> Iterator[Change]:
    logs = [math.log(each.size) for each in past if each.size and each.nonzero >= FEWEST_EXPECTED]
    if logs and own.size and own.nonzero >= FEWEST_EXPECTED:
        usual = statistics.median(logs)
        change = abs(math.log(own.size) - usual)
        if _is_surprising(change, logs, 1 / math.sqrt(own.nonzero)):
            words = f"has a typical {name} of {own.size:,.4g}, and usually {math.exp(usual):,.4g}"
            yield Change("scale", name, math.exp(change), words)


def _of_categories(
    name: str, rows: int, own: ColumnProfile, past: Sequence[tuple[int, ColumnProfile]]
) -> Iterator[Change]:
    shares = [each.commonest / count for count, each in past]
    words = f"has one value of {name} in {own.commonest / rows:.0%} of its rows"
    yield Change(
        "constant",
        name,
        _share_rise(own.commonest / rows, rows, shares),
        f"{words}, and usually in {statistics.median(shares):.0%}",
    )

    def new_share(count: int, column: ColumnProfile) -> float:
        known = {value for _, each in past if each is not column for value in each.common}
        return sum(n for value, n in column.common.items() if value not in known) / count

    usual = [new_share(*each) for each in past] if len(past) > 1 else [0.0]
    new = new_share(rows, own)
    words = f"has values of {name} that were rare or absent before in {new:.0%} of its rows"
    yield Change("categories", name, _share_rise(new, rows, usual), words)
