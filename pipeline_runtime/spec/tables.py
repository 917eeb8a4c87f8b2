"""`tables`: other sources, whose columns are joined to each row as they were known at its time."""

import datetime as dt
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.checks import Checks
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.durations import Duration
from pipeline_runtime.spec.source import Source


class _Matching(Frozen):
    columns: dict[str, Column] = Field(min_length=1)
    """The table's columns. It holds no images."""
    key: dict[str, str] = Field(min_length=1)
    """The columns to match, or `{its: ours}`. They have one type, which is not `float`."""
    time: str | None = None
    """Its timestamp column. The newest row that was known is taken."""
    delay: Duration = dt.timedelta()
    """How long after its `time` a row is known."""
    max_age: Duration | None = None
    """An older row is no match. It counts from the table's `time` to ours."""
    serve: Literal["lookup", "request"] = "lookup"
    """Whether the export holds the table, or callers send its columns."""
    dates_known: Literal["end", "start"] = "end"
    """When in its day a `time` that is only a date is known."""


class Join(_Matching):
    """A table without its source, which may hold a password."""

    is_dated: bool
    label_delay: int = 0  # days that a history from it waits, if it holds labels that come late
    has_own_rows: bool = False  # it is the label's table, and the spec's own source as well

    @property
    def is_snapshots(self) -> bool:
        return self.is_dated and not self.time

    @property
    def values(self) -> list[str]:
        """The columns that it adds to a row."""
        return [name for name in self.columns if name not in self.key]


class Table(_Matching):
    source: Source
    """Where the table's rows are."""
    changes: Literal["news", "corrections"] = "news"
    """Whether old rows see a change to an undated table. They see only `corrections`."""
    checks: Checks | None = None
    """Its own checks, in place of the spec's."""

    @field_validator("key", mode="before")
    @classmethod
    def _same_names(cls, value: Any) -> Any:
        names = [value] if isinstance(value, str) else value
        return {str(name): name for name in names} if isinstance(names, list) else names

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        for name in filter(None, (*self.key, self.time)):
            if name not in self.columns:
                raise ValueError(f"{name!r} is not in this table's `columns`. Declare it there")
        if self.time and self.columns[self.time].type != "timestamp":
            raise ValueError(f"`time` names {self.time!r}, which must be a timestamp")
        if self.time in self.key:
            raise ValueError("`time` is matched by itself. Take it out of `key`")
        if self.delay and not self.time:
            raise ValueError("`delay` needs `time`")
        if self.dates_known == "start" and not self.time:
            raise ValueError("`dates_known` needs `time`")
        if self.changes == "corrections" and self.source.is_dated:
            raise ValueError("`changes` is for an undated table. Remove it")
        if self.max_age is not None and not (self.time or self.source.is_dated):
            raise ValueError("`max_age` needs `time`, or a dated source")
        if self.max_age is not None and self.max_age < self.delay:
            raise ValueError("no row could match, since `max_age` is less than `delay`")
        if any(column.type == "image" for column in self.columns.values()):
            raise ValueError("a table can't hold images. Put them in `source`")
        return self

    @property
    def join(self) -> Join:
        return Join(
            columns={name: Column(type=each.type) for name, each in self.columns.items()},
            key=self.key,
            time=self.time,
            delay=self.delay,
            max_age=self.max_age,
            serve=self.serve,
            dates_known=self.dates_known,
            is_dated=self.source.is_dated,
        )
