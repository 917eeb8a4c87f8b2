"""Which days of the source a run reads, and what for. None is after the run's date."""

import datetime as dt

from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.point_in_time import ONE_DAY
from pipeline_runtime.spec import Spec, dates
from pipeline_runtime.spec.enrichment import NEXT


def window_days(spec: Spec, date: dt.date) -> list[dt.date]:
    return dates.days_ending(date, spec.window)


def fit_days(spec: Spec, date: dt.date) -> list[dt.date]:
    """The window that the transform is fitted on."""
    return window_days(spec, dates.refit_date(date, spec.refit_every))


def baseline_days(spec: Spec, day: dt.date) -> list[dt.date]:
    """The earlier days that the checks compare this one with."""
    return dates.days_ending(day, spec.checks.baseline_days(spec.window) + 1)[:-1]


def first_row_day(spec: Spec, partition: dt.date) -> dt.date:
    """The earliest day whose lookups a row of this partition can be given."""
    can_be_late = spec.time and spec.enrichment.looks_back
    oldest = partition - (point_in_time.MOST_DAYS_LATE if can_be_late else 0) * ONE_DAY
    return point_in_time.lookup_days(spec.enrichment, oldest)[0]


def history_days(spec: Spec, first: dt.date, last: dt.date) -> set[dt.date]:
    """The source's own days that feed the history of the days from `first` to `last`."""
    rules, days = spec.enrichment, set[dt.date]()
    for group, names in rules.groups.items():
        if group != NEXT and not rules.history[names[0]].table:
            days.update(dates.days_between(*point_in_time.group_span(rules, group, first, last)))
    return days


def days_used(spec: Spec, date: dt.date) -> list[dt.date]:
    """Every day whose rows may reach the model."""
    days = {*window_days(spec, date), *fit_days(spec, date)}
    return sorted(days | history_days(spec, first_row_day(spec, min(days)), date + ONE_DAY))


def days_needed(spec: Spec, date: dt.date) -> list[dt.date]:
    """Those, and the days that their checks compare them with."""
    used = days_used(spec, date)
    starts = set(used) - {day + ONE_DAY for day in used}
    return sorted({*used, *(earlier for day in starts for earlier in baseline_days(spec, day))})
