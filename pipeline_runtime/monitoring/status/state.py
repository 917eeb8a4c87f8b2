"""A pipeline's state as one value, for `headrace status`, the dashboard and notifications."""

import datetime as dt
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline_runtime.artifacts.export import EXPORT
from pipeline_runtime.artifacts.judgement import JUDGEMENT
from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.monitoring.performance import days, faults, input_checks, requests
from pipeline_runtime.monitoring.performance.days import MonitoredDay
from pipeline_runtime.monitoring.performance.input_checks import InputCheck
from pipeline_runtime.monitoring.performance.requests import RequestCheck
from pipeline_runtime.monitoring.status import ages, alerts, nights
from pipeline_runtime.monitoring.status.alerts import Alert
from pipeline_runtime.monitoring.status.nights import NightRecord
from pipeline_runtime.registry import entries, freeze, releases
from pipeline_runtime.registry.entries import short
from pipeline_runtime.registry.freeze import Freeze
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.registry.releases import Change
from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store

_DAY = dt.timedelta(days=1)
RECENT = 14  # the nights that can need attention
_LOGS_COUNT_FOR = 3  # nights


def dashboard_path(store: Store) -> str:
    return store.path("index.html")


def report_path(store: Store, run: str | None) -> str | None:
    """None if the run was killed, or gc has removed it."""
    path = run and RunRecord(store, run).path("report.html")
    return path if path and files.exists(path) else None


