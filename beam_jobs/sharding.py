"""Decides which of a partition's rows go to which shard."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline_runtime.core.schema import FeatureInfo
from pipeline_runtime.core.spec.split import SPLITS, SplitName
from pipeline_runtime.core.store import Artifact
from pipeline_runtime.rows.blocks import blocks_of

# A block's rows are cut this much finer than a shard, so that shards come out even.
_CHUNKS_PER_SHARD = 4
_TYPICAL_LIST = 16
# Rows that would fit one shard are still cut into a few, to be written and read in parallel.
_FEWEST_SHARDS, _SMALLEST_SHARD_ROWS = 4, 40_000


@dataclass(frozen=True)
class Chunk:
    """A stretch of the rows that a block has in one part."""

    block: str
    parts: str
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.start


def record_bytes(features: Sequence[FeatureInfo], layout: str) -> int:
    """About what a row takes before compression, images aside."""
    total = 32 if layout == "rows" else 1
    for feature in features:
        values = math.prod(size or _TYPICAL_LIST for size in feature.shape)
        width = math.ceil(feature.cardinality.bit_length() / 7) if feature.cardinality else 4
        total += values * width + (len(feature.name.encode()) + 10 if layout == "rows" else 0)
    return total


def plan_shards(
    rows: Artifact, summary: Artifact, part: SplitName, rows_per_shard: int
) -> list[list[Chunk]]:
    """Training shards each draw on the whole partition; the others keep the source's order."""
    described = summary.facts["blocks"]
    held = [block["counts"][SPLITS.index(part)] for block in described]
    if not sum(held):
        return []
    fewest = min(_FEWEST_SHARDS, sum(held) // _SMALLEST_SHARD_ROWS)
    count = max(1, fewest, round(sum(held) / rows_per_shard))
    longest = math.ceil(sum(held) / count / (_CHUNKS_PER_SHARD if count > 1 else 1))
    shards: list[list[Chunk]] = [[] for _ in range(count)]
    loads, placed = [0] * count, 0
    for block, facts, size in zip(blocks_of(rows), described, held, strict=True):
        cuts = math.ceil(size / longest)
        for n in range(cuts):
            start, stop = size * n // cuts, size * (n + 1) // cuts
            shard = loads.index(min(loads)) if part == "train" else placed * count // sum(held)
            paths = rows.path(block.name), summary.path(facts["parts"])
            shards[shard].append(Chunk(*paths, start, stop))
            loads[shard] += stop - start
            placed += stop - start
    return [shard for shard in shards if shard]
