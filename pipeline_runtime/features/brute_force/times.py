"""When a row became known, said again in the manual's own terms."""

import datetime as dt
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.spec.tables import Join

DAY = dt.timedelta(days=1)
INSTANT = dt.timedelta(microseconds=1)
WEEK = 7 * DAY  # how late a row may come
_UTC = pa.timestamp("us", "UTC")


def start_of(day: dt.date, zone: str) -> dt.datetime:
    return dt.datetime.combine(day, dt.time(), ZoneInfo(zone)).astimezone(dt.UTC)


def dates_of(times: pa.ChunkedArray, zone: str) -> pa.ChunkedArray:
    return pc.local_timestamp(times.cast(pa.timestamp("us", zone))).cast(pa.date32())


def _starts(dates: pa.ChunkedArray, zone: str, days_later: int) -> pa.ChunkedArray:
    distinct = dates.unique().drop_null()
    starts = [start_of(each + days_later * DAY, zone) for each in distinct.to_pylist()]
    return pa.array(starts, _UTC).take(pc.index_in(dates, distinct))


def end_of(dates: pa.ChunkedArray, zone: str) -> pa.ChunkedArray:
    """Each day's last instant."""
    return pc.subtract(_starts(dates, zone, 1), INSTANT)


def written_at(join: Join, rows: pa.Table, zone: str) -> pa.ChunkedArray:
    """Where nine in ten times are midnights they are dates, which are known when the day ends."""
    times = rows[join.time]
    dates = dates_of(times, zone)
    is_date = pc.equal(times, _starts(dates, zone, 0))
    if (pc.mean(is_date).as_py() or 0) < 0.9:
        return times
    known = pc.subtract(times, INSTANT) if join.dates_known == "start" else end_of(dates, zone)
    return pc.if_else(is_date, known, times)
