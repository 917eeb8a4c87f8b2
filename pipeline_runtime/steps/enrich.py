"""The enrich step: joined, history and derived columns for each day, and tonight's lookups."""

import collections

from pipeline_runtime.artifacts.enriched import ENRICHED
from pipeline_runtime.checks.facts import EnrichFacts
from pipeline_runtime.jobs.job import Job
from pipeline_runtime.planning import reasons
from pipeline_runtime.planning.days import window_days
from pipeline_runtime.runs.run import Run
from pipeline_runtime.steps import check, ingest
from pipeline_runtime.steps.step import Step
from pipeline_runtime.store.fingerprint import Work


class MakeStates(Job[None]):
    child = "ingest"
    function = "beam_jobs.enrich.states:make_states"

    works: list[Work]


class Enrich(Job[None]):
    child = "ingest"
    function = "beam_jobs.enrich.rows:enrich_rows"

    works: list[Work]


class MakeLookups(Job[None]):
    child = "ingest"
    function = "beam_jobs.enrich.lookups:make_lookups"

    work: Work


class CountChanges(Job[int]):
    """How many of a table's old rows have other values now, or are gone."""

    child = "ingest"
    function = "beam_jobs.enrich.changes:count_changes"

    table: str
    old: str
    new: str


def make_columns(run: Run) -> None:
    plan = run.plan
    works = [each.enriched for each in plan.enriched if each.enriched]
    run.ensure(plan.states, lambda some: run.call(MakeStates(works=some)))
    run.outcomes += run.ensure(works, lambda some: run.call(Enrich(works=some)))
    ingest.produce(run, plan.enriched)
    if plan.lookups:
        job = MakeLookups(work=plan.lookups)
        run.outcomes += run.ensure([job.work], lambda _: run.call(job))
    run.plan_again()


def enrich(run: Run) -> None:
    _warn_of_tables(run)
    make_columns(run)
    ingest.hold_to_limit(run, run.plan.enriched)
    facts = EnrichFacts(match_rates=_match_rates(run), findings=run.plan.table_findings)
    run.facts = facts
    for name, rate in facts.match_rates.items():
        say = run.reporter.info if rate else run.reporter.warn
        fix = "" if rate else " Check its `key`, and its times."
        say(f"The table {name} matches {rate:.1%} of the rows.{fix}")
    run.facts = facts.model_copy(update={"override": check.hold_own_day(run, facts.findings)})
    check.hold_window(run)


def _match_rates(run: Run) -> dict[str, float]:
    window, rows = {*window_days(run.spec, run.plan.date), None}, 0
    matched = collections.Counter(dict.fromkeys(run.spec.enrichment.joined, 0))
    for each in run.plan.enriched:
        if each.enriched and each.partition.date in window:
            facts = run.store.get(ENRICHED, each.enriched.fingerprint).facts
            matched.update(facts.matched)
            rows += facts.rows
    return {name: count / rows for name, count in matched.items() if rows}


def _warn_of_tables(run: Run) -> None:
    date, rules = run.plan.date, run.spec.enrichment
    for name in (each for each in rules.joined if rules.tables[each].is_dated):
        days = [p.date for p in run.request.partitions if p.table == name and p.date]
        if days and max(days) < date:
            run.reporter.warn(
                f"The table {name} has nothing for {date}; its newest is {max(days)}."
            )
    for table in (each for each in run.plan.tables if not each.partition.date):
        name, new = str(table.partition.table), table.rows.fingerprint
        old = reasons.swap_last_used(run.store, name, new)
        if name not in rules.joined or old is None or old == new:
            continue
        if changed := run.call(CountChanges(table=name, old=old, new=new)):
            run.reporter.warn(
                f"The table {name} has changed or lost {changed:,} of its rows. It is not dated, "
                "so old training rows now see new values, which may give away their future. "
                "Keep daily snapshots, with {date} in its path, or add rows with a `time`."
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
