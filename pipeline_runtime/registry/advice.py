"""What to do about a model that the gate refused. It is the last line of a verdict's reason."""

import shlex

from pipeline_runtime.artifacts.judgement import Judgement
from pipeline_runtime.planning.plan import Plan
from pipeline_runtime.registry.entries import short
from pipeline_runtime.registry.gate import TITLES, figure, misses
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.gate import Gate
from pipeline_runtime.spec.label import Label


def with_advice(objection: str, advice: str) -> str:
    return f"{objection}\n{advice}"


def split_advice(reason: str) -> tuple[str, str | None]:
    """Of the reason for a hold: the objection, and the advice."""
    objection, _, advice = reason.rpartition("\n")
    return (objection, advice) if objection else (reason, None)


def shared_failure(judgement: Judgement, gate: Gate, label: Label) -> str | None:
    """How the live model fails on the same rows, if it does. Then the rows are in doubt."""
    both, loss = judgement.comparison, label.metrics[0]
    if both is None:
        return None
    floors = {loss: judgement.constant.get(loss), **gate.floors}
    for metric, floor in floors.items():
        theirs = both.live.get(metric)
        if floor is not None and all(
            misses(metric, value, floor) for value in (theirs, both.candidate.get(metric))
        ):
            return (
                f"The live model fails on the same rows ({TITLES[metric]} {figure(theirs)}), so "
                "the test data is suspect."
            )
    return None


def promote_command(spec: Spec, model: str) -> str:
    return f"headrace promote {shlex.quote(spec.path)} {short(model)}"


def refusal(spec: Spec, plan: Plan, judgement: Judgement, objection: str) -> str:
    """The reason for a hold. `promote` is offered only for a model that has learned something."""
    if not judgement.is_finite:
        return with_advice(objection, "Lower `training.learning_rate`, or look for extreme inputs.")
    days = [each.ingest.key for each in plan.members if each.role == "test"]
    rows = f"the {judgement.split} rows"
    if days and spec.source.is_dated:
        rows += f" ({' to '.join(dict.fromkeys([days[0], days[-1]]))})"
    if doubt := shared_failure(judgement, spec.gate, spec.label):
        advice = f"Check the labels and the columns of {rows}, then run again."
        return with_advice(f"{objection} {doubt}", advice)
    if judgement.rows and judgement.evidence <= 0:
        advice = f"Check the label and the features, in the training rows and in {rows}."
        return with_advice(objection, advice)
    promote = promote_command(spec, plan.model.fingerprint)
    return with_advice(objection, f"To serve it anyway: {promote}")
