"""The check step: the run's own day against the days before it."""

import datetime as dt

from pipeline_runtime.checks import overrides
from pipeline_runtime.checks.findings import Finding
from pipeline_runtime.checks.inspection import Inspection, check_work, inspect, own_ingest
from pipeline_runtime.errors import DataError
from pipeline_runtime.runs.run import Run
from pipeline_runtime.steps import ingest
from pipeline_runtime.store.fingerprint import Work

_SHOWN = 8


def check(run: Run) -> None:
    spec, store, plan = run.spec, run.store, run.plan
    work = check_work(spec, store, plan)
    own = own_ingest(plan)
    if own and not store.has(work):
        # An earlier day that ingest refuses is left out: only the run's own can stop it.
        outcomes, _ = ingest.produce(run, plan.baseline)
        if days := sum(each.action == "ran" for each in outcomes):
            run.reporter.info(f"Days before the window that were read for the checks: {days}.")

    def make(_: list[Work]) -> None:
        store.draft(work).commit([], inspect(spec, store, plan).model_dump(mode="json"))

    run.outcomes += run.ensure([work], make)
    run.facts["check"] = work.fingerprint
    findings = Inspection.model_validate(store.get("check", work.fingerprint).facts).findings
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
        _override(run, stops)


def _refusal(date: dt.date, stops: list[Finding]) -> str:
    more = [f"  And {len(stops) - _SHOWN} more."] if len(stops) > _SHOWN else []
    return "\n".join(
        [
            f"The data of {date} failed its checks.",
            *(f"  {finding.message}" for finding in stops[:_SHOWN]),
            *more,
            "Mend the data and run again. If the change is real, run with --force, or loosen "
            f"`{stops[0].key}`.",
        ]
    )


def _override(run: Run, stops: list[Finding]) -> None:
    override = overrides.Override(
        date=run.plan.date,
        actor=run.request.actor,
        run=run.record.id,
        time=dt.datetime.now(dt.UTC),
        findings=tuple(stops),
    )
    overrides.record(run.store, override)
    run.facts["override"] = override.model_dump(mode="json")
    for finding in stops[:_SHOWN]:
        run.reporter.warn(f"Overridden by {override.actor} with --force: {finding.message}")
