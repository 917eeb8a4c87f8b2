"""`history`: statistics of a key's rows on the days before a row's own."""

import datetime as dt
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.columns import SCALARS
from pipeline_runtime.spec.durations import Duration
from pipeline_runtime.spec.limits import ListLength

Statistic = Literal[
    "count", "sum", "mean", "std", "min", "max", "last", "days_since", "days_since_first",
    "active_days", "distinct", "decayed_mean", "recent",
]  # fmt: skip
_NUMBERS = ("int", "float", "bool")
_ORDERED = ("int", "float", "timestamp")


class StatisticTypes(NamedTuple):
    takes: tuple[str, ...]  # the types of `of`
    gives: str  # `{}` stands for the type of `of`
    needs_values: bool = True  # or else rows can be counted, without `of`


STATISTIC_TYPES: dict[Statistic, StatisticTypes] = {
    "count": StatisticTypes(SCALARS, "int", needs_values=False),
    "sum": StatisticTypes(_NUMBERS, "float"),
    "mean": StatisticTypes(_NUMBERS, "float"),
    "std": StatisticTypes(_NUMBERS, "float"),
    "min": StatisticTypes(_ORDERED, "{}"),
    "max": StatisticTypes(_ORDERED, "{}"),
    "last": StatisticTypes(SCALARS, "{}"),
    "days_since": StatisticTypes(SCALARS, "int", needs_values=False),
    "days_since_first": StatisticTypes(SCALARS, "int", needs_values=False),
    "active_days": StatisticTypes(SCALARS, "int", needs_values=False),
    "distinct": StatisticTypes(SCALARS, "int"),
    "decayed_mean": StatisticTypes(_NUMBERS, "float"),
    "recent": StatisticTypes(("int", "float", "string"), "list<{}>"),
}
OF_LABEL = "label"
MOST_DAYS = 3660
_MAX_LENGTH = 50


def _whole_days(span: dt.timedelta) -> dt.timedelta:
    if span.seconds or not 1 <= span.days <= MOST_DAYS:
        raise ValueError(
            f"give whole days from 1d to {MOST_DAYS}d, since lookups are made once a night"
        )
    return span


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Days = Annotated[Duration, AfterValidator(_whole_days)]
Names = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]


class History(Frozen):
    by: Names = ()
    """The key. By default the entity or, with `from`, that table's key."""
    of: str | None = None
    """A column, a SQL expression or `label`. Without it, rows are counted."""
    where: str | None = None
    """A SQL condition that rows must meet to count."""
    stats: Annotated[tuple[Statistic, ...], BeforeValidator(_one_or_many)] = Field(min_length=1)
    """The statistics to make."""
    over: Annotated[tuple[Days, ...], BeforeValidator(_one_or_many)] = Field(min_length=1)
    """Spans in whole days. `7d` is the seven days before the row's own."""
    max_length: ListLength = _MAX_LENGTH
    """The most values of `recent`."""
    smoothing: float = Field(default=0, ge=0, allow_inf_nan=False)
    """Pulls a mean toward that of all keys, as if the key had this many more rows."""
    table: str | None = Field(default=None, alias="from")
    """Take the rows of this entry of `tables`."""

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        needy = [name for name in self.stats if STATISTIC_TYPES[name].needs_values]
        if self.of is None and needy:
            raise ValueError(f"`{min(needy)}` needs `of`: a column, an expression or `label`")
        if self.smoothing and "mean" not in self.stats:
            raise ValueError("`smoothing` applies to `mean`, which is not in `stats`")
        if self.max_length != _MAX_LENGTH and "recent" not in self.stats:
            raise ValueError("`max_length` applies to `recent`, which is not in `stats`")
        return self

    @property
    def days(self) -> int:
        return max(self.over).days

    def outputs(self, name: str) -> dict[str, tuple[Statistic, int]]:
        """The columns that it makes, each with its statistic and its number of days."""
        return {f"{name}_{s}_{o.days}d": (s, o.days) for o in self.over for s in self.stats}
