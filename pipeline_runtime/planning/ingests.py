"""A partition, with the artifacts that are made of it alone."""

import datetime as dt
from dataclasses import dataclass

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.rows import plan_rows
from pipeline_runtime.artifacts.summary import SUMMARY, RowSplit, plan_summary
from pipeline_runtime.planning.point_in_time import last_labelled_day
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store.fingerprint import ArtifactRef


@dataclass(frozen=True)
class PlannedRows:
    """All that is made of a table's partition."""

    partition: Partition
    rows: ArtifactRef

    @property
    def key(self) -> str:
        return self.partition.key

    @property
    def refs(self) -> list[ArtifactRef]:
        return [self.rows]


@dataclass(frozen=True)
class Ingest(PlannedRows):
    """A partition of the source.

    Where the spec makes columns, it is summarised twice: its own columns for the checks, and then
    with `enriched` for training, since history must leave out the days that fail their checks.
    """

    summary: ArtifactRef
    enriched: ArtifactRef | None = None

    @property
    def refs(self) -> list[ArtifactRef]:
        return [self.rows, *filter(None, [self.enriched]), self.summary]


def labelled_until(spec: Spec, partition: Partition, date: dt.date | None) -> dt.date | None:
    """The last day whose labels are known, if an undated source has rows from after it."""
    if spec.entities or not (date and partition.newest_day):
        return None
    last = last_labelled_day(spec.enrichment, date)
    return last if last < partition.newest_day else None


def plan_ingest(spec: Spec, partition: Partition, date: dt.date | None = None) -> Ingest:
    rows = plan_rows(ReadOptions.of(spec), partition)
    summary = plan_summary(spec, partition, rows, None, labelled_until(spec, partition, date))
    return Ingest(partition, rows, _as_stored(summary, partition) if partition.lacking else summary)


def _as_stored(summary: ArtifactRef, partition: Partition) -> ArtifactRef:
    """A column that an expired day lacks was not missing on that day, so no check may see it so."""
    recipe = SUMMARY.recipe_of(summary)
    kept = {
        part: tuple(name for name in getattr(recipe, part) if name not in partition.lacking)
        for part in ("numbers", "categories", "others")
    }
    update = {**kept, "vocabularies": (), "split": RowSplit()}
    return SUMMARY.ref(recipe.model_copy(update=update), partition.key)


def plan_table(spec: Spec, partition: Partition) -> PlannedRows:
    return PlannedRows(
        partition, plan_rows(ReadOptions.of_partition(spec, partition.table), partition)
    )
