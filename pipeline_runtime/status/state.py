"""A pipeline's state as one value, for `headrace status`, the dashboard and notifications."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline_runtime.monitoring import days, requests
from pipeline_runtime.monitoring.days import MonitoredDay
from pipeline_runtime.monitoring.requests import RequestCheck
from pipeline_runtime.registry import freeze, history
from pipeline_runtime.registry.entries import short
from pipeline_runtime.registry.freeze import Freeze
from pipeline_runtime.registry.history import Change
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.runs.record import RunRecord
from pipeline_runtime.spec import Spec
from pipeline_runtime.status import alerts, nights
from pipeline_runtime.status.alerts import Alert
from pipeline_runtime.status.nights import NightRecord
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store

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

    @classmethod
    def read(cls, spec: Spec, store: Store, now: dt.datetime, last: int | None = RECENT) -> "State":
        return cls(
            spec,
            store,
            now,
            history.latest(store),
            freeze.current(store),
            nights.read(spec, store, last and max(last, RECENT)),
            days.read(store, 1 if last else None),
            requests.newest(store),
        )

    def attention(self) -> list[Alert]:
        return [*self._of_nights(), *self.of_live_model()]

    def of_live_model(self) -> Iterator[Alert]:
        # A server that has stopped logging must not leave its last alert standing.
        if self.requests and self.requests.date in (e.date for e in self.nights[:_LOGS_COUNT_FOR]):
            yield from alerts.of_requests(self.requests)
        if self.live is None:
            return
        if stale := alerts.of_age(
            self.spec, self.live, self.nights[:RECENT], self.freeze, self.now
        ):
            yield stale
        if self.monitored:
            yield from alerts.of_monitoring(self.spec, self.monitored[0])

    def _of_nights(self) -> Iterator[Alert]:
        for night in self.nights[:RECENT]:
            if (alert := alerts.of_night(self.spec, night, self.freeze)) and self._is_open(night):
                yield alert

    def _is_open(self, night: NightRecord) -> bool:
        """Whether neither a later run nor a person has dealt with it."""
        live = self.live and history.decision_behind(self.store, self.live)
        if night.backfill and not night.offered:
            return False
        if live and night.date < live.live.date:
            return False
        if night.status == "held":
            by_hand = live and live.action in ("promote", "rollback") and live.time > night.started
            if by_hand or (night.held_by == "freeze" and not self.freeze):
                return False
        return not any(
            later.status == "published"
            or (later.date > night.date and (later.offered or not night.offered))
            for later in self.nights[:RECENT]
            if later.started > night.started and later.status != "running"
        )

    def as_json(self, last: int) -> dict[str, Any]:
        store, live, newest = self.store, self.live, next(iter(self.monitored), None)
        page = dashboard_path(store) if files.exists(dashboard_path(store)) else None
        return {
            "name": self.spec.name,
            "live": live
            and {
                "id": short(live.live.model),
                "date": str(live.live.date),
                "age_days": round(alerts.age(self.spec, live, self.now) / dt.timedelta(days=1), 2),
                "version": live.number,
                "path": live_model_path(store),
            },
            "frozen": self.freeze is not None,
            "freeze": self.freeze
            and self.freeze.model_dump(mode="json", include={"actor", "reason", "time"}),
            "nights": [
                night.model_dump(
                    mode="json", include={"date", "status", "reason", "run", "metrics"}
                )
                | {
                    "model": night.model and short(night.model),
                    "report": report_path(store, night.run),
                }
                for night in self.nights[:last]
            ],
            "monitoring": newest and newest.model_dump(mode="json", exclude={"inputs"}),
            "requests": self.requests and self.requests.model_dump(mode="json"),
            "attention": [
                alert.model_dump(exclude={"run"})
                | {"report": report_path(store, alert.run) or page}
                for alert in self.attention()
            ],
            "dashboard": page,
        }
