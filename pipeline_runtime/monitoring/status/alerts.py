"""What a person is told: what happened, its cause, the next step, and where to read more."""

import collections
import datetime as dt
import shlex
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.monitoring.performance.days import Decline
from pipeline_runtime.monitoring.performance.faults import MonitoringFault
from pipeline_runtime.monitoring.performance.input_checks import InputCheck
from pipeline_runtime.monitoring.performance.requests import RequestCheck
from pipeline_runtime.monitoring.status import ages
from pipeline_runtime.monitoring.status.nights import NightRecord
from pipeline_runtime.monitoring.status.without_values import WITHHELD, known_phrases
from pipeline_runtime.registry.advice import promote_command, split_advice
from pipeline_runtime.registry.entries import short
from pipeline_runtime.registry.freeze import Freeze
from pipeline_runtime.registry.releases import Change
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.notify import Event
from pipeline_runtime.store.fingerprint import digest

Tone = Literal["success", "warning", "failure"]

_DATES_NAMED = 5
_LONGEST_REASON = 300  # characters, of one date of a backfill


class Alert(Frozen):
    """A notification goes to a third party. It holds `title`, `summary` and `next_step`, so those
    must have no raw value in them. `cause` may.
    """

    kind: Event | Literal["backfill"]
    title: str
    cause: str
    next_step: str
    model: str | None = None  # the id of the one that it is about
    run: str | None = None  # whose report says more; else the dashboard does
    summary: str | None = Field(None, exclude=True)  # by default, the known phrases of `cause`
    tone: Tone = Field("warning", exclude=True)
    key: str = Field(exclude=True)  # the same for one event, however often it is seen


class Backfilled(Frozen):
    """How one date of a backfill ended."""

    date: dt.date
    status: str
    reason: str | None = None
    model: str | None = None


def command(name: str, spec: Spec, rest: str = "") -> str:
    return f"headrace {name} {shlex.quote(spec.path)} {rest}".rstrip()


def of_night(spec: Spec, night: NightRecord, freeze: Freeze | None) -> Alert | None:
    if night.status in ("failed", "killed"):
        return _of_failure(spec, night)
    if night.status == "held" and night.held_by == "freeze" and night.model:
        return _of_frozen_night(spec, night, night.model, freeze)
    if night.status == "held":
        cause, advice = split_advice(night.reason or "")
        waits = night.held_by == "approval"
        return Alert(
            kind="held",
            title=f"The model of {night.date} {'waits for approval' if waits else 'was held'}",
            cause=cause,
            next_step=advice or "The live model is unchanged. The next run will try again.",
            model=night.model and short(night.model),
            run=night.run,
            key=f"held {night.date} {night.model}",
        )
    return None


def _of_failure(spec: Spec, night: NightRecord) -> Alert:
    again = f"run again: {command('run', spec, f'--date {night.date}')}"
    again = "clear the run from `wait` in Airflow." if night.orchestrated else again
    is_killed, where = night.status == "killed", f" at {night.step}" if night.step else ""
    return Alert(
        kind="failed",
        title=f"The run for {night.date} {'was killed' if is_killed else f'failed{where}'}",
        cause=night.reason or "",
        next_step=f"Finished work is kept, so {again}"
        if is_killed
        else f"Fix the cause, then {again}",
        run=night.run,
        summary=night.reason if is_killed else None,
        tone="failure",
        key=f"{night.status} {night.date} {night.step}",
    )


def _of_frozen_night(spec: Spec, night: NightRecord, model: str, freeze: Freeze | None) -> Alert:
    why = freeze.words if freeze else "The freeze that held it has ended."
    then = f"To let runs publish again: {command('unfreeze', spec)}" if freeze else ""
    cause = f"Model {short(model)} passed the gate, and is not live. {why}"
    return Alert(
        kind="held",
        title=f"The model of {night.date} {'was held' if freeze else 'passed, but is not live'}",
        cause=cause,
        next_step=f"To serve it: {promote_command(spec, model)}\n{then}".strip(),
        model=short(model),
        run=night.run,
        summary=cause,
        # One freeze holds every night's model, and that is one event.
        key=f"freeze {freeze.number}" if freeze else f"held {night.date} {model}",
    )


def of_change(spec: Spec, change: Change) -> Alert:
    how = {"publish": "was published", "promote": "was promoted", "rollback": "is live again"}
    by = "" if change.run else f"A {change.action} by {change.actor}. "
    cause = f"{by}{change.reason}".strip()
    return Alert(
        kind="published",
        title=f"The model of {change.live.date} {how.get(change.action, 'is live')}",
        cause=cause,
        next_step=f"None. To withdraw {short(change.live.model)}: {command('rollback', spec)}",
        model=short(change.live.model),
        run=change.run,
        summary=None if change.run else cause,  # a person's own words, or the gate's
        tone="success",
        key=f"change {change.number}",
    )


def _since(nights: Sequence[NightRecord], date: dt.date, spec: Spec) -> tuple[str, str]:
    """What the nights after this date have done, and the next step."""
    later = collections.Counter(each.status for each in nights if each.date > date)
    why = f"The latest nights: {_counted(later)}." if later else "No later date has been run."
    step = "Fix what stops the nights" if later else "Check that the scheduler is running"
    return why, f"{step}. To see them: {command('status', spec)}"


