"""What the checks are given, and what they find."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal

from pipeline_runtime.artifacts.dataset import RowCounts
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.checks import CheckName
from pipeline_runtime.summaries.columns import TableSummary

Level = Literal["warn", "stop"]


@dataclass(frozen=True)
class Day:
    """`counts` covers every row that was read, and `table` the labelled ones."""

    date: dt.date
    counts: RowCounts
    table: TableSummary


class Finding(Frozen):
    check: CheckName
    column: str | None  # None for the day's volume
    level: Level
    message: str

    @property
    def key(self) -> str:
        """The key of the spec that sets this finding's thresholds."""
        return f"checks{f'.columns.{self.column}' if self.column else ''}.{self.check}"
