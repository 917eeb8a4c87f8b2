"""`rows`: a partition's typed rows as Arrow files, and the rows that were rejected."""

import datetime as dt
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.durations import Duration
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.recommend import Recommend
from pipeline_runtime.spec.source import NOT_PARSING
from pipeline_runtime.store.fingerprint import ArtifactRef, Kind, Recipe, settings
from pipeline_runtime.store.store import Artifact

FIRST_REJECTS = 20


class Candidates(Frozen):
    """A row for each candidate of each entity that went on to want an item."""

    rules: Recommend
    label: str
    next: Duration
    most_entities: int  # those with the lowest hashes are taken
    item_states: tuple[str, ...]
    label_states: tuple[str, ...]


class Cutoff(Frozen):
    """Rows that are made from events: one for each key that was active when the day began."""

    day: dt.date
    by: tuple[str, ...]
    active: Duration
    time: str | None
    states: tuple[str, ...] = ()
    candidates: Candidates | None = None

    def made_from(self) -> Iterable[str]:
        own = self.candidates
        return [*self.states, *((*own.item_states, *own.label_states) if own else ())]


class RowsRecipe(Recipe):
    partition: str
    files: dict[str, str] = Field(title="{}")
    images: dict[str, str] = Field(default={}, title="{}")  # that the files' cells name
    source: dict[str, Any] = Field(title="source.{}")
    columns: dict[str, Any] = Field(title="column {}")
    timezone: str
    order: tuple[str, ...] | None = Field(default=None, title="the order of the columns")
    stored: str | None = Field(default=None, title="the rows that stand in for its raw data")
    cutoff: Cutoff | None = Field(default=None, title="the events before it")

    def made_from(self) -> Iterable[str]:
        return self.cutoff.made_from() if self.cutoff else filter(None, [self.stored])


class RowFile(Frozen):
    name: str
    rows: int


class RejectedRow(Frozen):
    file: str
    line: int
    column: str | None
    reason: str


class Guess(Frozen):
    """What a file's own values settled, since the spec does not say."""

    column: str | None = None  # None for what concerns a whole file
    topic: Literal["delimiter", "decimal mark", "date order", "list separator"]
    value: str


class RowsFacts(Frozen):
    row_files: tuple[RowFile, ...] = Field(alias="blocks")  # in the order of the source
    rejected: int
    rejects: tuple[str, ...]  # the JSON Lines files that hold them
    first_rejects: tuple[RejectedRow, ...]
    warnings: tuple[str, ...]
    guesses: tuple[Guess, ...] = ()

    @property
    def typed(self) -> int:
        return sum(file.rows for file in self.row_files)


# Raise the algorithm whenever any file would be read otherwise than in the last release.
ROWS = Kind("rows", RowsRecipe, RowsFacts, algorithm=2)
RowsArtifact = Artifact[RowsRecipe, RowsFacts]


def plan_rows(read_options: ReadOptions, partition: Partition) -> ArtifactRef:
    recipe = RowsRecipe(
        partition=partition.unversioned_key,
        files={f.name: f.digest for f in partition.files if not f.is_referenced_image},
        images={f.name: f.digest for f in partition.files if f.is_referenced_image},
        source=settings(read_options.source, without=NOT_PARSING),
        columns={name: settings(column) for name, column in read_options.columns.items()},
        timezone=read_options.timezone,
        order=None if read_options.source.header else tuple(read_options.columns),
        stored=partition.stored.rows if partition.stored else None,
    )
    return ROWS.ref(recipe, partition.key)
