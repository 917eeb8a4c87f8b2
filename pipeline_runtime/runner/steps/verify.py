"""The verify step: proof, in a new process, that the export serves what training saw."""

from pipeline_runtime.artifacts.run_record import Outcome
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import Run, StepResult
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.store.fingerprint import ArtifactRef


class Verify(Job[None]):
    child = "verify"
    function = "training.verify.verification:verify"

    ref: ArtifactRef
    enriched: tuple[str, ...] = ()  # where the spec makes columns, rows are drawn from these


class MakeExport(Job[None]):
    """Puts lookups into a model's export, and commits that once it is verified."""

    child = "verify"
    function = "training.verify.export_verification:make_export"

    ref: ArtifactRef
    enriched: tuple[str, ...]


def _drawn(run: Run) -> tuple[str, ...]:
    """The oldest day and the newest."""
    ends = (*run.plan.enriched[:1], *run.plan.enriched[-1:])
    return tuple(dict.fromkeys(each.enriched.fingerprint for each in ends if each.enriched))


def make_export(run: Run, ref: ArtifactRef) -> list[Outcome]:
    return run.ensure([ref], lambda _: run.call(MakeExport(ref=ref, enriched=_drawn(run))))


def verify(run: Run) -> StepResult:
    job = Verify(ref=run.plan.verification, enriched=_drawn(run))
    yield from run.ensure([job.ref], lambda _: run.call(job))
    if run.plan.export:
        yield from make_export(run, run.plan.export)


STEP = Step(
    "verify",
    "Proves, in a new process, that the export serves what training saw.",
    verify,
    Verify,
    makes=lambda plan: [[plan.verification, *filter(None, [plan.export])]],
)
