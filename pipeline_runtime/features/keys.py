"""Keys as 64-bit hashes, and times and days as integers, so that NumPy can sort and search them.

Two of a million keys share a hash with a probability of 3 in 100 million.
"""

import datetime as dt
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.artifacts.row_hashes import Hashes, hash_rows, hash_values
from pipeline_runtime.objectives.labels import Mask, mask
from pipeline_runtime.planning.point_in_time import MOST_DAYS_LATE, Day, midnight
from pipeline_runtime.spec.enrichment import DAYS_AHEAD, Enrichment

Ints = NDArray[np.int64]

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_MICROSECOND = dt.timedelta(microseconds=1)
_ODD = np.uint64(0xD6E8FEB86659FD93)
# The day given to a row without a time in an undated source. No day lies before it.
NO_DAY = -(2**19)


def hash_keys(rows: pa.Table, names: Iterable[str]) -> tuple[Hashes, Mask]:
    """Each row's key, and whether it is whole. As in SQL, a missing key matches nothing."""
    hashes, whole = np.zeros(rows.num_rows, np.uint64), np.ones(rows.num_rows, bool)
    for array in (column(rows, name) for name in names):
        hashes = hashes * _ODD + hash_values(array)
        if array.null_count:
            whole &= mask(array.is_valid())
    return hashes, whole


def micros(value: dt.datetime | dt.timedelta) -> int:
    return (value - _EPOCH if isinstance(value, dt.datetime) else value) // _MICROSECOND


def times_of(rows: pa.Table, name: str) -> tuple[Ints, Mask]:
    """In microseconds, and which rows have one."""
    times = column(rows, name)
    return times.cast(pa.int64()).fill_null(0).to_numpy(), mask(times.is_valid())


def day_number(day: dt.date) -> int:
    return (day - _EPOCH.date()).days


def day_of(number: int) -> dt.date:
    return _EPOCH.date() + dt.timedelta(days=int(number))


def local_days(times: pa.Array, timezone: str, missing: int) -> Ints:
    local = pc.local_timestamp(times.cast(pa.timestamp("us", timezone))).cast(pa.int64())
    days = local.fill_null(0).to_numpy() // micros(dt.timedelta(days=1))
    return np.where(mask(times.is_valid()), days.clip(NO_DAY, -NO_DAY - 1), missing)


def midnights(rules: Enrichment, days: Ints) -> Ints:
    """The instant that begins each day, in microseconds."""
    distinct, at = np.unique(days, return_inverse=True)
    return np.array([micros(midnight(rules, day_of(each))) for each in distinct], np.int64)[at]


def row_days(rules: Enrichment, rows: pa.Table, partition: Day) -> Ints:
    """The day on which each row would have been scored: that of its time, or of its partition."""
    own = day_number(partition) if partition else NO_DAY
    if rules.time is None:
        return np.full(rows.num_rows, own)
    days = local_days(column(rows, rules.time), rules.timezone, own)
    return days.clip(own - MOST_DAYS_LATE, own) if partition else days


def draw_days_ahead(rules: Enrichment, rows: pa.Table, partition: Day) -> Ints:
    """How far ahead each training row is forecast. Every distance in the horizon is as likely."""
    assert rules.time
    days = pa.array(row_days(rules, rows, partition))
    hashes = hash_rows([days, *(column(rows, name) for name in rules.series)])
    drawn = (hashes % np.uint64(rules.horizon.days)).astype(np.int64) + 1
    return np.where(times_of(rows, rules.time)[1], drawn, 1)


def lookup_days(rules: Enrichment, rows: pa.Table, partition: Day) -> Ints:
    """For each row, the day whose first midnight made the lookups that it is given."""
    days = row_days(rules, rows, partition)
    if rules.horizon.days == 1:
        return days
    return np.maximum(days + 1 - column(rows, DAYS_AHEAD).to_numpy(), NO_DAY)
