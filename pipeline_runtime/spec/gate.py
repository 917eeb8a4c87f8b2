"""`gate`: what a model must show to go live."""

from typing import Literal

from pydantic import Field, FiniteFloat, PositiveInt

from pipeline_runtime.spec.checks import Switchable
from pipeline_runtime.spec.durations import Duration


class Gate(Switchable):
    tolerance: float = Field(0.02, ge=0)
    """How much worse than the live model's its loss may be, as a share."""
    confidence: float = Field(0.95, ge=0.5, lt=1)
    """The confidence of the comparisons."""
    floors: dict[str, FiniteFloat] = Field(default_factory=dict)
    """The worst allowed value of each metric."""
    slices: tuple[str, ...] = ()
    """Scalar columns to slice by, features or not."""
    slice_floors: dict[str, FiniteFloat] = Field(default_factory=dict)
    """The floors for every slice."""
    min_slice_rows: PositiveInt = 100
    """Smaller slices are not judged."""
    approval: Literal["never", "new_inputs", "on_change", "always"] = "new_inputs"
    """When a person must promote a model that passed."""
    max_age: Duration | None = None
    """When the live model is stale. By default it follows `schedule`."""
