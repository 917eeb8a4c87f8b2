"""Trains as of each date, and scores the days up to the next as they would have been served."""

import datetime as dt
from collections.abc import Iterator, Sequence

from pipeline_runtime.artifacts.backtest import Period
from pipeline_runtime.artifacts.dataset import DatasetPartition
from pipeline_runtime.artifacts.export import EXPORT
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.planning.plan import Plan
from pipeline_runtime.planning.point_in_time import ONE_DAY, labels_known_on
from pipeline_runtime.runner.experiments import Experiments
from pipeline_runtime.runner.processes.commands import ScorePeriod
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps import enrich
from pipeline_runtime.runner.steps.materialize import dataset_partition
from pipeline_runtime.runner.steps.side_run import inspect
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.dates import days_between
from pipeline_runtime.spec.read_options import ReadOptions

_CLOSED_DAYS = 14  # the source has gone on past a day without data if one of this many has some


def _last_night(experiments: Experiments, first: dt.date, wanted: dt.date) -> dt.date:
    """`wanted`, or the day on which the data ends. Labels that need later days are not known."""
    spec = experiments.spec
    newest = experiments.finder.default_date(dt.datetime.now(dt.UTC))
    if spec.source.is_dated:
        source = connect(ReadOptions.of(spec), SourceCache(experiments.store, True))
        days = days_between(first, min(wanted + _CLOSED_DAYS * ONE_DAY, newest))
        newest = max(source.partitions(days) if days else (), default=first)
    return min(wanted, newest)


def _own_failure(spec: Spec, plan: Plan) -> str | None:
    """Later nights leave out a day that fails its checks, but its own night's plan keeps it."""
    failures = [plan.failed.get(plan.date)] if spec.checks.failed_days != "keep" else []
    for each in plan.own_table_verdicts:
        table = str(each.partition.table)
        if each.partition.date and spec.table_checks(table).failed_days != "keep":
            failures.append(each.failure)
    return next(filter(None, failures), None)


def _labelled(
    experiments: Experiments, first: dt.date, last: dt.date
) -> tuple[list[DatasetPartition], dict[dt.date, str]]:
    """The rows after `first` and up to `last`, as the nights that know their labels have them.

    Also gives the days that are left out, and why.
    """
    spec, found, left_out = experiments.spec, dict[str, DatasetPartition](), dict[dt.date, str]()
    night = _last_night(experiments, first, labels_known_on(spec.enrichment, last))
    while night > first:
        with experiments.start(night, enrich.STEP.name) as run:
            inspect(run)  # a day that fails is only left out
            with run.stepping(enrich.STEP.name) as collect:
                collect(enrich.make_columns(run))
            plan = run.plan
        if failure := _own_failure(spec, plan):
            left_out[night] = failure
            night -= ONE_DAY
            continue
        left_out |= {each.date: each.reason for each in plan.exclusions(experiments.store)}
        left_out |= plan.without_labels
        days = [dataset_partition(experiments.store, member) for member in plan.members]
        found = {each.key: each.model_copy(update={"role": "test"}) for each in days} | found
        before = night - spec.window * ONE_DAY
        if before <= first or not (spec.source.is_dated or spec.entities):
            break
        night = min(labels_known_on(spec.enrichment, before), night - ONE_DAY)
    return list(found.values()), left_out


def backtest(
    experiments: Experiments, dates: Sequence[dt.date], every: dt.timedelta
) -> Iterator[Period]:
    """Refused data fails its own date alone."""
    spec, store, reporter = experiments.spec, experiments.store, experiments.reporter
    if not (spec.source.is_dated or spec.time):
        raise SpecError("A backtest needs dated rows: put {date} in `source.path`, or set `time`.")
    labelled, left_out = _labelled(experiments, dates[0], dates[-1] + every)
    for date in dates:
        reporter.date_started(date)
        own = [e for e in labelled if not e.date or date < e.date <= date + every]
        lost = {day: why for day, why in sorted(left_out.items()) if date < day <= date + every}
        for day, why in lost.items():
            reporter.warn(f"{day} is left out of the backtest. {why}")
        try:
            if not own:
                yield Period(date=date, left_out=lost)
                continue
            plan = experiments.plan_after(date, "verify")
        except DataError as error:
            yield Period(date=date, error=str(error))
            continue
        model = store.get(MODEL, plan.model.fingerprint)
        served = store.get(EXPORT, plan.export.fingerprint) if plan.export else model
        export = served.path("saved_model")
        job = ScorePeriod(export=export, date=date, last=date + every, partitions=own)
        period = experiments.children.call(JobContext(spec, store, reporter), job)
        yield period.model_copy(update={"left_out": lost})
