"""The dashboard: one page for the whole pipeline, at STORE/NAME/index.html."""

import calendar
import collections
import datetime as dt
import functools
import statistics
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from pipeline_runtime.artifacts.model import Metrics
from pipeline_runtime.monitoring.performance.days import MonitoredDay
from pipeline_runtime.monitoring.report.charts import Chart
from pipeline_runtime.monitoring.report.rendering import template
from pipeline_runtime.monitoring.report.timelines import Marks, Timeline
from pipeline_runtime.monitoring.status import ages, alerts
from pipeline_runtime.monitoring.status.nights import NightRecord
from pipeline_runtime.monitoring.status.state import State, dashboard_path
from pipeline_runtime.registry import entries, releases
from pipeline_runtime.registry.advice import split_advice
from pipeline_runtime.registry.entries import short
from pipeline_runtime.registry.gate import TITLES
from pipeline_runtime.registry.releases import Change
from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store

_RECENT_DAYS = 90
_MOST_DAYS = 3660
_STRIP_DAYS = 30
_METRICS_DRAWN = 3
_STEP_STYLES = 10  # as many as the style sheet has
_FULL_HEAT = 0.3  # the change that gives a cell its strongest colour


def write(spec: Spec, store: Store, now: dt.datetime) -> str:
    page = render(State.read(spec, store, now, last=None))
    files.write_bytes(dashboard_path(store), page.encode(errors="replace"), sync=False)
    return dashboard_path(store)


def render(state: State) -> str:
    spec, live = state.spec, state.live
    # A mistyped date must not stretch the charts over empty years.
    nights = [e for e in state.nights if e.read or e.date <= e.started.date() + dt.timedelta(1)]
    kept, changes = set(files.names(state.store.path("runs"))), releases.changes(state.store)
    marks = list(_marks(changes, nights))
    # A run that has not ended has no report.
    kept -= {each.run for each in nights if each.status in ("running", "killed")}
    return template("dashboard.html").render(
        spec=spec,
        state=state,
        attention=state.attention(),
        age=live and ages.words(ages.since(spec, live.live.date, state.now)),
        nights=nights,
        tally=collections.Counter(map(state.standing, nights)).most_common(),
        cause=functools.partial(_cause, state),
        command=lambda name, rest="": alerts.command(name, spec, rest),
        tested=_test_metrics(state),
        expires=(limit := ages.of_schedule(spec)) and state.now + limit.span,
        by_hand=[(e, _words(e)) for e in changes[::-1] if e.action in ("promote", "rollback")],
        days=state.monitored[:_RECENT_DAYS],
        link=lambda run: f"runs/{quote(run)}/report.html" if run in kept else None,
        months=list(_months(nights)),
        degraded={each.date for each in state.monitored if each.decline},
        metric_names=spec.label.metrics[:_METRICS_DRAWN],
        spans=list(_spans(state, nights, marks)),
        full_heat=_FULL_HEAT,
        newest=next(iter(state.monitored), None),
        strips=_strips(state.monitored[:_STRIP_DAYS]),
        usual=_usual_by_slice(state.monitored[1:_STRIP_DAYS]),
    )


def _months(nights: Sequence[NightRecord]) -> Iterator[dict[str, Any]]:
    """Newest first. A cell is a date and its night, or None before the month's first day."""
    by_date = {each.date: each for each in nights}
    for first in sorted({date.replace(day=1) for date in by_date}, reverse=True):
        blanks, length = calendar.monthrange(first.year, first.month)
        dates = [first.replace(day=n + 1) for n in range(length)]
        yield {"first": first, "blanks": blanks, "cells": [(d, by_date.get(d)) for d in dates]}


def _cause(state: State, night: NightRecord) -> str:
    standing, words = state.standing(night), split_advice(night.reason or "")[0]
    if standing != night.status and night.model:
        words = f"Model {short(night.model)} was {night.status}, and then {standing}."
    if night.rejected and night.read:
        words = f"{night.rejected:,} of its {night.read:,} rows rejected. {words}"
    return words.strip()


def _test_metrics(state: State) -> Metrics:
    """Of the live model."""
    if state.live is None:
        return {}
    model = state.live.live.model
    if entry := entries.find(state.store, model):
        return entry.metrics.get("test") or {}
    return next((each.metrics for each in state.nights if each.model == model), {})


