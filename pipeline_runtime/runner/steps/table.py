"""The steps of a run, in order."""

from pipeline_runtime.errors import SpecError
from pipeline_runtime.runner.steps import (
    analyze,
    check,
    enrich,
    ingest,
    materialize,
    monitor,
    publish,
    score,
    train,
    verify,
)
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.spec import Spec

_STEPS = (
    ingest.STEP,
    check.STEP,
    enrich.STEP,
    monitor.STEP,
    analyze.STEP,
    materialize.STEP,
    train.STEP,
    verify.STEP,
    publish.STEP,
    score.STEP,
)
STEPS = {step.name: step for step in _STEPS}
# Airflow shares this step's partitions among several tasks, and has none for those already done.
FIRST_STEP = _STEPS[0]


def steps_of(spec: Spec, until: str | None = None) -> list[Step]:
    """The steps that this spec needs, up to and including `until`."""
    if until is not None and until not in STEPS:
        raise SpecError(f"{until!r} is not a step. Give --until one of: {', '.join(STEPS)}.")
    end = list(STEPS).index(until) + 1 if until else None
    return [step for step in _STEPS[:end] if step.applies(spec)]
