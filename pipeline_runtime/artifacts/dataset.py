"""A dataset: the shards of each split for one run, and where they came from."""

import datetime as dt
from collections.abc import Iterable
from typing import Literal

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.records.schema import Schema
from pipeline_runtime.spec.split import SplitName
from pipeline_runtime.store.store import Store


class RowCounts(Frozen):
    """read = rejected + unlabelled + train + validation + test."""

    read: int = 0
    rejected: int = 0
    unlabelled: int = 0
    train: int = 0
    validation: int = 0
    test: int = 0

    def under(self, role: SplitName) -> "RowCounts":
        """The counts of a partition that has this role. A held-out one is held out whole."""
        if role == "train":
            return self
        labelled = self.train + self.validation + self.test
        return self.model_copy(update={"train": 0, "validation": 0, "test": 0, role: labelled})

    @classmethod
    def total(cls, counts: Iterable["RowCounts"]) -> "RowCounts":
        each = list(counts)
        return cls(**{name: sum(getattr(c, name) for c in each) for name in cls.model_fields})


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
    role: SplitName
    rows: str
    summary: str
    records: str
    counts: RowCounts  # with the role applied


class Dataset(Frozen):
    """The facts of a `dataset` artifact."""

    transform: str
    layout: Literal["rows", "blocks"]
    compression: Literal["none", "gzip", "zlib"]
    record_schema: Schema
    shards: dict[SplitName, tuple[Shard, ...]]
    partitions: tuple[DatasetPartition, ...]
    counts: RowCounts

    @classmethod
    def open(cls, store: Store, fingerprint: str) -> "Dataset":
        return cls.model_validate(store.get("dataset", fingerprint).facts)
