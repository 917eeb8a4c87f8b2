"""What the checks are given."""

import datetime as dt
from dataclasses import dataclass

from pipeline_runtime.artifacts.column_summaries import TableSummary, read_summary
from pipeline_runtime.artifacts.summary import RowCounts, SummaryArtifact
from pipeline_runtime.features.summaries.row_sample import RowSample, read_sample
from pipeline_runtime.spec.split import SPLITS


@dataclass(frozen=True)
class Day:
    """`counts` covers every row that was read, and `table` the labelled ones."""

    date: dt.date
    counts: RowCounts
    table: TableSummary
    sample: RowSample | None = None

    @classmethod
    def read(cls, date: dt.date, summary: SummaryArtifact) -> "Day":
        table = read_summary(summary, (*SPLITS, "unlabelled"))
        return cls(date, summary.facts.counts, table, read_sample(summary))
