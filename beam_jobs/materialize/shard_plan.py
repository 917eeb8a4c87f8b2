"""Decides which of a partition's rows go to which shard."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline_runtime.artifacts.row_files import row_files
from pipeline_runtime.artifacts.rows import ROWS, RowsArtifact
from pipeline_runtime.artifacts.summary import SummaryArtifact
from pipeline_runtime.artifacts.tfrecords.block_layout import SIZES, stored_type
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo
from pipeline_runtime.spec.records import Records
from pipeline_runtime.spec.split import SPLITS, SplitName
from pipeline_runtime.store.store import Store

# A file's rows are cut this much finer than a shard, so that shards come out even.
_CHUNKS_PER_SHARD = 4
_TYPICAL_LIST = 16
_CALL_VALUES = 16_000_000  # of features, from one call to the graph
# Rows that would fit one shard are still cut into a few, to be written and read in parallel.
_FEWEST_SHARDS = 4
_SMALLEST_SHARD_ROWS = 40_000


@dataclass(frozen=True)
class Chunk:
    """A stretch of the rows that one file has in one part."""

    paths: tuple[str, ...]
    parts: str
    part: SplitName
    start: int
    stop: int
    is_sampled: bool
    row_bytes: float  # of the partition's typed rows, on average

    @property
    def rows(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class ShardPlan:
    partition: str
    part: SplitName
    number: int
    chunks: Sequence[Chunk]

    @property
    def name(self) -> str:
        return f"{self.part}-{self.number:05}"

    @property
    def key(self) -> str:
        return f"{self.partition}/{self.name}"

    @property
    def rows(self) -> int:
        return sum(chunk.rows for chunk in self.chunks)


def row_values(features: Sequence[FeatureInfo]) -> int:
    """A short row in the source may become thousands of values, as a padded list does."""
    return sum(math.prod(size or _TYPICAL_LIST for size in each.shape) for each in features)


def most_call_rows(features: Sequence[FeatureInfo]) -> int:
    return max(1, _CALL_VALUES // row_values(features))


def _row_bytes(rows: RowsArtifact) -> float:
    return sum(file.size for file in rows.manifest.files) / max(rows.facts.typed, 1)


def _record_bytes(rows: RowsArtifact, features: Sequence[FeatureInfo], layout: str) -> float:
    """About what a row takes before compression."""
    total: float = 32 if layout == "rows" else 1
    for feature in features:
        values = math.prod(size or _TYPICAL_LIST for size in feature.shape)
        if layout == "blocks":
            total += values * SIZES.get(stored_type(feature), 0)
            continue
        width = math.ceil(feature.cardinality.bit_length() / 7) if feature.cardinality else 4
        total += values * width + len(feature.name.encode()) + 10
    if any(feature.kind == "image" for feature in features):
        total += _row_bytes(rows)
    return total


def _deal(
    store: Store,
    summary: SummaryArtifact,
    part: SplitName,
    rows_per_shard: float,
    chunk_rows: int,
    is_sampled: bool,
    row_bytes: float,
) -> list[list[Chunk]]:
    """Training shards each draw on the whole partition; the others keep the source's order."""
    held = [
        each.counts[SPLITS.index(part)]
        + (each.sampled_out if part == "train" and not is_sampled else 0)
        for each in summary.facts.row_files
    ]
    if not (total := sum(held)):
        return []
    fewest = min(_FEWEST_SHARDS, total // _SMALLEST_SHARD_ROWS)
    count = max(1, fewest, round(total / max(rows_per_shard, 1)))
    longest = min(math.ceil(total / count / (_CHUNKS_PER_SHARD if count > 1 else 1)), chunk_rows)
    shards: list[list[Chunk]] = [[] for _ in range(count)]
    loads, placed = [0] * count, 0
    for paths, size in zip(row_files(store, summary), held, strict=True):
        cuts = math.ceil(size / longest)
        for n in range(cuts):
            chunk = Chunk(
                *paths, part, size * n // cuts, size * (n + 1) // cuts, is_sampled, row_bytes
            )
            shard = loads.index(min(loads)) if part == "train" else placed * count // total
            shards[shard].append(chunk)
            loads[shard] += chunk.rows
            placed += chunk.rows
    return [shard for shard in shards if shard]


def plan_shards(
    store: Store,
    summary: SummaryArtifact,
    features: Sequence[FeatureInfo],
    records: Records,
    is_sampled: bool,
) -> list[ShardPlan]:
    rows = store.get(ROWS, summary.recipe.rows)
    size = records.shard_mb * 1e6 / _record_bytes(rows, features, records.layout)
    chunk_rows = most_call_rows(features)
    return [
        ShardPlan(str(rows.manifest.partition), part, number, chunks)
        for part in SPLITS
        for number, chunks in enumerate(
            _deal(store, summary, part, size, chunk_rows, is_sampled, _row_bytes(rows))
        )
    ]
