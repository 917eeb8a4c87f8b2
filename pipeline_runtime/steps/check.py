"""The check step: the run's own day against the days before it."""

import datetime as dt

from pipeline_runtime.artifacts.check import CHECK, Finding
from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.checks import overrides
from pipeline_runtime.checks.holdouts import holdout_warnings
from pipeline_runtime.checks.inspection import check_work, inspect, own_ingest
from pipeline_runtime.checks.overrides import CheckFacts
from pipeline_runtime.errors import DataError
from pipeline_runtime.runs.run import Run
from pipeline_runtime.spec import Spec
from pipeline_runtime.steps import ingest
from pipeline_runtime.steps.step import Step
from pipeline_runtime.store.fingerprint import Work

_SHOWN = 8


def check(run: Run) -> None:
    spec, store, plan = run.spec, run.store, run.plan
    # Under Airflow, a partition that was ingested on an earlier night has no task of its own.
    ingest.hold_to_limit(run, plan.ingests)
    _require_rows(spec, plan.count_rows(store))
    for warning in holdout_warnings(spec, store, plan):
        run.reporter.warn(warning)
    work = check_work(spec, store, plan)
    own = own_ingest(plan)
    if own and not store.has(work):
        # An earlier day that ingest refuses is left out: only the run's own can stop it.
        outcomes, _ = ingest.produce(run, plan.baseline)
        if days := sum(each.action == "ran" for each in outcomes):
            run.reporter.info(f"Days before the window that were read for the checks: {days}.")

    def make(_: list[Work]) -> None:
        store.draft(CHECK, work).commit([], inspect(spec, store, plan))

    run.outcomes += run.ensure([work], make)
    run.facts = CheckFacts(check=work.fingerprint)
    findings = store.get(CHECK, work.fingerprint).facts.findings
    stops = [each for each in findings if each.level == "stop"]
    warnings = [each for each in findings if each.level == "warn"]
    for finding in warnings[:_SHOWN]:
        run.reporter.warn(finding.message)
    if len(warnings) > _SHOWN:
        run.reporter.warn(f"The data checks have {len(warnings) - _SHOWN} more; see the report.")
    if own:
        overrides.record_stop(store, own, () if run.options.force else stops)
    others = (member.ingest for member in plan.members if not own or member.ingest.key != own.key)
    for day, why in list(overrides.still_stopped(store, others).items())[-_SHOWN:]:
        run.reporter.warn(
            f"The window holds {day}, which failed its checks and is unchanged: {why}"
        )
    if stops and not run.options.force:
        raise DataError(_refusal(plan.date, stops))
    if stops:
        run.facts = CheckFacts(check=work.fingerprint, override=_override(run, stops))


def _require_rows(spec: Spec, counts: RowCounts) -> None:
    """Refuse an empty split, unless the spec asks for one."""
    found = (
        f"Of {counts.read:,} rows, {counts.rejected:,} were rejected and {counts.unlabelled:,} "
        f"have no label; {counts.train:,} are for training, {counts.validation:,} for validation "
        f"and {counts.test:,} for the test."
    )
    if not counts.train:
        wider = "raise `window`, " if spec.source.is_dated else ""
        raise DataError(
            f"The train split is empty. {found} Check `source` and `label`, {wider}or hold out "
            "less in `split`."
        )
    for name, part in spec.split.holdouts.items():
        if not getattr(counts, name) and part.fraction != 0:
            key = " or `split.key`" if part.fraction else ""
            raise DataError(
                f"The {name} split is empty. {found} Change `split.{name}`{key}, or do without "
                "it: {fraction: 0}."
            )


def _refusal(date: dt.date, stops: list[Finding]) -> str:
    more = [f"  And {len(stops) - _SHOWN} more."] if len(stops) > _SHOWN else []
    return "\n".join(
        [
            f"The data of {date} failed its checks.",
            *(f"  {finding.message}" for finding in stops[:_SHOWN]),
            *more,
            "Fix the data and run again. If the change is real, run with --force, or loosen "
            f"`{stops[0].key}`.",
        ]
    )


def _override(run: Run, stops: list[Finding]) -> overrides.Override:
    override = overrides.Override(
        date=run.plan.date,
        actor=run.request.actor,
        run=run.record.id,
        time=dt.datetime.now(dt.UTC),
        findings=tuple(stops),
    )
    overrides.record(run.store, override)
    for finding in stops[:_SHOWN]:
        run.reporter.warn(f"Overridden by {override.actor} with --force: {finding.message}")
    return override


STEP = Step(
    "check",
    "Compares the run's own day with the days before it. A gross break stops the run, unless "
    "`force` is set.",
    check,
    ingest.ReadRows,
)
