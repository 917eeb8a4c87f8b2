"""The train step: the dataset to an exported model."""

import datetime as dt

from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.processes.tf_config import require_chief
from pipeline_runtime.runner.run import Run
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.store.fingerprint import Work


class Train(Job[None]):
    child = "train"
    function = "training.job:train"

    work: Work
    date: dt.date


def train(run: Run) -> None:
    require_chief()
    job = Train(work=run.plan.model, date=run.plan.date)
    run.outcomes += run.ensure([job.work], lambda _: run.call(job))


STEP = Step(
    "train",
    "Trains the model, and exports it with the graph inside.",
    train,
    Train,
    makes=lambda plan: [[plan.model]],
)
