"""`check`: what the data checks found in one day, and its histograms for the report."""

import datetime as dt
from collections.abc import Iterable
from typing import Any, Literal

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.checks import CheckName
from pipeline_runtime.store.fingerprint import Kind, Recipe

Level = Literal["warn", "stop"]


class CheckRecipe(Recipe):
    summary: str | None
    summaries: dict[str, str]  # of the days that it is compared with
    checks: dict[str, Any]
    missing_days: str
    overrides: dict[str, list[str]]  # by day, the keys of the findings that someone accepted
    with_label: bool = True  # False where the labels are not known yet, or are not its own
    with_histograms: bool = True  # for the report, which shows the run's own day alone

    def made_from(self) -> Iterable[str]:
        return filter(None, [self.summary, *self.summaries.values()])


class Finding(Frozen):
    check: CheckName
    column: str | None  # None for the day's volume and repeats; the table, for a table's checks
    level: Level
    message: str
    table: str | None = None  # where it is of a table's own partition

    @property
    def key(self) -> str:
        """The key of the spec that sets this finding's thresholds."""
        if self.table:
            column = f".columns.{self.column}" if self.column else ""
            return f"tables.{self.table}.checks{column}.{self.check}"
        if self.check in ("match", "freshness"):
            return "checks.match"
        return f"checks{f'.columns.{self.column}' if self.column else ''}.{self.check}"


class Exclusion(Frozen):
    """A day that is left out of training, testing and history."""

    date: dt.date
    rows: int
    reason: str


class Histogram(Frozen):
    """`own` and `earlier` are shares of the values, or empty where there are none."""

    column: str
    is_ordered: bool
    labels: tuple[str, ...]
    own: tuple[float, ...]
    earlier: tuple[float, ...]
    missing: float | None
    missing_earlier: float | None


class Inspection(Frozen):
    findings: tuple[Finding, ...] = ()
    histograms: tuple[Histogram, ...] = ()
    volumes: dict[dt.date, int] = {}  # noqa: RUF012
    compared_days: int = 0


CHECK = Kind("check", CheckRecipe, Inspection, algorithm=3)
