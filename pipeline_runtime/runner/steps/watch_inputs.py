"""The part of the monitor step that needs no labels: new days against the training rows."""

import datetime as dt
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.judgement import JUDGEMENT
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.monitoring.performance import input_checks
from pipeline_runtime.planning.ingests import Ingest
from pipeline_runtime.registry import entries, releases
from pipeline_runtime.runner.run import Run
from pipeline_runtime.spec.split import SPLITS
from pipeline_runtime.store.store import Store

if TYPE_CHECKING:
    from pipeline_runtime.monitoring.performance.shifts import Columns

CATCH_UP = 14  # the most days that one run monitors, after nights that failed or were not run


def importance_of(store: Store, model: str) -> dict[str, float]:
    verdict = entries.verdict_of(store, model)
    judgement = store.find(JUDGEMENT, verdict.judgement if verdict else None)
    return dict(judgement.facts.importance) if judgement else {}


def _watched(schema: Schema, measured: Mapping[str, float]) -> dict[str, float]:
    """The importance of each input, which the columns that it is made from share.

    Times move on by nature. So does history, as it fills up, and its own sources stand in for it.
    """
    rules, found = schema.enrichment, dict[str, float]()
    types = {raw.column: raw.type for raw in schema.inputs} | (rules.all_types if rules else {})
    for raw in schema.inputs:
        # Importance is not measured for a model with one input, so that input counts in full.
        own = measured.get(raw.column, 0.0) if measured else 1.0
        for name in sorted(rules.upstream([raw.column])) if rules else [raw.column]:
            found[name] = max(found.get(name, 0.0), own)

    def is_of_history(name: str) -> bool:
        made = [rules.made.get(each) for each in rules.upstream([name])] if rules else []
        return any(each and each.section == "history" for each in made)

    return {
        name: importance
        for name, importance in found.items()
        if types.get(name) != "timestamp" and not is_of_history(name)
    }


def _columns(store: Store, *summaries: str | None) -> "Columns":
    """Of a day's labelled rows or, while it has none, of the others. The last summary wins."""
    from pipeline_runtime.artifacts.column_summaries import read_summary

    found = {}
    for summary in filter(None, (store.find(SUMMARY, each) for each in dict.fromkeys(summaries))):
        parts = SPLITS if summary.facts.counts.labelled else ["unlabelled"]
        found.update(read_summary(summary, parts).columns)
    return found


def _reference(run: Run, model: str) -> tuple[list["Columns"], list[str]] | None:
    """The model's training days, and the columns that matter to it. None if they have gone."""
    from pipeline_runtime.monitoring.performance import shifts

    store, artifact = run.store, run.store.find(MODEL, model)
    if artifact is None:
        return None
    dataset = Dataset.open(store, artifact.facts.dataset)
    # A column that only feeds others is in the summary that the checks use, and not in the model's.
    checked = {each.key: each.summary.fingerprint for each in run.plan.ingests}
    days = [
        _columns(store, checked.get(each.key), each.summary)
        for each in dataset.partitions
        if each.role == "train"
    ]
    if run.spec.entities:  # history is not watched, so go by the events that it is made of
        learned = [each for day, each in _event_days(run) if day <= artifact.facts.date]
        days = [_columns(store, each.summary.fingerprint) for each in learned[-2 * CATCH_UP :]]
    return days, shifts.that_matter(_watched(dataset.record_schema, importance_of(store, model)))


def _event_days(run: Run) -> list[tuple[dt.date, Ingest]]:
    dated = ((each.partition.date, each) for each in run.plan.ingests)
    return [(day, each) for day, each in dated if day and day not in run.plan.failed]


def new_days(run: Run) -> list[tuple[dt.date, Ingest]]:
    if run.spec.entities:
        return _event_days(run)[-CATCH_UP:]
    read = (*(member.ingest for member in run.plan.members), *run.plan.immature)
    by_date = {each.partition.date: each for each in read if each.partition.date}
    return sorted(by_date.items())[-CATCH_UP:]


def watch_inputs(run: Run) -> None:
    """Each day that is new or has changed is compared for the model that was live on it."""
    store = run.store
    if releases.latest(store) is None:
        return
    from pipeline_runtime.monitoring.performance import shifts  # it loads Arrow

    done = {each.date: each for each in input_checks.read(store, 2 * CATCH_UP, run.plan.date)}
    checked = {each.key: each.summary.fingerprint for each in run.plan.ingests}
    references = {}
    for date, ingest in new_days(run):
        earlier, summary = done.get(date), ingest.summary.fingerprint
        if earlier and earlier.inputs == summary:
            continue
        model = earlier.model if earlier else releases.live_before(store, date)
        if model is None:
            continue
        if model not in references:
            references[model] = _reference(run, model)
        if (reference := references[model]) is None:
            continue
        training, names = reference
        last = max((e for e in done.values() if e.date < date), key=lambda e: e.date, default=None)
        found = shifts.find(
            training, _columns(store, checked.get(ingest.key), summary), names, last
        )
        check = input_checks.InputCheck(date=date, model=model, inputs=summary, shifts=tuple(found))
        done[date] = input_checks.write(store, check, last)
        if check.shifts:
            run.reporter.warn(f"An input has left the live model's training data. {check.words()}")
