"""A day's findings and histograms, made from summaries in the store."""

import datetime as dt
from collections.abc import Sequence

from pipeline_runtime.artifacts.check import CHECK, CheckRecipe, Finding, Inspection
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.checks import overrides
from pipeline_runtime.checks.compare import compare
from pipeline_runtime.checks.day import Day
from pipeline_runtime.checks.histograms import histogram
from pipeline_runtime.checks.overrides import Override
from pipeline_runtime.objectives import OBJECTIVES
from pipeline_runtime.planning.plan import Ingest, Plan
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.fingerprint import Work, settings
from pipeline_runtime.store.store import Store
from pipeline_runtime.summaries.columns import ColumnSummary, TableSummary, read_summary


def own_ingest(plan: Plan) -> Ingest | None:
    """The run's own day, or an undated source. None if the day has no data."""
    own = [e for e in plan.ingests if e.partition.date in (plan.date, None)]
    return next((each for each in own if not each.partition.split), None)


def _overrides(store: Store, plan: Plan) -> list[Override]:
    return overrides.among(store, filter(None, (each.partition.date for each in plan.baseline)))


def check_work(spec: Spec, store: Store, plan: Plan) -> Work:
    own = own_ingest(plan)
    recipe = CheckRecipe(
        summary=own.summary.fingerprint if own else None,
        summaries={each.key: each.summary.fingerprint for each in plan.baseline if own},
        checks=settings(spec.checks),
        missing_days=spec.source.missing_days,
        overrides={str(o.date): [f.key for f in o.findings] for o in _overrides(store, plan)},
    )
    return CHECK.work(recipe)


def _read_day(store: Store, ingest: Ingest, date: dt.date) -> Day | None:
    summary = store.find(SUMMARY, ingest.summary.fingerprint)
    if summary is None:  # ingest refused the day
        return None
    return Day(ingest.partition.date or date, summary.facts.counts, read_summary(summary))


def findings_after(
    spec: Spec, today: Day, earlier: Sequence[Day], accepted: Sequence[Override]
) -> list[Finding]:
    """As `compare`, but a change that someone has accepted stops no later day that is like it."""
    found = []
    for finding in compare(spec, today, earlier):
        dates = [o.date for o in accepted if finding.key in (each.key for each in o.findings)]
        since = [day for day in earlier if dates and day.date >= dates[-1] and day.counts.read]
        if finding.level == "stop" and since:
            again = [each for each in compare(spec, today, since) if each.key == finding.key]
            if not again:
                message = f"{finding.message} This change was accepted for {dates[-1]}."
                finding = finding.model_copy(update={"level": "warn", "message": message})
        found.append(finding)
    return found


def inspect(spec: Spec, store: Store, plan: Plan) -> Inspection:
    own = own_ingest(plan)
    today = own and _read_day(store, own, plan.date)
    if not today:
        return Inspection()
    earlier = [day for each in plan.baseline if (day := _read_day(store, each, plan.date))]
    pooled, nothing = TableSummary.merge([day.table for day in earlier]), ColumnSummary(0, 0)
    label = spec.label
    kind = "binary" if OBJECTIVES[label.task].is_rate else spec.columns[label.column].type
    histograms = [histogram(label.column, kind, today.table.label, pooled.label)] + [
        histogram(name, spec.columns[name].type, column, pooled.columns.get(name, nothing))
        for name, column in today.table.columns.items()
    ]
    return Inspection(
        findings=tuple(findings_after(spec, today, earlier, _overrides(store, plan))),
        histograms=tuple(histograms),
        volumes={day.date: day.counts.read for day in (*earlier, today)},
        compared_days=len(earlier),
    )
