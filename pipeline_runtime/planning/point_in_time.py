"""The rule of time: what was known for a row, and which days of each source that takes in.

A row is scored with lookups made at the midnight that began its day or, in a forecast, one of the
days before. The plan, the joins, `preview` and scoring all ask this module, so they can't disagree.
"""

import datetime as dt
import math
from collections.abc import Iterable
from zoneinfo import ZoneInfo

from pipeline_runtime.spec.dates import day_bounds, days_ending
from pipeline_runtime.spec.enrichment import NEXT, Enrichment
from pipeline_runtime.spec.history import History
from pipeline_runtime.spec.tables import Join

Day = dt.date | None  # of a partition; None is all of an undated source
Span = tuple[dt.date, dt.date]  # both ends included

ONE_DAY = dt.timedelta(days=1)
INSTANT = dt.timedelta(microseconds=1)  # the smallest step between two timestamps
MOST_DAYS_LATE = 7  # between a row's `time` and the partition that holds it
DEFAULT_MAX_AGE = dt.timedelta(days=366)  # how far back a dated table is searched


def midnight(rules: Enrichment, day: dt.date) -> dt.datetime:
    """The instant that begins the day."""
    return day_bounds(day, rules.timezone)[0].astimezone(dt.UTC)


def _day_at(rules: Enrichment, moment: dt.datetime) -> dt.date:
    return moment.astimezone(ZoneInfo(rules.timezone)).date()


def horizon_days(rules: Enrichment, date: dt.date) -> Span:
    """The days whose rows may be scored with the lookups of `date`."""
    return date + ONE_DAY, date + rules.horizon


def table_lag(join: Join) -> dt.timedelta:
    """How old a table's row must be when it is asked for.

    Lookups are made from a day that has ended, so they lack a row of midnight itself.
    """
    is_looked_up = join.time and join.serve == "lookup"
    return max(join.delay, INSTANT) if is_looked_up else join.delay


def table_span(rules: Enrichment, name: str, row_day: dt.date, partition: Day) -> Span:
    """The days of a dated table that a row can match, if its own `partition` holds it."""
    join, start = rules.tables[name], midnight(rules, row_day)
    age = DEFAULT_MAX_AGE if join.max_age is None else join.max_age
    if join.is_snapshots:
        return row_day - math.ceil(age / ONE_DAY) * ONE_DAY, row_day - ONE_DAY
    last = (partition or row_day) if join.serve == "request" else row_day - ONE_DAY
    return _day_at(rules, start - age), last


def table_days(
    rules: Enrichment, name: str, row_day: Day, partition: Day, present: Iterable[Day]
) -> list[Day]:
    """Those of the table's `present` partitions that the row is matched with, oldest first."""
    join = rules.tables[name]
    if not join.is_dated:
        return _versions_seen(join, row_day, sorted(day for day in present if day))
    if row_day is None:
        return [None]
    days = within(table_span(rules, name, row_day, partition), present)
    return days[-1:] if join.is_snapshots else days


def _versions_seen(join: Join, row_day: Day, versions: list[dt.date]) -> list[Day]:
    """Of an undated table. Each version is named by the day after which it is seen."""
    if row_day is None or not versions:
        return [*versions] or [None]
    seen: list[Day] = [day for day in versions if day < row_day]
    seen = seen[-1:]
    if join.serve == "request" and not join.time:
        # A request brings the values of keys that are new that day, so training takes those from
        # the table's next version.
        seen += [day for day in versions if day >= row_day][:1]
    return seen


def labels_known_on(rules: Enrichment, day: dt.date) -> dt.date:
    """The day by whose end all the labels of this day's rows are known.

    Where clocks go forward meanwhile, that is a day later than usual.
    """
    last_label = midnight(rules, day + ONE_DAY) + rules.label_wait - INSTANT
    return max(day + rules.label_delay * ONE_DAY, _day_at(rules, last_label))


def last_labelled_day(rules: Enrichment, date: dt.date) -> dt.date:
    """The newest day whose labels a run for `date` knows. Later rows are immature."""
    day = date - rules.label_delay * ONE_DAY
    return day if labels_known_on(rules, day) <= date else day - ONE_DAY


def has_overdue_labels(rules: Enrichment, day: dt.date) -> bool:
    """Whether a change of clocks makes the day's last labels known a day later than usual."""
    return (labels_known_on(rules, day) - day).days > rules.label_delay


def label_days(
    rules: Enrichment, row_day: Day, partition: Day, present: Iterable[Day]
) -> list[Day]:
    """The partitions of the label's table in which the row's label may be."""
    assert rules.label and rules.label.table
    if not (rules.tables[rules.label.table].is_dated and row_day and partition):
        return [None]
    return within((row_day, labels_known_on(rules, partition)), present)


def delay_days(rules: Enrichment, history: History) -> int:
    """The most days by which a row of the history's table is known after its partition's."""
    return math.ceil(rules.tables[history.table].delay / ONE_DAY) if history.table else 0


def lookup_days(rules: Enrichment, row_day: dt.date) -> list[dt.date]:
    """The days whose first midnight may have made the lookups of a row of this day."""
    return days_ending(row_day, rules.horizon.days)


def history_span(rules: Enrichment, name: str, row_day: dt.date) -> Span:
    """The partitions whose rows may count in a history, as it stands when this day begins."""
    if name == NEXT:
        return row_day, labels_known_on(rules, row_day)
    history = rules.history[name]
    last = row_day - (1 + rules.shift(name)) * ONE_DAY
    first = last - (history.days - 1 + delay_days(rules, history)) * ONE_DAY
    if has_overdue_labels(rules, first - ONE_DAY) and rules.is_of_label(history):
        first -= ONE_DAY
    return first, last


def last_counted_day(rules: Enrichment, table: str | None, date: dt.date) -> Day:
    """The newest day of a table, or of the source, whose rows the lookups of `date` must count."""
    days = (
        history_span(rules, name, date + ONE_DAY)[1] - delay_days(rules, history) * ONE_DAY
        for name, history in rules.history.items()
        if history.table == table and name != NEXT
    )
    return max(days, default=None)


def group_span(rules: Enrichment, group: str, first: dt.date, last: dt.date) -> Span:
    """The same for all of a group's histories, on all the days from `first` to `last`."""
    spans = [
        history_span(rules, name, day) for name in rules.groups[group] for day in {first, last}
    ]
    return min(span[0] for span in spans), max(span[1] for span in spans)


def within(span: Span, days: Iterable[Day]) -> list[Day]:
    return [*sorted(day for day in days if day and span[0] <= day <= span[1])]
