"""`label`: what the model predicts."""

import datetime as dt
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.durations import Duration
from pipeline_runtime.spec.history import STATISTIC_TYPES, Days, Statistic
from pipeline_runtime.spec.tasks import TASKS, Loss, Task, metrics_of


class Target(Frozen):
    """What the threshold must give on the validation rows."""

    precision: float | None = Field(None, gt=0, le=1)
    """Take the most recall at this precision."""
    recall: float | None = Field(None, gt=0, le=1)
    """Take the highest threshold with this recall."""

    @model_validator(mode="after")
    def _one(self) -> Self:
        if (self.precision is None) == (self.recall is None):
            raise ValueError("give `precision` or `recall`")
        return self


class Label(Frozen):
    column: str
    """The label's column. With `from` it is the table's. Not needed with `from` or `next`."""
    task: Task
    """The kind of prediction."""
    positive: tuple[str, ...] | None = Field(None, min_length=1)
    """The values that are 1."""
    negative: tuple[str, ...] | None = Field(None, min_length=1)
    """The values that are 0. A value in neither list rejects its row."""
    above: float | None = None
    """A number above this is 1."""
    weight: str | None = None
    """A column of row weights. A missing or negative one rejects its row."""
    threshold: Annotated[float, Field(gt=0, lt=1)] | Literal["f1"] | Target | None = None
    """Where a probability becomes a 1: a number, `f1` or a target."""
    loss: Loss = "squared"
    """Of a regression. `absolute` predicts the median, and the others the mean."""
    quantiles: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field((), max_length=20)
    """Quantiles to predict beside it. `[0.1, 0.9]` is an 80% prediction interval."""
    group: tuple[str, ...] = ()
    """Columns that name the rows which are ranked together, such as a request's id."""
    delay: Duration = dt.timedelta()
    """From the end of a row's day until its label is known."""
    table: str | None = Field(default=None, alias="from")
    """The entry of `tables` that holds the labels."""
    within: Duration | None = None
    """How long after a row its label's event may come."""
    absent: str | None = None
    """The label of a row that has none in the table."""

    next: Days | None = None
    """With `entities`: the span, from the cut-off on, whose events make the label."""
    of: str | None = None
    """With `next`: a column or a SQL expression, as in `history`."""
    stat: Statistic | None = None
    """With `next`: the statistic of those events. By default their count or, if binary, any."""
    where: str | None = None
    """With `next`: a SQL condition that events must meet to count."""
    k: int = Field(10, ge=1, le=1000)
    """How many items are recommended."""
    repeats: bool = True
    """Whether an entity may be recommended an item that it has had."""

    @property
    def statistic(self) -> Statistic:
        return "distinct" if self.task == "recommend" else self.stat or "count"

    @property
    def is_any_event(self) -> bool:
        """Whether it is 1 for an entity with any event in `next`, and otherwise 0."""
        return self.task == "binary" and self.statistic == "count" and self.above is None

    @property
    def table_column(self) -> str | None:
        """The column of the label's table. None where the label says if there is a row."""
        is_named = self.table and not self.next and self.column != f"in_{self.table}"
        return self.column.removeprefix(f"{self.table}_") if is_named else None

    @property
    def metrics(self) -> tuple[str, ...]:
        grouped = TASKS[self.task].group_metrics if self.group else ()
        return metrics_of(self.task, self.loss, self.quantiles) + grouped

    @field_validator("quantiles")
    @classmethod
    def _rising(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(levels)))

    @field_validator("threshold", mode="wrap")
    @classmethod
    def _one_message(cls, value: Any, parse: Any) -> Any:
        """A union's own errors name each of its branches."""
        try:
            return parse(value)
        except ValueError:
            raise ValueError(
                "give a number between 0 and 1, f1, or one target, as in {precision: 0.9} or "
                "{recall: 0.8}"
            ) from None

    @field_validator("positive", "negative", "group", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        is_given = self.positive or self.negative or self.above is not None
        if is_given and "positive" not in TASKS[self.task].keys:
            raise ValueError("`positive`, `negative` and `above` belong to `task: binary`")
        if not self.table and (self.within is not None or self.absent is not None):
            raise ValueError("`within` and `absent` need `from`: the table that holds the labels")
        self._check_next()
        is_by_row = self.table and not (self.table_column or self.next)
        if is_by_row and (self.absent or self.task != "binary"):
            raise ValueError("give `column`: the table's column that holds the label")
        if self.threshold and "threshold" not in TASKS[self.task].keys:
            tasks = " and ".join(task for task, rules in TASKS.items() if "threshold" in rules.keys)
            raise ValueError(f"`threshold` belongs to the tasks {tasks}")
        if (self.loss != "squared" or self.quantiles) and "loss" not in TASKS[self.task].keys:
            raise ValueError("`loss` and `quantiles` belong to `task: regression`")
        if self.group and not (TASKS[self.task].group_metrics or self.task == "recommend"):
            raise ValueError("`group` needs one score for each row: `task: binary` or `regression`")
        if self.positive and self.above is not None:
            raise ValueError("give `positive` or `above`, not both")
        if self.negative and not self.positive:
            raise ValueError("`negative` needs `positive`")
        if both := set(self.positive or ()) & set(self.negative or ()):
            raise ValueError(f"{sorted(both)[0]!r} is both positive and negative")
        return self

    def _check_next(self) -> None:
        if self.task == "recommend":
            if not (self.next and self.of) or self.stat or self.table:
                raise ValueError("give `next` and `of`, the item's column, and no `stat` or `from`")
            return
        if self.k != type(self).model_fields["k"].default or not self.repeats:
            raise ValueError("`k` and `repeats` belong to `task: recommend`")
        if not self.next:
            if self.of or self.stat or self.where:
                raise ValueError("`of`, `stat` and `where` need `next`, and `entities`")
            return
        if self.within is not None or self.absent is not None:
            raise ValueError("`next` takes the place of `within` and `absent`. Remove them")
        if STATISTIC_TYPES[self.statistic].needs_values and not self.of:
            raise ValueError(f"`stat: {self.stat}` needs `of`: a column or an expression")
        if self.of and not self.stat and self.task != "binary":
            raise ValueError(f"give `stat`: what to take of {self.of}, such as sum or last")
        is_amount = self.statistic not in ("count", "last", "min", "max")
        if self.task == "binary" and is_amount and self.above is None:
            raise ValueError(f"give `above`: the {self.stat} beyond which the label is 1")


class Sample(Frozen):
    """`sample`: the share of negative training rows to keep. Their weight makes up for the rest."""

    negatives: float = Field(default=1, gt=0, le=1)
    """The share of negative training rows to keep."""
