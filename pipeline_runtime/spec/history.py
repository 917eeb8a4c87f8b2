"""`history`: statistics of a key's rows on the days before a row's own."""

import datetime as dt
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.columns import SCALARS
from pipeline_runtime.spec.durations import Duration

Statistic = Literal["count", "sum", "mean", "std", "min", "max", "last", "days_since"]
_NUMBERS = ("int", "float", "bool")
_ORDERED = ("int", "float", "timestamp")


class StatisticTypes(NamedTuple):
    takes: tuple[str, ...]  # the types of `of`
    gives: str | None  # None for the type of `of`
    needs_values: bool = True  # or else rows can be counted, without `of`


STATISTIC_TYPES: dict[Statistic, StatisticTypes] = {
    "count": StatisticTypes(SCALARS, "int", needs_values=False),
    "sum": StatisticTypes(_NUMBERS, "float"),
    "mean": StatisticTypes(_NUMBERS, "float"),
    "std": StatisticTypes(_NUMBERS, "float"),
    "min": StatisticTypes(_ORDERED, None),
    "max": StatisticTypes(_ORDERED, None),
    "last": StatisticTypes(SCALARS, None),
    "days_since": StatisticTypes(SCALARS, "int", needs_values=False),
}
OF_LABEL = "label"
MOST_DAYS = 3660


class History(Frozen):
    by: tuple[str, ...] = ()
    """The key: columns of the source, or joined ones. With `from`, that table's key."""
    of: str | None = None
    """A column, or `label`. Without it, rows are counted."""
    stats: tuple[Statistic, ...] = Field(min_length=1)
    """The statistics to make."""
    over: tuple[Duration, ...] = Field(min_length=1)
    """Spans in whole days. `7d` is the seven days before the row's own."""
    smoothing: float = Field(default=0, ge=0, allow_inf_nan=False)
    """Pulls a mean toward that of all keys, as if the key had this many more rows."""
    table: str | None = Field(default=None, alias="from")
    """Take the rows of this entry of `tables`."""

    @field_validator("by", "stats", "over", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("over")
    @classmethod
    def _whole_days(cls, spans: tuple[dt.timedelta, ...]) -> tuple[dt.timedelta, ...]:
        if any(each.seconds or not 1 <= each.days <= MOST_DAYS for each in spans):
            raise ValueError(
                f"give whole days from 1d to {MOST_DAYS}d, since lookups are made once a night"
            )
        return spans

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        if not (self.by or self.table):
            raise ValueError("give `by`: the columns whose history this is")
        needy = [name for name in self.stats if STATISTIC_TYPES[name].needs_values]
        if self.of is None and needy:
            raise ValueError(f"`{min(needy)}` needs `of`: a column, or `label`")
        if self.smoothing and "mean" not in self.stats:
            raise ValueError("`smoothing` applies to `mean`, which is not in `stats`")
        return self

    @property
    def days(self) -> int:
        return max(self.over).days

    def outputs(self, name: str) -> dict[str, tuple[Statistic, int]]:
        """The columns that it makes, each with its statistic and its number of days."""
        return {f"{name}_{s}_{o.days}d": (s, o.days) for o in self.over for s in self.stats}
