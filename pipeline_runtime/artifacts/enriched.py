"""`enriched`: a partition's made columns, in files that match its typed rows row for row."""

import datetime as dt
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import Field

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.store.fingerprint import Kind, Recipe

# For each table, the `rows` artifact of each partition that is read, by its date or as `all`.
TableRows = dict[str, dict[str, str]]


class Joining(Recipe):
    """What the kinds that join tables have in common."""

    rules: Enrichment = Field(title="`{}`")
    day: dt.date | None = Field(title="the date")
    tables: TableRows = Field(title="the table {}")

    def made_from(self) -> Iterable[str]:
        return [rows for table in self.tables.values() for rows in table.values()]


class EnrichedRecipe(Joining):
    rows: str = Field(title="its typed rows")
    states: dict[str, tuple[str, ...]] = Field(title="the history {}")  # by group, oldest first
    is_mature: bool = Field(title="what is known of its labels")

    def made_from(self) -> Iterable[str]:
        states = (each for history in self.states.values() for each in history)
        return [self.rows, *states, *super().made_from()]


class LabelCount(NamedTuple):
    rows: int
    labelled: int


class EnrichedFacts(Frozen):
    row_files: tuple[str, ...]
    rows: int  # that pass `where`
    matched: dict[str, int]  # of those, the rows with a match in each table
    newest: dict[str, dt.date]  # the day of each table's newest match, if it has days
    labels: dict[dt.date, LabelCount] = {}  # noqa: RUF012  # by day, for a history of the label


ENRICHED = Kind("enriched", EnrichedRecipe, EnrichedFacts, algorithm=3)
