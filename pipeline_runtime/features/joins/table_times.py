"""A table's `time` may be a date, which stands for a whole day and not for its first instant."""

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.features.keys import Ints, local_days, micros, midnights, times_of
from pipeline_runtime.planning.point_in_time import INSTANT
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.tables import Join

# A partition holds dates if this share of its times are midnights. It is under 1, so that a few
# rows that someone typed with a time of day do not make all the others known a day early.
_SHARE_AT_MIDNIGHT = 0.9


def complete_at(rules: Enrichment, join: Join, rows: pa.Table) -> Ints:
    """When each row of a partition could first be written, in microseconds. `delay` comes on top.

    That is its time or, for a date, the last instant of that day.
    """
    assert join.time
    times, has_time = times_of(rows, join.time)
    days = local_days(column(rows, join.time), rules.timezone, 0)
    is_date = has_time & (times == midnights(rules, days))
    if is_date.sum() < _SHARE_AT_MIDNIGHT * has_time.sum():
        return times
    ends = times if join.dates_known == "start" else midnights(rules, days + 1)
    return np.where(is_date, ends - micros(INSTANT), times)