def of_age(
    spec: Spec, live: Change, nights: Sequence[NightRecord], freeze: Freeze | None, now: dt.datetime
) -> Alert | None:
    limit, model, date = ages.of_weights(spec), live.live.model, live.live.date
    if spec.gate.max_age is None:  # a night may find that the data has not changed
        confirmed = (e.date for e in nights if (e.status, e.model) == ("published", model))
        date = max([date, *confirmed])
    if limit is None or (age := ages.since(spec, date, now)) <= limit.span:
        return None
    why, step = _since(nights, date, spec)
    cause = f"The data of model {short(model)} ended {ages.words(age)} ago, with {date}, and "
    cause += f"{limit.words}. {freeze.words if freeze else why}"
    return Alert(
        kind="stale",
        title="The live model is stale",
        cause=cause,
        next_step=f"End the freeze when it is safe: {command('unfreeze', spec)}"
        if freeze
        else step,
        model=short(model),
        summary=cause,
        key=f"stale {model}",
    )


def of_lookups(
    spec: Spec, live: Change, date: dt.date, nights: Sequence[NightRecord], now: dt.datetime
) -> Alert | None:
    """`date` is that of the lookups that are served."""
    limit, age = ages.of_lookups(spec), ages.since(spec, date, now)
    if limit is None or age <= limit.span:
        return None
    why, step = _since(nights, date, spec)
    cause = f"Model {short(live.live.model)} is served with the tables and history of {date}. "
    cause += f"That day ended {ages.words(age)} ago, and {limit.words}. {why}"
    return Alert(
        kind="stale",
        title="The live model's lookups are stale",
        cause=cause,
        next_step=step,
        model=short(live.live.model),
        summary=cause,
        key=f"stale lookups {date}",
    )


def of_decline(spec: Spec, measured: str, decline: Decline, live: Change) -> Alert:
    """`measured` is the model that declined, which may no longer be live."""
    model, since = short(measured), decline.since
    title, cause = f"The live model is degraded, since {since}", decline.words
    step = (
        "If an input or the label is broken, fix it at its source. If the world has changed, let "
        "newer models go live."
    )
    if measured == live.live.model:
        step += f" If it began with a new model: {command('rollback', spec)}"
    else:
        title = f"Model {model} was degraded, since {since}"
        cause += (
            f" Model {short(live.live.model)} has replaced it. That one has not been measured yet, "
            "and its test did not show that the loss is made good."
        )
    cause = f"Model {model}: {cause}"
    return Alert(
        kind="degraded",
        title=title,
        cause=cause,
        next_step=step,
        model=model,
        summary=cause,
        key=f"degraded {since}",
    )


def of_inputs(spec: Spec, check: InputCheck) -> Iterator[Alert]:
    if not check.shifts:
        return
    first, *others = check.shifts
    subject = f"{first.column} and other inputs have" if others else f"The input {first.column} has"
    against = f"That is against the training rows of model {short(check.model)}."
    yield Alert(
        kind="degraded",
        title=f"{subject} shifted, since {check.since}",
        cause=f"{check.words()} {against}",
        next_step="If the change is real, let newer models learn it. If not, fix it at its source, "
        "list the bad days in `source.exclude`, and meanwhile keep them from reaching a live "
        f"model: {command('freeze', spec)}",
        model=short(check.model),
        summary=f"{check.words(with_values=False)} {against}",
        key=f"shift {check.since}",
    )


def of_fault(fault: MonitoringFault) -> Alert:
    return Alert(
        kind="failed",
        title=f"Monitoring has failed, since {fault.since}",
        cause=fault.reason,
        next_step="Fix the cause. The next run catches up on the days that were missed.",
        run=fault.run,
        key=f"unmonitored {fault.since}",
    )


def of_requests(check: RequestCheck) -> Iterator[Alert]:
    if check.skewed:
        yield Alert(
            kind="degraded",
            title=f"Callers send columns differently, since {check.since}",
            cause=check.words,
            next_step="Find the caller, and have it send these columns as the source has them.",
            summary=check.described(with_values=False),
            key=f"skew {check.since}",
        )


def of_backfill(spec: Spec, nights: Sequence[Backfilled]) -> Alert:
    """One summary, in place of an alert for each date. It is only ever sent."""
    nights = sorted(nights, key=lambda night: night.date)
    counts = collections.Counter(each.status for each in nights)
    wrong = [each for each in nights if each.status in ("failed", "killed", "held")]
    lines = [f"{_counted(counts)}."]
    for each in wrong[:_DATES_NAMED]:
        why = known_phrases(spec, each.reason or "").removesuffix(WITHHELD).strip()
        lines.append(f"{each.date} {each.status}: {why[:_LONGEST_REASON] or 'see its report.'}")
    if len(wrong) > _DATES_NAMED:
        lines.append(f"And {len(wrong) - _DATES_NAMED} more.")
    failures = counts["failed"] + counts["killed"]
    outcome = "has failed" if failures == len(nights) else "has ended"
    return Alert(
        kind="backfill",
        title=f"The backfill of {nights[0].date} to {nights[-1].date} {outcome}",
        cause="\n".join(lines),
        next_step="Fix the cause and repeat the backfill. Finished work is reused."
        if failures
        else "None.",
        summary="\n".join(lines),
        tone="failure" if failures else "warning" if wrong else "success",
        key=f"backfill {digest([[str(e.date), e.status, e.model] for e in nights])}",
    )


def _counted(statuses: collections.Counter) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
