"""Gathers what the store knows of a run, and fills in the page."""

import datetime as dt
import itertools
from collections.abc import Iterator
from typing import Any

from pipeline_runtime.artifacts.check import CHECK
from pipeline_runtime.artifacts.judgement import JUDGEMENT, Judgement
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.partitions import UNDATED
from pipeline_runtime.artifacts.run_record import RunRecord, RunResult, StepRecord
from pipeline_runtime.artifacts.summary import REJECTS, SUMMARY, RowCounts
from pipeline_runtime.monitoring.checks.facts import CheckFacts, EnrichFacts, override_of
from pipeline_runtime.monitoring.report import figures
from pipeline_runtime.monitoring.report.rendering import template
from pipeline_runtime.planning.plan import Plan
from pipeline_runtime.registry import gate, releases
from pipeline_runtime.registry.entries import PublishFacts
from pipeline_runtime.registry.exports import schema_of
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store

_REJECTS_SHOWN = 20  # rejected rows on the page
_REJECTS_OF_ONE = 10  # of those, from one partition
_SLICES_SHOWN = 15  # of each column, besides those that miss a floor


def render(spec: Spec, record: RunRecord, plan: Plan, result: RunResult) -> str:
    """Whatever the run did not get to is left out."""
    store, steps = record.store, record.steps()
    checked, published = record.facts(CheckFacts), record.facts(PublishFacts)
    verdict = published.verdict if published else None
    check = store.find(CHECK, checked.check if checked else None)
    judged = store.find(JUDGEMENT, verdict.judgement if verdict else None)
    inspection, judgement = check.facts if check else None, judged.facts if judged else None
    model = store.get(MODEL, plan.model.fingerprint) if result.model else None
    schema = schema_of(store, model.fingerprint) if model else None
    partitions, rejects = _partitions(store, plan)
    kinds = {message: kind for step in steps for message, kind in step.warning_kinds.items()}
    warnings = [each for each in result.warnings if kinds.get(each, "other") == "other"]
    metrics = (
        judgement.metrics if judgement and judgement.rows else result.metrics.get("test") or {}
    )
    return template("page.html").render(
        spec=spec,
        result=result,
        request=record.request(),
        verdict=verdict,
        judgement=judgement,
        model=model,
        live=releases.latest(store),
        metric_names=spec.label.metrics,
        metrics=metrics,
        inspection=inspection,
        override=override_of(record),
        match_rates=enriched.match_rates if (enriched := record.facts(EnrichFacts)) else {},
        warnings=[*_own_rejects(plan, partitions), *warnings],
        rejected=sum(counts.rejected for _, counts in _own(plan, partitions)),
        written=dt.datetime.now(dt.UTC),
        partitions=partitions,
        without_labels=plan.without_labels,
        rejects=rejects,
        model_charts=figures.model_charts(
            spec, model.facts.history if model else (), schema.label if schema else None, judgement
        ),
        data_charts=figures.data_charts(inspection, plan.date) if inspection else [],
        slices=list(_slices(spec, judgement)) if judgement else [],
        times=list(_times(steps, result)),
    )


def _own(plan: Plan, partitions: list[tuple[str, RowCounts]]) -> list[tuple[str, RowCounts]]:
    """The run's own day, and what has no date."""
    earlier = {e.key for e in plan.ingests if e.partition.date not in (plan.date, None)}
    return [(key, counts) for key, counts in partitions if key not in earlier]


def _own_rejects(plan: Plan, partitions: list[tuple[str, RowCounts]]) -> Iterator[str]:
    for key, counts in _own(plan, partitions):
        if counts.rejected:
            where = "" if key == UNDATED else f" of {key}"
            rows = f"{counts.rejected:,} of the {counts.read:,} rows{where}"
            yield f"{rows} {'was' if counts.rejected == 1 else 'were'} rejected. See below for why."


def _partitions(store: Store, plan: Plan) -> tuple[list[Any], list[Any]]:
    """The rows of each partition that was read, and the first rejects, the newest day first."""
    partitions, rejects = [], []
    counts = plan.rows_by_partition(store)
    for ingest in reversed([*(member.ingest for member in plan.members), *plan.immature]):
        if summary := store.find(SUMMARY, ingest.summary.fingerprint):
            partitions.append((ingest.key, counts[ingest.key]))
            whole = {"partition": ingest.key, "all": summary.path(REJECTS)}
            rejects += [
                dict(each) | whole for each in summary.facts.first_rejects[:_REJECTS_OF_ONE]
            ]
    return partitions, rejects[:_REJECTS_SHOWN]


def _slices(spec: Spec, judgement: Judgement) -> Iterator[dict[str, Any]]:
    """For each column its largest slices, and those that miss a floor."""
    floors = spec.gate.slice_floors
    for column, group in itertools.groupby(judgement.slices, lambda each: each.column):
        rows = [
            (each, [m for m, floor in floors.items() if gate.misses(m, each.metrics.get(m), floor)])
            if each.rows >= spec.gate.min_slice_rows
            else (each, [])
            for each in group
        ]
        shown = [row for at, row in enumerate(rows) if at < _SLICES_SHOWN or row[1]]
        yield {"column": column, "rows": shown, "more": len(rows) - len(shown)}


def _times(steps: list[StepRecord], result: RunResult) -> Iterator[dict[str, Any]]:
    for step in dict.fromkeys(each.step for each in steps):
        tries = [each for each in steps if each.step == step]
        actions = [each.action for each in result.steps if each.step == step]
        counts = {action: actions.count(action) for action in ("ran", "reused")}
        done = ", ".join(f"{n} {a}" if len(actions) > 1 else a for a, n in counts.items() if n)
        yield {
            "step": step,
            "seconds": sum(each.seconds for each in tries),
            "done": "failed" if tries[-1].error else done,
        }
