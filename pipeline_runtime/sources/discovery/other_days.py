"""Tells rows that came late from rows that were exported twice, in files with dated paths."""

import datetime as dt
from collections.abc import Sequence

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.discovery.day_index import DayRows, Index

Indexes = Sequence[tuple[InputFile, Index]]

# A file that repeats this share of a day's rows is a second export of it, with a few rows changed.
_NEARLY_ALL = 0.9


def _entries(indexes: Indexes, day: dt.date) -> list[DayRows]:
    return [index.by_day[day] for _, index in indexes if day in index.by_day]


def _rows(indexes: Indexes, days: Sequence[dt.date]) -> int:
    return sum(entry.rows for day in days for entry in _entries(indexes, day))


def _share_an_end(one: DayRows, other: DayRows) -> bool:
    firsts = list(zip(one.first_rows, other.first_rows, strict=False))
    lasts = list(zip(one.last_rows[::-1], other.last_rows[::-1], strict=False))
    return any(pairs and all(a == b for a, b in pairs) for pairs in (firsts, lasts))


def refuse_repeats(own: Indexes, earlier: Indexes, first_day: dt.date) -> None:
    """`earlier` are the files before those that begin with this day, if there are any."""
    days = sorted({day for _, index in own for day in index.by_day})
    late, eve = [day for day in days if day < first_day], first_day - dt.timedelta(days=1)
    if earlier:
        is_repeated = _rows(own, [eve]) >= _NEARLY_ALL * _rows(earlier, [eve]) > 0 or any(
            _share_an_end(one, other)
            for day in (eve, first_day)
            for one in _entries(own, day)
            for other in _entries(earlier, day)
        )
    else:
        is_repeated = 2 * _rows(own, late) > _rows(own, days)
    if is_repeated:
        raise DataError(
            f"{own[0][0].name} has rows of days that its path is not for, or that an earlier file "
            "has too. If each export repeats earlier rows, set `source.other_days: skip`. If every "
            "row comes once, set it to `keep`."
        )
