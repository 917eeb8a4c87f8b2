"""`split`: which rows are held out for validation and test."""

import datetime as dt
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.paths import SpecPath

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")


class Holdout(Frozen):
    fraction: float | None = Field(None, ge=0, lt=1)
    days: PositiveInt | None = None
    path: SpecPath | None = None
    column: str | None = None
    start: dt.datetime | None = Field(None, alias="from")

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        rules = (self.fraction, self.days, self.path, self.column)
        if sum(rule is not None for rule in rules) != 1 or bool(self.column) != bool(self.start):
            raise ValueError(
                "give one of {fraction: F}, {days: N}, {path: GLOB} or {column: NAME, from: DATE}"
            )
        return self


class Split(Frozen):
    validation: Holdout = Holdout(fraction=0.1)
    test: Holdout = Holdout(fraction=0.1)
    key: tuple[str, ...] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if (self.validation.fraction or 0) + (self.test.fraction or 0) >= 1:
            raise ValueError("the fractions leave no training rows; their sum must be under 1")
        return self

    @property
    def holdouts(self) -> dict[SplitName, Holdout]:
        return {"validation": self.validation, "test": self.test}
