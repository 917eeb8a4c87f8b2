"""`label`: what the model predicts."""

from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from pipeline_runtime.frozen import Frozen

Task = Literal["binary", "multiclass", "regression"]


class TaskRules(NamedTuple):
    """What is known of a task without loading NumPy. Its objective has the rest."""

    types: tuple[str, ...]  # of the label column
    metrics: tuple[str, ...]  # models are compared by the first
    keys: tuple[str, ...] = ()  # those of `label` and `training` that not every task takes
    dtype: str = "int64"  # of the records' label


TASKS: dict[Task, TaskRules] = {
    "binary": TaskRules(
        ("int", "float", "bool", "string"),
        ("log_loss", "auc", "accuracy"),
        ("positive", "negative", "above", "class_weights"),
    ),
    "multiclass": TaskRules(
        ("int", "bool", "string"), ("log_loss", "accuracy"), ("class_weights",)
    ),
    "regression": TaskRules(("int", "float"), ("rmse", "mae"), dtype="float32"),
}


class Label(Frozen):
    column: str
    task: Task
    positive: tuple[str, ...] | None = Field(None, min_length=1)
    negative: tuple[str, ...] | None = Field(None, min_length=1)
    above: float | None = None
    weight: str | None = None  # a column of example weights

    @field_validator("positive", "negative", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        is_given = self.positive or self.negative or self.above is not None
        if is_given and "positive" not in TASKS[self.task].keys:
            raise ValueError("`positive`, `negative` and `above` belong to `task: binary`")
        if self.positive and self.above is not None:
            raise ValueError("give `positive` or `above`, not both")
        if self.negative and not self.positive:
            raise ValueError("`negative` needs `positive`")
        if both := set(self.positive or ()) & set(self.negative or ()):
            raise ValueError(f"{sorted(both)[0]!r} is both positive and negative")
        return self
