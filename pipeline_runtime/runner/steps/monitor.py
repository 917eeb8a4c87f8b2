"""The monitor step: whether the inputs have moved, and how the live model did on labelled days.

It comes before training, so it is done whether or not a new model is made. It never fails a run.
"""

import contextlib
import datetime as dt
import itertools
from collections.abc import Iterator, Sequence

from pipeline_runtime.artifacts.dataset import Dataset, DatasetPartition
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.monitoring.performance import days, faults, requests
from pipeline_runtime.monitoring.performance.days import MonitoredDay, Scoring
from pipeline_runtime.monitoring.performance.requests import RequestCheck
from pipeline_runtime.registry import entries, releases, request_logs
from pipeline_runtime.registry.gate import figures
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import Run, StepResult, describe
from pipeline_runtime.runner.steps import lookups
from pipeline_runtime.runner.steps.materialize import dataset_partition
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.runner.steps.watch_inputs import (
    CATCH_UP,
    importance_of,
    new_days,
    watch_inputs,
)
from pipeline_runtime.spec.label import Label
from pipeline_runtime.store.fingerprint import digest


class ScoreDays(Job[list[Scoring | None]]):
    """None for a day with no row that counts."""

    child = "verify"
    function = "training.evaluation.monitor:score_days"

    model: str
    days: list[DatasetPartition]
    run: str
    live_columns: dict[str, str]  # each partition's `enriched`, by the live model's own rules


class CompareRequests(Job[RequestCheck]):
    child = "verify"
    function = "training.evaluation.skew:compare_requests"

    partition: Partition
    summary: str


def monitor(run: Run) -> StepResult:
    if run.options.backfill and not run.options.publish:
        return ()
    parts = {
        "The inputs could not be monitored.": watch_inputs,
        "The live model could not be monitored.": _score_days,
        "The logged requests could not be checked.": _compare_requests,
    }
    reasons = []
    for words, part in parts.items():
        try:
            part(run)
        except Exception as error:
            reasons.append(f"{words} {describe(error)}")
            run.reporter.warn(reasons[-1])
    with contextlib.suppress(OSError):  # the next step will say what is wrong with the store
        faults.record(run.store, run.plan.date, run.record.id, "\n".join(reasons))
    return ()


def _score_days(run: Run) -> None:
    for model, group in itertools.groupby(list(_pending(run)), lambda pair: pair[0]):
        _monitor(run, model, [day for _, day in group])


def _compare_requests(run: Run) -> None:
    """Of the run's own day. This needs no labels, so it does not wait for them."""
    own = dict(new_days(run)).get(run.plan.date)
    if own is None or run.spec.entities or not request_logs.paths(run.store, run.plan.date):
        return
    if not run.spec.keys:
        run.reporter.info("Set `keys` to have the logged requests compared with the source.")
        return
    found = run.call(CompareRequests(partition=own.partition, summary=own.summary.fingerprint))
    requests.write(run.store, found)
    (run.reporter.warn if found.skewed or not found.matched else run.reporter.info)(found.words)


def _meaning(label: Label) -> str:
    """Equal for two labels that ask the same question."""
    keys = {"column", "task", "positive", "negative", "above", "table", "within", "absent"}
    keys |= {"next", "of", "stat", "where"}
    return digest(label.model_dump(mode="json", include=keys, exclude_defaults=True))[:12]


def _mature_days(run: Run) -> list[DatasetPartition]:
    """The window's last days with labels, oldest first. As test days, they are read whole."""
    found = [
        day.model_copy(update={"role": "test", "counts": day.counts.under("test")})
        for day in (dataset_partition(run.store, member) for member in run.plan.members)
    ]
    return [each for each in found if each.date and each.counts.test][-CATCH_UP:]


def _pending(run: Run) -> Iterator[tuple[str, DatasetPartition]]:
    """Each day that is new or has changed, with the model that was live on it."""
    store, label = run.store, _meaning(run.spec.label)
    mature = _mature_days(run) if releases.latest(store) else []
    done = {each.date: each for each in days.read(store, 2 * CATCH_UP, run.plan.date)}
    for day in mature:
        assert day.date
        earlier = done.get(day.date)
        if earlier and earlier.inputs == day.summary:
            continue
        model = earlier.model if earlier else releases.live_before(store, day.date)
        entry = entries.find(store, model) if model and store.find(MODEL, model) else None
        if entry and _meaning(entry.label) == label:
            yield entry.model, day


def _monitor(run: Run, model: str, pending: Sequence[DatasetPartition]) -> None:
    from pipeline_runtime.artifacts.column_summaries import TableSummary, read_summary
    from pipeline_runtime.monitoring.performance import decline, drift

    store, importance = run.store, importance_of(run.store, model)
    with lookups.columns_of(model, run) as maker:
        made = maker.plan.enriched_by_partition
        scorings = run.call(
            ScoreDays(model=model, days=list(pending), run=run.record.id, live_columns=made)
        )
    dataset = Dataset.open(store, store.get(MODEL, model).facts.dataset)
    trained_on = [store.get(SUMMARY, e.summary) for e in dataset.partitions if e.role == "train"]
    training = TableSummary.merge([read_summary(each, ["train"]) for each in trained_on])
    times = {raw.column for raw in dataset.record_schema.inputs if raw.type == "timestamp"}
    for partition, scoring in zip(pending, scorings, strict=True):
        if scoring is None or partition.date is None:
            continue
        own = read_summary(store.get(SUMMARY, partition.summary))
        day = MonitoredDay(
            date=partition.date,
            model=model,
            inputs=partition.summary,
            label=_meaning(run.spec.label),
            scoring=scoring,
            columns=tuple(drift.columns(training, own, scoring, importance, times)),
        )
        before = day.date - dt.timedelta(days=1)
        earlier = days.read(store, decline.WEEK + decline.MEMORY_DAYS, before)
        day = day.model_copy(update={"decline": decline.assess(day, earlier)})
        days.write(store, day)
        if day.decline:
            run.reporter.warn(f"The live model is degraded. {day.decline.words}")
        else:
            metrics = figures(scoring.day.metrics, most=2)
            run.reporter.info(f"The live model on {day.date}: {metrics}.")


STEP = Step(
    "monitor",
    "Scores the live model on the days whose labels have arrived, and measures drift. It never "
    "fails a run.",
    monitor,
    ScoreDays,
    imports_ahead=2,  # it leaves a core idle for long enough that the trainer can start too
    applies=lambda spec: spec.has_days,
)