@dataclass(frozen=True)
class State:
    spec: Spec
    store: Store
    now: dt.datetime
    live: Change | None
    freeze: Freeze | None
    nights: Sequence[NightRecord]  # newest first, as is the next
    monitored: Sequence[MonitoredDay]
    requests: RequestCheck | None
    inputs: InputCheck | None

    @classmethod
    def read(cls, spec: Spec, store: Store, now: dt.datetime, last: int | None = RECENT) -> "State":
        return cls(
            spec,
            store,
            now,
            releases.latest(store),
            freeze.current(store),
            nights.read(spec, store, last and max(last, RECENT)),
            days.read(store, 1 if last else None),
            requests.newest(store),
            next(iter(input_checks.read(store, 1)), None),
        )

    @functools.cached_property
    def decision(self) -> Change | None:
        """The change that made the live model live."""
        return self.live and releases.decision_behind(self.store, self.live)

    @functools.cached_property
    def lookups_date(self) -> dt.date | None:
        """Of those that are served, unless they never change."""
        export = self.store.find(EXPORT, self.live.export if self.live else None)
        return export.facts.date if export else None

    @property
    def measured(self) -> MonitoredDay | None:
        """The newest day that was scored, if it was the live model that was scored on it."""
        newest = next(iter(self.monitored), None)
        return newest if newest and self.live and newest.model == self.live.live.model else None

    @property
    def waiting(self) -> NightRecord | None:
        """The newest night whose model passed the gate, and waits for a person."""
        for night in self.nights[:RECENT]:
            if self.standing(night) in ("published", "promoted", "rolled back"):
                break
            if night.status == "held" and night.held_by in ("freeze", "approval") and night.model:
                return night
        return None

    def standing(self, night: NightRecord) -> str:
        """The night's status, unless a person has since overruled it."""
        if self.live is None or night.status not in ("published", "held", "registered"):
            return night.status
        if night.model in self.live.withdrawn:
            return "rolled back"
        has_been_live = any(e.model == night.model for e in (self.live.live, *self.live.earlier))
        return "promoted" if has_been_live and night.status == "held" else night.status

    def attention(self) -> list[Alert]:
        return [*self._of_nights(), *self.of_live_model()]

    def of_live_model(self) -> Iterator[Alert]:
        spec, live, recent = self.spec, self.live, self.nights[:RECENT]
        # A server that has stopped logging must not leave its last alert standing.
        if self.requests and self.requests.date in (e.date for e in self.nights[:_LOGS_COUNT_FOR]):
            yield from alerts.of_requests(self.requests)
        if live is None:
            return
        yield from filter(None, [alerts.of_age(spec, live, recent, self.freeze, self.now)])
        if date := self.lookups_date:
            yield from filter(None, [alerts.of_lookups(spec, live, date, recent, self.now)])
        if spec.source.is_dated and (fault := faults.current(self.store)):
            yield alerts.of_fault(fault)
        if self.inputs and not self._is_overruled(self.inputs.model):
            yield from alerts.of_inputs(spec, self.inputs)
        for day in self.monitored[:1]:
            if day.decline and not (self._is_overruled(day.model) or self._is_made_good(day)):
                yield alerts.of_decline(spec, day.model, day.decline, live)

    def _is_overruled(self, model: str) -> bool:
        """Whether a person has put another model in this one's place."""
        last = self.decision
        if last is None or last.live.model == model:
            return False
        return last.action != "publish" or model in last.withdrawn

    def _is_made_good(self, day: MonitoredDay) -> bool:
        """Whether the gate showed that the live model wins back half of what the day's had lost.

        A model that is published every night is seldom the one that was measured, and most often
        shares its fault. So replacing it does not by itself end the alert.
        """
        verdict = self.live and entries.verdict_of(self.store, self.live.live.model)
        judged = self.store.find(JUDGEMENT, verdict.judgement) if verdict else None
        if not (verdict and judged and verdict.against == day.model and day.decline):
            return False
        loss, both = self.spec.label.metrics[0], judged.facts.comparison
        figures = (both.live, both.candidate, judged.facts.constant) if both else ({}, {}, {})
        old, new, constant = (each.get(loss) for each in figures)
        if old is None or new is None or not constant or day.decline.lost is None:
            return False
        return (old - new) / constant >= day.decline.lost / 2

    def _of_nights(self) -> Iterator[Alert]:
        for night in self.nights[:RECENT]:
            if (alert := alerts.of_night(self.spec, night, self.freeze)) and self._is_open(night):
                yield alert

    def _is_open(self, night: NightRecord) -> bool:
        """Whether neither a later run nor a person has dealt with it."""
        live = self.decision
        if night.backfill and not night.offered:
            return False
        if live and night.date < live.live.date:
            return False
        if night.status == "held":
            by_hand = live and live.action in ("promote", "rollback") and live.time > night.started
            if by_hand:
                return False
        return not any(
            later.status == "published"
            or (later.date > night.date and (later.offered or not night.offered))
            for later in self.nights[:RECENT]
            if later.started > night.started and later.status != "running"
        )

    def as_json(self, last: int) -> dict[str, Any]:
        store, live, newest = self.store, self.live, next(iter(self.monitored), None)
        waiting = self.waiting
        page = dashboard_path(store) if files.exists(dashboard_path(store)) else None
        return {
            "name": self.spec.name,
            "live": live
            and {
                "id": short(live.live.model),
                "date": str(live.live.date),
                "age_days": round(ages.since(self.spec, live.live.date, self.now) / _DAY, 2),
                "lookups_date": self.lookups_date and str(self.lookups_date),
                "measured": self.measured is not None,
                "version": live.number,
                "path": live_model_path(store),
            },
            "waiting": waiting and waiting.model and short(waiting.model),
            "frozen": self.freeze is not None,
            "freeze": self.freeze
            and self.freeze.model_dump(mode="json", include={"actor", "reason", "time"}),
            "nights": [
                night.model_dump(
                    mode="json", include={"date", "status", "reason", "run", "metrics"}
                )
                | {
                    "standing": self.standing(night),
                    "model": night.model and short(night.model),
                    "report": report_path(store, night.run),
                }
                for night in self.nights[:last]
            ],
            "monitoring": newest and newest.model_dump(mode="json", exclude={"inputs"}),
            "inputs": self.inputs and self.inputs.model_dump(mode="json", exclude={"inputs"}),
            "requests": self.requests and self.requests.model_dump(mode="json"),
            "attention": [
                alert.model_dump(exclude={"run"})
                | {"report": report_path(store, alert.run) or page}
                for alert in self.attention()
            ],
            "dashboard": page,
        }
