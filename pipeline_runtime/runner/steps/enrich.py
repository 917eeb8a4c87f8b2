"""The enrich step: joined, history and derived columns for each day, and tonight's lookups."""

import collections
import datetime as dt

from pipeline_runtime.artifacts.enriched import ENRICHED, LabelCount
from pipeline_runtime.artifacts.timeline import TIMELINE
from pipeline_runtime.errors import DataError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.monitoring.checks.facts import EnrichFacts
from pipeline_runtime.planning.days import window_days
from pipeline_runtime.planning.late_labels import late_labels
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import Run, StepResult
from pipeline_runtime.runner.steps import check, ingest, tables
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.store.fingerprint import ArtifactRef


class MakeStates(Job[None]):
    child = "ingest"
    function = "beam_jobs.enrich.states:make_states"

    refs: list[ArtifactRef]


class MakeCutoffs(Job[None]):
    child = "ingest"
    function = "beam_jobs.enrich.cutoffs:make_cutoffs"

    refs: list[ArtifactRef]


class Enrich(Job[None]):
    child = "ingest"
    function = "beam_jobs.enrich.rows:enrich_rows"

    refs: list[ArtifactRef]


class MakeLookups(Job[None]):
    child = "ingest"
    function = "beam_jobs.enrich.lookups:make_lookups"

    ref: ArtifactRef


class ProfileTables(Job[None]):
    child = "ingest"
    function = "beam_jobs.enrich.profiles:profile_tables"
    refs: list[ArtifactRef]


def profile_tables(run: Run) -> StepResult:
    run.ensure(run.plan.profiles, lambda some: run.call(ProfileTables(refs=some)))
    yield from ingest.complete(run)  # a snapshot that failed is replaced by an older one


def make_columns(run: Run) -> StepResult:
    plan = run.plan
    refs = [each.enriched for each in plan.enriched if each.enriched]
    run.ensure(plan.states, lambda some: run.call(MakeStates(refs=some)))
    if plan.lookups:  # first, since they may have more keys than an export holds
        job = MakeLookups(ref=plan.lookups)
        yield from run.ensure([job.ref], lambda _: run.call(job))
    if run.spec.entities:
        cutoffs = [each.rows for each in (*plan.enriched, plan.to_score) if each]
        run.ensure(cutoffs, lambda some: run.call(MakeCutoffs(refs=some)))
    yield from run.ensure(refs, lambda some: run.call(Enrich(refs=some)))
    ingest.produce(run, plan.enriched)
    if plan.timeline and not run.store.has(plan.timeline):
        run.store.draft(TIMELINE, plan.timeline).commit([], Frozen())


def enrich(run: Run) -> StepResult:
    _warn_of_absent_days(run)
    yield from profile_tables(run)
    findings = tuple(f for each in run.plan.own_table_verdicts for f in each.findings)
    yield EnrichFacts(match_rates={}, findings=findings)
    override = tables.hold_tables(run)
    yield from make_columns(run)
    ingest.hold_to_limit(run, run.plan.enriched)
    facts = EnrichFacts(match_rates=_match_rates(run), findings=findings + run.plan.table_findings)
    yield facts
    for name, rate in facts.match_rates.items():
        say = run.reporter.info if rate else run.reporter.warn
        fix = "" if rate else " Check its `key`, and its times."
        say(f"The table {name} matches {rate:.1%} of the rows.{fix}")
    override = check.hold_own_day(run, run.plan.table_findings) or override
    require_timely_labels(run)
    tables.record_versions(run)
    yield facts.model_copy(update={"override": override, "is_servable": True})
    check.hold_window(run)


def require_timely_labels(run: Run) -> None:
    days: dict[dt.date, LabelCount] = {}
    for each in run.plan.enriched:
        if each.enriched and not each.partition.split:
            days |= run.store.get(ENRICHED, each.enriched.fingerprint).facts.labels
    if fault := late_labels(run.spec.enrichment, run.plan.date, days):
        if not run.options.force:
            raise DataError(fault)
        run.warn_overridden(fault)


def _match_rates(run: Run) -> dict[str, float]:
    window, rows = {*window_days(run.spec, run.plan.date), None}, 0
    matched = collections.Counter(dict.fromkeys(run.spec.enrichment.owners("tables"), 0))
    for each in run.plan.enriched:
        if each.enriched and each.partition.date in window:
            facts = run.store.get(ENRICHED, each.enriched.fingerprint).facts
            matched.update(facts.matched)
            rows += facts.rows
    return {name: count / rows for name, count in matched.items() if rows}


def _warn_of_absent_days(run: Run) -> None:
    date, rules = run.plan.date, run.spec.enrichment
    for name in (each for each in rules.joined if rules.tables[each].is_dated):
        days = [p.date for p in run.request.partitions if p.table == name and p.date]
        if days and max(days) < date:
            run.reporter.warn(
                f"The table {name} has nothing for {date}; its newest is {max(days)}."
            )


STEP = Step(
    "enrich",
    "Joins the tables, and works out history and derived columns, as they were known at each "
    "row's time. Makes tonight's lookups.",
    enrich,
    Enrich,
    makes=lambda plan: [
        *([each.enriched] for each in plan.enriched if each.enriched),
        *([[plan.lookups]] if plan.lookups else []),
    ],
    applies=lambda spec: bool(spec.enrichment.made),
)
