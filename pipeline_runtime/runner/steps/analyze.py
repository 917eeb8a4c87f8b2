"""The analyze step: the training rows' summaries to a fitted TFT graph."""

from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import Run
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.store.fingerprint import ArtifactRef


class Analyze(Job[None]):
    child = "beam"
    function = "beam_jobs.analyze.job:analyze"

    ref: ArtifactRef


class CheckUserFunction(Job[None]):
    child = "beam"
    function = "beam_jobs.analyze.job:check_user_function"


def check_user_function(run: Run) -> None:
    """Refuse a user's function that can't be run or exported, before any data is read."""
    if run.spec.preprocessing and not run.store.has(run.plan.transform):
        run.call(CheckUserFunction())


def analyze(run: Run) -> None:
    ref = run.plan.transform
    run.outcomes += run.ensure([ref], lambda _: run.call(Analyze(ref=ref)))
    facts = run.store.get(TRANSFORM, ref.fingerprint).facts
    for note in facts.notes:
        run.reporter.info(note)
    for warning in facts.warnings:
        run.reporter.warn(warning)


STEP = Step(
    "analyze",
    "Fits statistics and vocabularies on the training rows, as a TFT graph.",
    analyze,
    Analyze,
    makes=lambda plan: [[plan.transform]],
)
