"""Parts of a time in a zone, by sums and searches that NumPy and TensorFlow both have.

A graph then holds the zone's rules, so serving needs none.
"""

import bisect
import datetime as dt
import functools
from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.int64]

_DAY = 86_400
# The calendar repeats every 400 years. These are the days since 1970 on which its months start.
_MONTHS = np.arange("1970-01", "2370-02", dtype="datetime64[M]").astype("datetime64[D]").astype(int)
_RULES_FROM = -25_567  # the year 1900, in days since 1970
_RULES_TO = 47_482  # the year 2100


@functools.cache
def _zone_rules(name: str) -> tuple[Table, Table]:
    """The seconds at which the zone's offset changes, and the offset before each and after all."""
    zone, epoch = ZoneInfo(name), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)

    def offset(second: int) -> int:
        local = (epoch + dt.timedelta(seconds=second)).astimezone(zone)
        return int((local.utcoffset() or dt.timedelta()).total_seconds())

    changes, offsets = [], [offset(_RULES_FROM * _DAY)]
    for start in range(_RULES_FROM * _DAY, _RULES_TO * _DAY, 2 * _DAY):
        if (after := offset(start + 2 * _DAY)) != offsets[-1]:
            seconds = range(start, start + 2 * _DAY + 1)
            changes.append(start + bisect.bisect(seconds, False, key=lambda s: offset(s) == after))
            offsets.append(after)
    return np.array(changes, np.int64), np.array(offsets, np.int64)


def _part(
    times: Any,
    timezone: str,
    part: str,
    rank: Callable[[Table, Any], Any],
    take: Callable[[Table, Any], Any],
) -> Any:
    """`rank` says how many entries of a table are at or below each value."""
    changes, offsets = _zone_rules(timezone)
    seconds = times // 1_000_000
    seconds += take(offsets, rank(changes, seconds)) if len(changes) else offsets[0]
    if part == "minute":
        return seconds // 60 % 60
    if part == "hour":
        return seconds // 3600 % 24
    if part == "weekday":
        return (seconds // _DAY + 3) % 7
    cycles, days = seconds // _DAY // int(_MONTHS[-1]), seconds // _DAY % int(_MONTHS[-1])
    months = rank(_MONTHS, days) - 1
    if part == "year":
        return 1970 + 400 * cycles + months // 12
    if part == "month":
        return months % 12
    return days - take(_MONTHS, months if part == "day" else months - months % 12)


def part_in_numpy(times: Any, asked: tuple[str, str]) -> Any:
    """Of microseconds, for a zone and a part. All but years count from 0, weekdays from Monday."""
    return _part(times, *asked, functools.partial(np.searchsorted, side="right"), np.take)


def part_in_graph(tf: Any, times: Any, asked: tuple[str, str]) -> Any:
    def rank(table: Table, values: Any) -> Any:
        search = tf.raw_ops.UpperBound
        return search(sorted_inputs=table[None], values=values[None], out_type=tf.int64)[0]

    return _part(times, *asked, rank, tf.gather)
