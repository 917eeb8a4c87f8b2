"""Parts of a time in the spec's zone. The graph holds the zone's rules, so serving needs none."""

import bisect
import datetime as dt
import functools
from zoneinfo import ZoneInfo

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from beam_jobs.ops.fitting import Fit, Fitted, ids_unless
from beam_jobs.ops.numbers import scale
from pipeline_runtime.features.transform.tensors import is_missing
from pipeline_runtime.spec.features import Calendar, Scale

_DAY = 86_400
_LARGEST_ID = {"minute": 60, "hour": 24, "weekday": 7, "day": 31, "day_of_year": 366, "month": 12}
# The calendar repeats every 400 years. These are the days since 1970 on which its months start.
_MONTHS = np.arange("1970-01", "2370-02", dtype="datetime64[M]").astype("datetime64[D]").astype(int)
_RULES_FROM = -25_567  # the year 1900, in days since 1970
_RULES_TO = 47_482  # the year 2100


@functools.cache
def _zone_rules(name: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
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


def _rank(table: NDArray[np.int64], values: tf.Tensor) -> tf.Tensor:
    """How many entries of the table are at or below each value."""
    ranks = tf.raw_ops.UpperBound(sorted_inputs=table[None], values=values[None], out_type=tf.int64)
    return ranks[0]


def _part(seconds: tf.Tensor, part: str) -> tf.Tensor:
    """Counted from 0; Monday is the first weekday."""
    if part in ("minute", "hour"):
        return seconds // 60 % 60 if part == "minute" else seconds // 3600 % 24
    if part == "weekday":
        return (seconds // _DAY + 3) % 7
    days = seconds // _DAY % int(_MONTHS[-1])
    months = _rank(_MONTHS, days) - 1
    if part == "month":
        return months % 12
    return days - tf.gather(_MONTHS, months if part == "day" else months - months % 12)


def calendar(op: Calendar, fit: Fit) -> Fitted:
    if op.part == "elapsed":
        return scale(Scale(op="zscore"), fit)
    changes, offsets = _zone_rules(fit.timezone)

    def apply(raw: tf.Tensor) -> list[tf.Tensor]:
        seconds = raw // 1_000_000
        seconds += tf.gather(offsets, _rank(changes, seconds)) if len(changes) else offsets[0]
        return ids_unless(is_missing(raw), _part(seconds, op.part) + 1)

    return Fitted(apply, {"kind": "id", "cardinality": _LARGEST_ID[op.part] + 1})
