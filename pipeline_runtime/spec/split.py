"""`split`: which rows are held out for validation and test."""

import datetime as dt
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.paths import SpecPath

SplitName = Literal["train", "validation", "test"]
# Of a partition. A cut-off is in the gap if its label reaches into the span of a held-out one, so
# that only the final fit learns from it.
Role = Literal[SplitName, "gap"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")


class Holdout(Frozen):
    fraction: float | None = Field(None, ge=0, lt=1)
    """A share of the rows, by a hash of `split.key`. 0 does without the split."""
    days: PositiveInt | None = None
    """The window's last days that have labelled rows."""
    path: SpecPath | None = None
    """Files that are held out, and never trained on."""
    column: str | None = None
    """The timestamp that `from` and `latest` go by."""
    start: dt.datetime | None = Field(None, alias="from")
    """Rows from this time on. A row without the time is rejected."""
    latest: float | None = Field(None, gt=0, lt=1)
    """The latest share of an undated source, or of the cut-offs. Equal times stay together."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        rules = (self.fraction, self.days, self.path, self.start, self.latest)
        is_by_time = bool(self.start or self.latest)
        if sum(rule is not None for rule in rules) != 1 or bool(self.column) != is_by_time:
            raise ValueError(
                "give one of {fraction: F}, {days: N}, {path: GLOB}, {column: NAME, from: DATE} "
                "or {column: NAME, latest: F}"
            )
        return self


class Split(Frozen):
    validation: Holdout = Holdout(fraction=0.1)
    """The rows for early stopping and thresholds."""
    test: Holdout = Holdout(fraction=0.1)
    """The rows for the metrics and the gate."""
    key: tuple[str, ...] | None = Field(None, min_length=1)
    """The columns that fractions hash. By default, all but the label."""

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if sum(part.fraction or part.latest or 0 for part in self.holdouts.values()) >= 1:
            raise ValueError("the fractions leave no training rows; their sum must be under 1")
        return self

    @property
    def holdouts(self) -> dict[SplitName, Holdout]:
        return {"validation": self.validation, "test": self.test}
