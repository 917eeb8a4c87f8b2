"""Which days of each source a row can see. The plan and the joins both go by these rules."""

import datetime as dt
import math
from collections.abc import Iterable
from zoneinfo import ZoneInfo

from pipeline_runtime.dates import day_bounds
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.history import History

Day = dt.date | None  # of a partition; None is all of an undated source
Span = tuple[dt.date, dt.date]  # both ends included

ONE_DAY = dt.timedelta(days=1)
MOST_DAYS_LATE = 7  # between a row's `time` and the partition that holds it
DEFAULT_MAX_AGE = dt.timedelta(days=366)  # how far back a dated table is searched


def midnight(rules: Enrichment, day: dt.date) -> dt.datetime:
    """The instant that begins the day."""
    return day_bounds(day, rules.timezone)[0].astimezone(dt.UTC)


def table_span(rules: Enrichment, name: str, row_day: dt.date, partition: Day) -> Span:
    """The days of a dated table that a row can match, if its own `partition` holds it."""
    join, start = rules.tables[name], midnight(rules, row_day)
    age = DEFAULT_MAX_AGE if join.max_age is None else join.max_age
    if join.is_snapshots:
        return row_day - math.ceil(age / ONE_DAY) * ONE_DAY, row_day - ONE_DAY
    first = (start - age).astimezone(ZoneInfo(rules.timezone)).date()
    return first, (partition or row_day) if join.serve == "request" else row_day - ONE_DAY


def table_days(
    rules: Enrichment, name: str, row_day: Day, partition: Day, present: Iterable[Day]
) -> list[Day]:
    """Those of the table's `present` partitions that the row is matched with, oldest first."""
    if not (rules.tables[name].is_dated and row_day):
        return [None]
    days = within(table_span(rules, name, row_day, partition), present)
    return days[-1:] if rules.tables[name].is_snapshots else days


def label_days(
    rules: Enrichment, row_day: Day, partition: Day, present: Iterable[Day]
) -> list[Day]:
    """The partitions of the label's table in which the row's label may be."""
    assert rules.label and rules.label.table
    if not (rules.tables[rules.label.table].is_dated and row_day and partition):
        return [None]
    return within((row_day, partition + rules.label_delay * ONE_DAY), present)


def delay_days(rules: Enrichment, history: History) -> int:
    """The most days by which a row of the history's table is known after its partition's."""
    return math.ceil(rules.tables[history.table].delay / ONE_DAY) if history.table else 0


def history_span(rules: Enrichment, history: History, row_day: dt.date) -> Span:
    """The partitions whose rows may count in the history of a row of this day."""
    last = row_day - (1 + rules.shift(history)) * ONE_DAY
    return last - (history.days - 1 + delay_days(rules, history)) * ONE_DAY, last


def within(span: Span, days: Iterable[Day]) -> list[Day]:
    return [*sorted(day for day in days if day and span[0] <= day <= span[1])]
