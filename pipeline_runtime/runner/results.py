"""Sums up a run, from the store alone."""

import collections
import contextlib
import datetime as dt
from typing import Any

from pipeline_runtime.artifacts.run_record import Outcome, RunResult, StepRecord
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.monitoring.status import nights
from pipeline_runtime.monitoring.status.airflow_wording import in_params
from pipeline_runtime.monitoring.status.nights import NightRecord
from pipeline_runtime.registry.entries import PublishFacts
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.runner.announce import after_run
from pipeline_runtime.runner.run import Run, describe
from pipeline_runtime.runner.steps import lookups
from pipeline_runtime.runner.steps.table import FIRST_STEP, STEPS, steps_of
from pipeline_runtime.runner.tracking import track
from pipeline_runtime.spec.split import SPLITS
from pipeline_runtime.store import files
from pipeline_runtime.store.leases import this_process


def finish(run: Run, error: BaseException | None = None) -> RunResult:
    """Record the result and write the report. A step whose last try failed fails the run."""
    from pipeline_runtime.monitoring.report.page import render  # Jinja is not needed before the end

    _refresh_lookups(run)
    store, plan, steps = run.store, run.plan, run.record.steps()
    last_tries = {each.step: each for each in steps}
    failures = [each.error for each in last_tries.values() if each.error]
    fields: dict[str, Any] = {"status": "partial", "records": {name: [] for name in SPLITS}}
    for name, step in STEPS.items():
        if name in last_tries and not last_tries[name].error:
            fields |= step.result_fields(run)
    if error or failures:
        fields |= {"status": "failed", "reason": describe(error) if error else failures[0]}
    if fields.get("reason") and run.request.orchestrated:
        fields["reason"] = in_params(fields["reason"])
    result = RunResult(
        name=run.spec.name,
        date=plan.date,
        steps=_outcomes(run, steps),
        rows=plan.count_rows(store),
        excluded=plan.exclusions(store),
        live=live_model_path(store),
        report=run.record.path("report.html"),
        run=run.record.id,
        warnings=tuple(dict.fromkeys(w for each in steps for w in each.warnings)),
        **fields,
    )
    page = render(run.spec, run.record, plan, result)
    files.write_bytes(str(result.report), page.encode(errors="replace"), sync=False)
    run.record.finish(result)
    record_night(run, result)
    track(run.spec, store, run.reporter, run.record.id)
    # Airflow's last task, and the end of a backfill, do this for themselves.
    if not (run.request.orchestrated or run.options.backfill):
        after_run(run.spec, run.record, run.reporter)
    return result.model_copy(update={"warnings": (*result.warnings, *run.reporter.take_warnings())})


def finish_failed(run: Run, error: Exception) -> None:
    """The error is the one to show, whatever else goes wrong here. It gains the report's path."""
    with contextlib.suppress(Exception):
        error.add_note(f"Report: {finish(run, error).report}")


def _refresh_lookups(run: Run) -> None:
    if not run.request.partitions:  # its data never came
        return
    try:
        if not steps_of(run.spec, run.options.until)[-1].precedes_lookups:
            lookups.refresh_without_publishing(run)
    except Exception as error:  # the run must still get its result, which then tells of this
        run.reporter.log(f"The lookups were not refreshed. {describe(error)}")


def record_night(run: Run, result: RunResult | None = None) -> None:
    """Without a result, the run has just begun."""
    request, reaches = run.request, steps_of(run.spec, run.options.until)
    offered = run.options.publish and any(step.publishes for step in reaches)
    night = NightRecord.of(request, result, offered=offered)
    if result is None:
        nights.write(run.store, night.but(process=None if request.orchestrated else this_process()))
        return
    steps, published, own = run.record.steps(), run.record.facts(PublishFacts), run.plan.own_check
    summary = run.store.find(SUMMARY, own.day.summary.fingerprint) if own else None
    seconds = collections.defaultdict[str, float](float)
    for each in steps:
        seconds[each.step] += each.seconds
    ended = night.but(
        finished=dt.datetime.now(dt.UTC),
        step=next((each.step for each in reversed(steps) if each.error), None),
        model=run.plan.model.fingerprint if result.model else None,
        held_by=published and published.verdict.held_by,
        newly_live=bool(published and published.newly_live),
        read=summary and summary.facts.counts.read,
        rejected=summary and summary.facts.counts.rejected,
        seconds={step: round(total, 2) for step, total in seconds.items()},
    )
    nights.write(run.store, ended)


def _outcomes(run: Run, steps: list[StepRecord]) -> tuple[Outcome, ...]:
    """One per step and partition. Work done by any try counts as run."""
    found = {
        (FIRST_STEP.name, key): Outcome(step=FIRST_STEP.name, partition=key, action="reused")
        for key, is_done in FIRST_STEP.partitions(run)
        if is_done
    }
    for outcome in (outcome for each in steps for outcome in each.outcomes):
        key = (outcome.step, outcome.partition or "")
        if key not in found or outcome.action == "ran":
            found[key] = outcome
    order = list(STEPS)
    return tuple(sorted(found.values(), key=lambda o: (order.index(o.step), o.partition or "")))
