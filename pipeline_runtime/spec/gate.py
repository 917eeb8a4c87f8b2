"""`gate`: what a model must show to go live."""

from typing import Literal

from pydantic import Field, FiniteFloat, PositiveInt

from pipeline_runtime.spec.checks import Switchable
from pipeline_runtime.spec.durations import Duration
from pipeline_runtime.spec.label import TASKS

METRICS = {task: rules.metrics for task, rules in TASKS.items()}
HIGHER_IS_BETTER = ("auc", "accuracy", "pr_auc", "precision", "recall", "macro_f1")


class Gate(Switchable):
    tolerance: float = Field(0.02, ge=0)  # how much worse than the live model, as a share
    confidence: float = Field(0.95, ge=0.5, lt=1)
    floors: dict[str, FiniteFloat] = Field(default_factory=dict)  # the worst value of a metric
    slices: tuple[str, ...] = ()
    slice_floors: dict[str, FiniteFloat] = Field(default_factory=dict)
    min_slice_rows: PositiveInt = 100
    # When a person must promote.
    approval: Literal["never", "new_inputs", "on_change", "always"] = "new_inputs"
    max_age: Duration | None = None  # of the live model's date; beyond it, the model is stale
