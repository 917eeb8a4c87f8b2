"""Which days of the source a run reads, and what for. None is after the run's date."""

import datetime as dt
from collections.abc import Iterable

from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.point_in_time import ONE_DAY
from pipeline_runtime.spec import Spec, dates


def window_days(spec: Spec, date: dt.date) -> list[dt.date]:
    return dates.days_ending(date, spec.window)


def fit_days(spec: Spec, date: dt.date) -> list[dt.date]:
    """The window that the transform is fitted on."""
    return window_days(spec, dates.refit_date(date, spec.refit_every))


def baseline_days(spec: Spec, day: dt.date) -> list[dt.date]:
    """The earlier days that the checks compare this one with."""
    return dates.days_ending(day, spec.checks.baseline_days(spec.window) + 1)[:-1]


def first_row_day(spec: Spec, partition: dt.date) -> dt.date:
    """The earliest day that a row of this partition can belong to."""
    can_be_late = spec.time and spec.enrichment.looks_back
    return partition - (point_in_time.MOST_DAYS_LATE if can_be_late else 0) * ONE_DAY


def history_days(spec: Spec, row_days: Iterable[dt.date]) -> set[dt.date]:
    """The source's own days that feed the history of rows of these days."""
    rules = spec.enrichment
    own = [each for each in rules.history.values() if not each.table]
    spans = {point_in_time.history_span(rules, each, day) for day in row_days for each in own}
    return {day for span in spans for day in dates.days_between(*span)}


def days_used(spec: Spec, date: dt.date) -> list[dt.date]:
    """Every day whose rows may reach the model."""
    days = {*window_days(spec, date), *fit_days(spec, date)}
    row_days = dates.days_between(first_row_day(spec, min(days)), date + ONE_DAY)
    return sorted(days | history_days(spec, row_days))


def days_needed(spec: Spec, date: dt.date) -> list[dt.date]:
    """Those, and the days that their checks compare them with."""
    used = days_used(spec, date)
    return sorted({*used, *(earlier for day in used for earlier in baseline_days(spec, day))})
