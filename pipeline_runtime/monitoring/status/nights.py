"""A short record of each run, kept for good: STORE/NAME/nights/DATE_RUN.json.

It is written when a run starts and again when it ends. gc removes a run's own folder, not this.
"""

import datetime as dt
import itertools
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, Literal

from pipeline_runtime.artifacts.model import Metrics
from pipeline_runtime.artifacts.run_record import RunRecord, RunRequest, RunResult, Status
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.registry import entries
from pipeline_runtime.registry.entries import HeldBy, PublishFacts
from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files, leases
from pipeline_runtime.store.documents import encode_document, read_all
from pipeline_runtime.store.store import Store

_NAME = re.compile(r"(?P<date>\d{4}-\d\d-\d\d)_(?P<run>.+)\.json")
_KILLED = "The run stopped without a result: it was killed, or its machine went down."
STOPPED = "The run was told to stop before it ended, as by a time limit or a shutdown."


class NightRecord(Frozen):
    date: dt.date
    run: str
    status: Status | Literal["running", "killed"] = "running"
    reason: str | None = None
    started: dt.datetime
    finished: dt.datetime | None = None
    actor: str
    offered: bool  # whether the run set out to reach the gate
    backfill: bool
    orchestrated: bool = False
    process: dict[str, Any] | None = None  # unless its steps are separate tasks
    step: str | None = None  # the one that failed
    model: str | None = None
    held_by: HeldBy | None = None
    newly_live: bool = False
    metrics: Metrics = {}  # noqa: RUF012
    read: int | None = None  # the rows of its own day
    rejected: int | None = None
    seconds: dict[str, float] = {}  # noqa: RUF012

    @classmethod
    def of(cls, request: RunRequest, result: RunResult | None, *, offered: bool) -> "NightRecord":
        night = cls(
            date=request.options.date,
            run=request.id,
            started=request.started,
            actor=request.actor,
            offered=offered,
            backfill=request.options.backfill,
            orchestrated=request.orchestrated,
        )
        if result is None:
            return night
        metrics = result.metrics.get("test") or {}
        return night.but(status=result.status, reason=result.reason, metrics=metrics)

    def but(self, **changes: Any) -> "NightRecord":
        return self.model_copy(update=changes)


def _path(store: Store, date: object, run: str) -> str:
    return store.path("nights", f"{date}_{run}.json")


def write(store: Store, night: NightRecord) -> None:
    files.write_bytes(_path(store, night.date, night.run), encode_document(night, indent=None))


def of_run(store: Store, date: dt.date, run: str) -> NightRecord | None:
    (found,) = read_all(NightRecord, [_path(store, date, run)])
    return found


def _recorded(store: Store) -> dict[str, dt.date]:
    """Each run's date."""
    names = (_NAME.fullmatch(name) for name in files.names(store.path("nights")))
    return {name["run"]: dt.date.fromisoformat(name["date"]) for name in names if name}


def _of_earlier_runs(store: Store, recorded: Container[str]) -> Iterator[NightRecord]:
    """The upgrade for runs of a release that kept no night records."""
    runs = [
        run
        for run in RunRecord.every(store)
        if run.id not in recorded and files.exists(run.path("request.json"))
    ]
    registered = [entry.model for entry in entries.every(store)] if runs else []
    for run in runs:
        request, result = run.request(), run.result()
        offered = request.options.publish and request.options.until in (None, PublishFacts.step)
        model = next((each for each in registered if result and each in (result.model or "")), None)
        yield NightRecord.of(request, result, offered=offered).but(model=model)


def adopt_earlier_runs(store: Store) -> None:
    """Give each such run its record, before gc removes what it is made from."""
    for night in _of_earlier_runs(store, _recorded(store)):
        files.create(_path(store, night.date, night.run), encode_document(night, indent=None))


def read(spec: Spec, store: Store, last: int | None = None) -> list[NightRecord]:
    """One record for each date, newest first, or for the `last` dates alone."""
    recorded = _recorded(store)
    wanted = set(sorted(set(recorded.values()), reverse=True)[:last])
    paths = [_path(store, date, run) for run, date in recorded.items() if date in wanted]
    found = [*filter(None, read_all(NightRecord, paths)), *_of_earlier_runs(store, recorded)]
    return _without_the_dead(spec, store, list(_one_for_each_date(found))[:last])


def _one_for_each_date(records: Iterable[NightRecord]) -> Iterable[NightRecord]:
    """The latest try. A backfill or a partial run does not hide one that went for the gate."""
    ranked = sorted(records, key=lambda e: (e.date, e.offered, e.started), reverse=True)
    return (next(tries) for _, tries in itertools.groupby(ranked, lambda each: each.date))


def _without_the_dead(spec: Spec, store: Store, nights: Sequence[NightRecord]) -> list[NightRecord]:
    """The same nights, but one that seems to be running and is not has the status `killed`."""
    if all(night.status != "running" for night in nights):
        return list(nights)
    now = dt.datetime.now(dt.UTC).timestamp()
    working = leases.runs_at_work(store, now)

    def is_dead(night: NightRecord) -> bool:
        if night.process and leases.has_exited(night.process):
            return True
        # Between two tasks nothing is at work, and the second may wait long for a worker.
        between_tasks = spec.airflow.timeout_hours * 3600
        patience = between_tasks if night.orchestrated else leases.PATIENCE_SECONDS
        written = (each.changed for each in files.walk(RunRecord(store, night.run).path()))
        return night.run not in working and now - max(written, default=0) > patience

    return [
        night.but(status="killed", reason=_KILLED)
        if night.status == "running" and is_dead(night)
        else night
        for night in nights
    ]
