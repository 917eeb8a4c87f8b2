"""`dataset`: the shards of each split for one run, and where they came from."""

import datetime as dt
from collections.abc import Iterable
from typing import Literal

from pipeline_runtime.artifacts.records import RECORDS
from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.split import Role, SplitName
from pipeline_runtime.store.fingerprint import ArtifactRef, Kind, Recipe
from pipeline_runtime.store.store import Store


class DatasetRecipe(Recipe):
    partitions: dict[str, tuple[str, Role]]  # each one's records and role

    def made_from(self) -> Iterable[str]:
        return (records for records, _ in self.partitions.values())


class Shard(Frozen):
    """A TFRecord file, and a sample of the raw rows behind it.

    `probe` is an Arrow IPC file of typed raw rows (the transform's input columns), with the
    column `__position__`: each row's place among the shard's rows as they are stored.
    """

    path: str  # below the store's root
    rows: int
    size: int
    crc32: int
    probe: str


class DatasetPartition(Frozen):
    """A partition's artifacts, by fingerprint."""

    key: str
    date: dt.date | None
    role: Role
    rows: str
    summary: str
    records: str
    counts: RowCounts  # with the role applied

    def holds(self, shard: Shard) -> bool:
        return shard.path.startswith(f"{RECORDS.name}/{self.records}/")


class Dataset(Frozen):
    transform: str
    layout: Literal["rows", "blocks"]
    compression: Literal["none", "gzip", "zlib"]
    record_schema: Schema
    shards: dict[SplitName, tuple[Shard, ...]]
    gap: tuple[Shard, ...] = ()  # for the final fit alone
    partitions: tuple[DatasetPartition, ...]
    counts: RowCounts

    def partition_of(self, shard: Shard) -> DatasetPartition:
        return next(each for each in self.partitions if each.holds(shard))

    @staticmethod
    def open(store: Store, fingerprint: str) -> "Dataset":
        return store.get(DATASET, fingerprint).facts


DATASET = Kind("dataset", DatasetRecipe, Dataset, algorithm=1)


def plan_dataset(members: Iterable[tuple[ArtifactRef, Role]]) -> ArtifactRef:
    partitions = {str(each.partition): (each.fingerprint, role) for each, role in members}
    return DATASET.ref(DatasetRecipe(partitions=partitions))
