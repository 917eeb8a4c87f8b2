"""The analyze step: the training rows' summaries to a fitted TFT graph."""

from typing import Any

from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import Run, StepResult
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


def analyze(run: Run) -> StepResult:
    ref = run.plan.transform
    yield from run.ensure([ref], lambda _: run.call(Analyze(ref=ref)))
    facts = run.store.get(TRANSFORM, ref.fingerprint).facts
    for note in facts.notes:
        run.reporter.info(note)
    for warning in facts.warnings:
        run.reporter.warn(warning)


def _result_fields(run: Run) -> dict[str, Any]:
    transform = run.store.find(TRANSFORM, run.plan.transform.fingerprint)
    return {"transform": transform.path("transform")} if transform else {}


STEP = Step(
    "analyze",
    "Fits statistics and vocabularies on the training rows, as a TFT graph.",
    analyze,
    Analyze,
    makes=lambda plan: [[plan.transform]],
    preflight=check_user_function,
    result_fields=_result_fields,
)
