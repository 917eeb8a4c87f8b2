"""Runs every check on one day."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pipeline_runtime.artifacts.check import Finding
from pipeline_runtime.artifacts.column_summaries import ColumnSummary
from pipeline_runtime.monitoring.checks import daily, measures
from pipeline_runtime.monitoring.checks.day import Day
from pipeline_runtime.monitoring.checks.measures import Measurement
from pipeline_runtime.monitoring.checks.repeats import check_repeats
from pipeline_runtime.monitoring.checks.volume import check_volume
from pipeline_runtime.objectives import OBJECTIVES
from pipeline_runtime.planning.verdicts import FEWEST_DAYS
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.checks import CheckName

# Where too few days show how much a figure varies, only these can stop a run.
_PLAIN_BREAKS = ("scale", "missing", "constant")
_CALENDAR_NAME = re.compile(
    r"(^|_)(date|year|quarter|month|week|day|weekday|dow|dayofweek|day_of_week)$", re.IGNORECASE
)
_FEW_VALUES = 3  # a day's rows may span up to three dates of another time zone


def compare(
    spec: Spec, today: Day, earlier: Sequence[Day], *, with_label: bool = True
) -> list[Finding]:
    """The day's findings, those that stop the run first. `earlier` is oldest first."""
    earlier = [day for day in earlier if day.counts.read]
    repeats = [each for each in [check_repeats(spec, today, earlier)] if each]
    if not earlier:
        return repeats
    found = [each for each in [check_volume(today, earlier, spec.checks)] if each]
    if not today.counts.read and spec.source.missing_days == "skip":
        return [_soften(each) for each in found]  # an empty file says what no file says
    for name in today.table.columns:
        found += findings(spec, name, _of_input(spec, name, today, earlier))
    if with_label:
        found += findings(spec, spec.label.column, of_label(spec, today, earlier))
    if len(earlier) < FEWEST_DAYS:
        found = [each if each.check in _PLAIN_BREAKS else _soften(each) for each in found]
    return sorted(repeats + found, key=lambda finding: finding.level != "stop")


def _soften(finding: Finding) -> Finding:
    return finding.model_copy(update={"level": "warn"})


def findings(spec: Spec, name: str, measurements: Iterable[Measurement]) -> list[Finding]:
    """Those of a column's readings that are past their thresholds."""
    found, subject = [], "The label" if name == spec.label.column else "Column"
    for measurement in measurements:
        warn, stop = spec.checks.limits(measurement.check, name)
        if level := measurement.departure.level(warn, stop if measurement.can_stop else math.inf):
            message = f"{subject} {name} {measurement.words}."
            found.append(
                Finding(check=measurement.check, column=name, level=level, message=message)
            )
    # One fault moves many figures. Its lesser effects would only bury it.
    return [each for each in found if each.level == "stop"] or found


def is_calendar(name: str) -> bool:
    return bool(_CALENDAR_NAME.search(name))


def _of_input(spec: Spec, name: str, today: Day, earlier: Sequence[Day]) -> Iterable[Measurement]:
    own = today.table.columns[name]
    past = {
        day.date: column
        for day in earlier
        if (column := day.table.columns.get(name)) and column.rows
    }
    if not (own.rows and past):
        return ()
    is_date = is_calendar(name) and max(map(daily.distinct, past.values())) <= _FEW_VALUES
    if is_date or spec.columns[name].type == "timestamp":
        return [measures.of_missing(own, past, today.date)]
    if daily.describes_the_day(past):
        return daily.measurements(own, past, today.date)
    return of_rows(spec, name, own, past, today.date)


def of_rows(
    spec: Spec, name: str, own: ColumnSummary, past: daily.Past, date: dt.date
) -> Iterator[Measurement]:
    """Of a column in which each row is an observation."""
    yield measures.of_missing(own, past, date)
    if spec.columns[name].type != "timestamp":
        yield from _of_values(own, past, date, is_label=False)


def _of_values(
    own: ColumnSummary, past: Mapping[dt.date, ColumnSummary], date: dt.date, *, is_label: bool
) -> Iterator[Measurement]:
    numbers = {day: e.numbers for day, e in past.items() if e.numbers and e.numbers.moments.count}
    tokens = {day: e.categories for day, e in past.items() if e.categories and e.categories.total}
    if own.numbers and own.numbers.moments.count and numbers:
        yield from measures.of_numbers(own.numbers, numbers, date)
    if own.categories and own.categories.total and tokens:
        balance: CheckName = "balance" if is_label else "shift"
        for measurement in measures.of_categories(own.categories, tokens, date, balance):
            if not own.numbers or measurement.check == "categories":  # the others are said above
                yield measurement


def of_label(spec: Spec, today: Day, earlier: Sequence[Day]) -> Iterator[Measurement]:
    if today.counts.labelled:  # a day with no label at all reaches no split, and is warned of
        missing = {day.date: day.counts.unlabelled / day.counts.read for day in earlier}
        rows, share = today.counts.read, today.counts.unlabelled / today.counts.read
        yield measures.share_measurement(
            "missing", "is missing in", share, rows, missing, today.date
        )
    own = today.table.label
    past = {day.date: day.table.label for day in earlier if day.table.label.rows}
    if not (own.rows and past):
        return
    if not OBJECTIVES[spec.label.task].is_rate:
        yield from _of_values(own, past, today.date, is_label=True)
    elif own.numbers:
        numbers = {day: each.numbers for day, each in past.items() if each.numbers}
        yield from measures.of_positives(own.numbers, numbers, today.date)