def _words(change: Change) -> str:
    live, replaced = short(change.live.model), short(change.replaced or "")
    what = f"published {live}"
    if change.action == "rollback":
        what = f"rolled back {replaced}, and restored {live}"
    elif change.action == "promote":
        what = f"promoted {live}, in place of {replaced}" if replaced else f"promoted {live}"
    why = f": {change.reason}" if change.reason and change.action != "publish" else ""
    return f"{change.actor} {what}{why}"


def _marks(
    changes: Sequence[Change], nights: Sequence[NightRecord]
) -> Iterator[tuple[dt.date, str, str]]:
    """A person's change is marked at the last night that had run by then."""
    for change in changes:
        if change.action == "publish":
            yield change.live.date, "published", f"{change.live.date}: {_words(change)}"
        elif change.action in ("promote", "rollback"):
            date = max((e.date for e in nights if e.started <= change.time), default=None)
            yield date or change.live.date, change.action, _words(change)


def _spans(state: State, nights: Sequence[NightRecord], marks: Marks) -> Iterator[dict[str, Any]]:
    """The charts of the recent days and, if there are more, of all."""
    dates = [each.date for each in nights] + [each.date for each in state.monitored]
    if not dates:
        return
    last = max(dates)
    firsts = (min(d for d in dates if (last - d).days < n) for n in (_RECENT_DAYS, _MOST_DAYS))
    for first in dict.fromkeys(firsts):
        timeline = Timeline(first, last)
        yield {
            "first": first,
            "last": last,
            "step": timeline.step,
            "model": [*filter(None, _model_charts(state, nights, timeline, marks))],
            "runs": [*filter(None, _run_charts(nights, timeline))],
        }


def _model_charts(
    state: State, nights: Sequence[NightRecord], timeline: Timeline, marks: Marks
) -> Iterator[Chart | None]:
    for name in state.spec.label.metrics[:_METRICS_DRAWN]:
        live = {each.date: each.scoring.day.metrics.get(name) for each in state.monitored}
        dots = {"other": {each.date: each.metrics.get(name) for each in nights}}
        if timeline.step == 1:
            dots["stop"] = {each.date: live[each.date] for each in state.monitored if each.decline}
        title = TITLES.get(name, name)
        legend = {"own": "live model", "other": "night's model"}
        legend |= {"stop": "degraded"} if "stop" in dots else {}
        yield timeline.lines(Chart(title[0].upper() + title[1:], legend=legend), live, dots, marks)


def _run_charts(nights: Sequence[NightRecord], timeline: Timeline) -> Iterator[Chart | None]:
    read = {each.date: each.read for each in nights}
    yield timeline.bars(Chart("Volume", "rows of the night's own day"), {"own": read})
    rejected = {each.date: each.rejected for each in nights}
    note = "rows of the night's own day" if any(rejected.values()) else "none"
    yield timeline.bars(Chart("Rejects", note), {"stop": rejected})
    steps = dict.fromkeys(
        step for each in sorted(nights, key=lambda e: -len(e.seconds)) for step in each.seconds
    )
    legend = {f"step{n}": step for n, step in zip(range(_STEP_STYLES), steps, strict=False)}
    layers = {
        style: {each.date: each.seconds.get(step, 0) for each in nights if each.seconds}
        for style, step in legend.items()
    }
    yield timeline.bars(Chart("Time per step", "seconds", legend=legend), layers)


def _strips(days: Sequence[MonitoredDay]) -> dict[str | None, list[tuple[dt.date, Any, float]]]:
    """For each column, and under None for the scores: each day's change, and how dark it is."""
    changes: list[dict[str | None, float | None]] = [
        {None: day.scoring.score_drift, **{each.column: each.change for each in day.columns}}
        for day in days
    ]
    return {
        name: [
            (day.date, found.get(name), min((found.get(name) or 0) / _FULL_HEAT, 1))
            for day, found in zip(days[::-1], changes[::-1], strict=True)
        ]
        for name in (changes[0] if changes else ())
    }


def _usual_by_slice(days: Sequence[MonitoredDay]) -> dict[tuple[str, str], float]:
    """The median of the first metric."""
    values = collections.defaultdict(list)
    for each in (each for day in days for each in day.scoring.slices):
        if (value := next(iter(each.metrics.values()))) is not None:
            values[each.column, each.value].append(value)
    return {key: statistics.median(found) for key, found in values.items()}
