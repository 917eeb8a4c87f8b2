"""Fills a store with made-up nights, far more than real runs could make in a test."""

import datetime as dt
import random

from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.monitoring.performance import days
from pipeline_runtime.monitoring.performance.days import (
    ColumnDrift,
    MonitoredDay,
    Performance,
    Scoring,
    SlicePerformance,
)
from pipeline_runtime.monitoring.status import nights
from pipeline_runtime.monitoring.status.nights import NightRecord
from pipeline_runtime.registry import releases
from pipeline_runtime.registry.releases import Release
from pipeline_runtime.store import files
from pipeline_runtime.store.fingerprint import digest

LAST = dt.date(2024, 6, 30)
STEPS = ("ingest", "check", "monitor", "analyze", "materialize", "train", "verify", "publish")


def night(date, status="published", *, hour=2, **fields):
    started = dt.datetime.combine(date + dt.timedelta(days=1), dt.time(hour), dt.UTC)
    usual = {"run": f"{started:%Y%m%dT%H%M%S}-0", "started": started, "actor": "scheduler"}
    usual |= {"offered": True, "backfill": False, "model": digest(str(date))}
    return NightRecord(date=date, status=status, **usual | fields)


def metrics(skill):
    return {"log_loss": 0.6 * (1 - skill), "auc": 0.7 + skill / 2, "accuracy": 0.7 + skill / 3}


def monitored(date, skill, columns=("price", "category"), shift=0.02):
    own = Performance(rows=900, metrics=metrics(skill), skill=skill, error=0.02)
    slices = [SlicePerformance(column=columns[-1], value="<b>x", rows=450, metrics=own.metrics)]
    return MonitoredDay(
        date=date,
        model=digest("live"),
        inputs="",
        label="",
        scoring=Scoring(day=own, held_out=own, score_drift=shift, slices=slices),
        columns=[
            ColumnDrift(
                column=name,
                importance=0.5 / rank,
                distance=shift / rank,
                missing=0.03,
                usual_missing=0.03,
                unseen=None,
                usual_unseen=None,
            )
            for rank, name in enumerate(columns, 1)
        ],
    )


def write_history(spec, count, columns=("price", "category")):
    """Nights up to LAST. Most publish; some are held or fail, and a few are rolled back."""
    store, rng, last = spec.open_store(), random.Random(0), None
    for age in reversed(range(count)):
        date, skill = LAST - dt.timedelta(days=age), rng.gauss(0.4, 0.03)
        status = "failed" if age % 41 == 9 else "held" if age % 17 == 3 else "published"
        record = night(
            date,
            status,
            reason=None if status == "published" else f"Column {columns[0]} is out of line.",
            metrics={} if status == "failed" else metrics(skill + rng.gauss(0, 0.01)),
            read=rng.randrange(800, 1000),
            rejected=rng.choice([0, 0, 0, 1, 4]),
            seconds={step: rng.uniform(1, 4) * (5 if step == "train" else 1) for step in STEPS},
        )
        nights.write(store, record)
        report = RunRecord(store, record.run).path("report.html")
        files.write_bytes(report, b"<h1>A report</h1>", sync=False)
        if last:
            days.write(store, monitored(date, skill, columns, rng.uniform(0, 0.1)))
        if status == "published":
            who = {"actor": "scheduler", "reason": "Passed the gate.", "run": record.run}
            last = releases.following(
                last, "publish", Release(model=record.model, date=date), **who
            )
            releases.append(store, last.model_copy(update={"time": record.started}))
        if age % 150 == 20 and last.earlier:
            last = releases.following(last, "rollback", last.earlier[0], actor="ops", reason="slow")
            releases.append(store, last.model_copy(update={"time": record.started}))
