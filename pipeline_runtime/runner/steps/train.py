"""The train step: the dataset to an exported model."""

import datetime as dt
from typing import Any

from pipeline_runtime.artifacts.export import EXPORT
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.processes.tf_config import require_chief
from pipeline_runtime.runner.run import Run, StepResult
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.fingerprint import ArtifactRef


class Train(Job[None]):
    child = "train"
    function = "training.job:train"

    ref: ArtifactRef
    date: dt.date


def train(run: Run) -> StepResult:
    require_chief()
    job = Train(ref=run.plan.model, date=run.plan.date)
    if run.plan.training:
        run.reporter.info(f"Training: {run.plan.training}.")
    yield from run.ensure([job.ref], lambda _: run.call(job))


def _result_fields(run: Run) -> dict[str, Any]:
    store, plan = run.store, run.plan
    if not (model := store.find(MODEL, plan.model.fingerprint)):
        return {}
    export = store.find(EXPORT, plan.export.fingerprint) if plan.export else model
    return {
        "model": export.path("saved_model") if export else None,
        "metrics": model.facts.metrics,
        "device": model.facts.training.device,
    }


def _task_options(spec: Spec) -> dict[str, Any]:
    placement = {"queue": spec.airflow.train_queue, "pool": spec.airflow.train_pool}
    return {key: value for key, value in placement.items() if value}


STEP = Step(
    "train",
    "Trains the model, and exports it with the graph inside.",
    train,
    Train,
    makes=lambda plan: [[plan.model]],
    result_fields=_result_fields,
    task_options=_task_options,
)
