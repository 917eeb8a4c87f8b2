"""The verify step: proof, in a new process, that the export serves what training saw."""

from pipeline_runtime.jobs.job import Job
from pipeline_runtime.runs.run import Run
from pipeline_runtime.steps.step import Step
from pipeline_runtime.store.fingerprint import Work


class Verify(Job[None]):
    child = "verify"
    function = "training.serving.verification:verify"

    work: Work


def verify(run: Run) -> None:
    job = Verify(work=run.plan.verification)
    run.outcomes += run.ensure([job.work], lambda _: run.call(job))


STEP = Step(
    "verify",
    "Proves, in a new process, that the export serves what training saw.",
    verify,
    Verify,
    makes=lambda plan: [[plan.verification]],
)
