"""What the checks are given."""

import datetime as dt
from dataclasses import dataclass

from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.summaries.columns import TableSummary


@dataclass(frozen=True)
class Day:
    """`counts` covers every row that was read, and `table` the labelled ones."""

    date: dt.date
    counts: RowCounts
    table: TableSummary
