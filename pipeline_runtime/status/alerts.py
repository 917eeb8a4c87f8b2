"""What a person is told: what happened, its cause, the next step, and where to read more."""

import collections
import datetime as dt
import shlex
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from pipeline_runtime.dates import day_bounds
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.monitoring.days import MonitoredDay
from pipeline_runtime.monitoring.requests import RequestCheck
from pipeline_runtime.registry.advice import split_advice
from pipeline_runtime.registry.entries import short
from pipeline_runtime.registry.freeze import Freeze
from pipeline_runtime.registry.history import Change
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.durations import duration_text
from pipeline_runtime.spec.notify import Event
from pipeline_runtime.status.nights import NightRecord
from pipeline_runtime.store.fingerprint import digest

_DATES_NAMED = 5


class Alert(Frozen):
    kind: Event | Literal["backfill"]
    title: str
    cause: str
    next_step: str
    run: str | None = None  # whose report says more; else the dashboard does
    key: str = Field(exclude=True)  # the same for one event, however often it is seen


class Backfilled(Frozen):
    """How one date of a backfill ended."""

    date: dt.date
    status: str
    reason: str | None = None
    model: str | None = None


def _command(name: str, spec: Spec, rest: str = "") -> str:
    return f"headrace {name} {shlex.quote(spec.path)} {rest}".rstrip()


def of_night(spec: Spec, night: NightRecord, freeze: Freeze | None) -> Alert | None:
    date, reason = night.date, night.reason or ""
    if night.status in ("failed", "killed"):
        again = f"run again: {_command('run', spec, f'--date {date}')}"
        again = "clear the run from `wait` in Airflow." if night.orchestrated else again
        is_killed, where = night.status == "killed", f" at {night.step}" if night.step else ""
        return Alert(
            kind="failed",
            title=f"The run for {date} {'was killed' if is_killed else f'failed{where}'}",
            cause=reason,
            next_step=f"Finished work is kept, so {again}"
            if is_killed
            else f"Fix the cause, then {again}",
            run=night.run,
            key=f"{night.status} {date} {night.step}",
        )
    if night.status == "held":
        cause, advice = split_advice(reason)
        # One freeze holds every night's model, and that is one event.
        by_freeze = freeze and night.held_by == "freeze" and f"freeze {freeze.number}"
        waits = night.held_by == "approval"
        return Alert(
            kind="held",
            title=f"The model of {date} {'waits for approval' if waits else 'was held'}",
            cause=cause,
            next_step=advice or "The live model is unchanged. The next run will try again.",
            run=night.run,
            key=by_freeze or f"held {date} {night.model}",
        )
    return None


def of_change(spec: Spec, change: Change) -> Alert:
    how = {"publish": "was published", "promote": "was promoted", "rollback": "is live again"}
    by = "" if change.run else f"A {change.action} by {change.actor}. "
    return Alert(
        kind="published",
        title=f"The model of {change.live.date} {how.get(change.action, 'is live')}",
        cause=f"{by}{change.reason}".strip(),
        next_step=f"None. To withdraw {short(change.live.model)}: {_command('rollback', spec)}",
        run=change.run,
        key=f"change {change.number}",
    )


def age(spec: Spec, live: Change, now: dt.datetime) -> dt.timedelta:
    """Since the end of the last day that the live model has seen."""
    return max(now - day_bounds(live.live.date, spec.timezone)[1], dt.timedelta())


def age_words(elapsed: dt.timedelta) -> str:
    count, unit = (elapsed.days, "day") if elapsed.days else (elapsed.seconds // 3600, "hour")
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def of_age(
    spec: Spec, live: Change, nights: Sequence[NightRecord], freeze: Freeze | None, now: dt.datetime
) -> Alert | None:
    limit = spec.gate.max_age
    if limit is None or age(spec, live, now) <= limit:
        return None
    since = collections.Counter(each.status for each in nights if each.date > live.live.date)
    why = f"The latest nights: {_counted(since)}." if since else "No later date has been run."
    step = "Fix what stops the nights" if since else "Check that the scheduler is running"
    return Alert(
        kind="stale",
        title="The live model is stale",
        cause=f"Its data ended {age_words(age(spec, live, now))} ago, with {live.live.date}, and "
        f"`gate.max_age` is {duration_text(limit)}. {freeze.words if freeze else why}",
        next_step=f"End the freeze when it is safe: {_command('unfreeze', spec)}"
        if freeze
        else f"{step}. To see them: {_command('status', spec)}",
        key=f"stale {live.live.model}",
    )


def of_monitoring(spec: Spec, day: MonitoredDay) -> Iterator[Alert]:
    if day.decline:
        yield Alert(
            kind="degraded",
            title=f"The live model is degraded, since {day.decline.since}",
            cause=day.decline.words,
            next_step="If an input or the label is broken, fix it at its source. If the world has "
            "changed, let newer models go live. If it began with a new model: "
            f"{_command('rollback', spec, '--freeze')}",
            key=f"degraded {day.decline.since}",
        )


def of_requests(check: RequestCheck) -> Iterator[Alert]:
    if check.skewed:
        yield Alert(
            kind="degraded",
            title=f"Callers send columns differently, since {check.since}",
            cause=check.words,
            next_step="Find the caller, and have it send these columns as the source has them.",
            key=f"skew {check.since}",
        )


def of_backfill(nights: Sequence[Backfilled]) -> Alert:
    """One summary, in place of an alert for each date."""
    nights = sorted(nights, key=lambda night: night.date)
    wrong = [each for each in nights if each.status in ("failed", "killed", "held")]
    lines = [
        f"{each.date} {each.status}: {' '.join((each.reason or '').split())[:300]}"
        for each in wrong[:_DATES_NAMED]
    ]
    more = [f"And {len(wrong) - _DATES_NAMED} more."] * (len(wrong) > _DATES_NAMED)
    counts = collections.Counter(each.status for each in nights)
    return Alert(
        kind="backfill",
        title=f"The backfill of {nights[0].date} to {nights[-1].date} has ended",
        cause="\n".join([f"{_counted(counts)}.", *lines, *more]),
        next_step="Fix the cause and repeat the backfill. Finished work is reused."
        if counts["failed"]
        else "None.",
        key=f"backfill {digest([[str(e.date), e.status, e.model] for e in nights])}",
    )


def _counted(statuses: collections.Counter) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
