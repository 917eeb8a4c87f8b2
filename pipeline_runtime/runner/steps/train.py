"""The train step: the dataset to an exported model."""

import datetime as dt

from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.processes.tf_config import require_chief
from pipeline_runtime.runner.run import Run
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.store.fingerprint import ArtifactRef


class Train(Job[None]):
    child = "train"
    function = "training.job:train"

    ref: ArtifactRef
    date: dt.date


def train(run: Run) -> None:
    require_chief()
    job = Train(ref=run.plan.model, date=run.plan.date)
    run.outcomes += run.ensure([job.ref], lambda _: run.call(job))


STEP = Step(
    "train",
    "Trains the model, and exports it with the graph inside.",
    train,
    Train,
    makes=lambda plan: [[plan.model]],
)
