"""What a continued network trains on, and how: its new rows, with a replay of older ones."""

import dataclasses
import math

import numpy as np

from pipeline_runtime.artifacts.dataset import Dataset, Shard
from pipeline_runtime.artifacts.model import Increment
from pipeline_runtime.input_pipeline.shards import Slice
from training.models.defaults import Defaults

# These are first choices. `benchmarks/incremental.py` measures what they cost in loss.
_REPLAY = 2  # older rows for each new one
_LEAST_REPLAY = 20_000  # rows, so that a small day does not pull the model towards itself
_EPOCHS = 0.25  # as a share of those of a training from scratch
_RATE = 0.25  # the learning rate, likewise
_REPLAYED_SHARDS = 32  # at most, since each is copied whole from an object store


class CannotContinue(Exception):
    """Too few of the earlier model's weights fit this one."""


def rows_to_learn(dataset: Dataset, increment: Increment) -> Dataset:
    """The same held-out rows, with fewer training rows. Each night replays others."""
    days = [each for each in dataset.partitions if each.key in increment.new]
    new: list[Shard] = []
    old: list[Shard] = []
    for shard in dataset.shards["train"]:
        (new if any(day.holds(shard) for day in days) else old).append(shard)
    random = np.random.default_rng([*"".join(increment.new).encode()])
    chosen = [old[n] for n in random.permutation(len(old))[:_REPLAYED_SHARDS]]
    rows = sum(shard.rows for shard in new)
    wanted = max(_REPLAY * rows, _LEAST_REPLAY)
    share = min(wanted / max(sum(shard.rows for shard in chosen), 1), 1)
    shards: list[Shard] = [*new]
    for shard in chosen:  # its rows were shuffled when they were written
        count = math.ceil(share * shard.rows)
        start = int(random.integers(shard.rows - count + 1))
        shards.append(Slice(**dict(shard), start=start, stop=start + count))
        rows += count
    counts = dataset.counts.model_copy(update={"train": rows})
    return dataset.model_copy(
        update={"shards": dataset.shards | {"train": tuple(shards)}, "counts": counts}
    )


def continuing(defaults: Defaults, share: float) -> Defaults:
    """`share` is the part of the window's training rows that the night reads."""
    return dataclasses.replace(
        defaults,
        epochs=math.ceil(defaults.epochs * _EPOCHS),
        learning_rate=defaults.learning_rate * _RATE,
        share=share,
    )
