"""`load_dataset`: the trainer's own input pipeline, for people who write their own loop."""

import datetime as dt
import os
import warnings
from dataclasses import dataclass
from typing import Self

import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.errors import SpecError
from pipeline_runtime.input_pipeline.datasets import Feed
from pipeline_runtime.input_pipeline.parsing import Tensors
from pipeline_runtime.input_pipeline.service import require_dispatcher
from pipeline_runtime.input_pipeline.shards import check_shards
from pipeline_runtime.planning.catalog import find_dataset
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.dates import parse_date
from pipeline_runtime.spec.pipeline import LABEL, WEIGHT
from pipeline_runtime.spec.split import SPLITS, SplitName


class _Warnings(Reporter):
    def warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=4)


@dataclass(frozen=True)
class DatasetInfo:
    """What a model must know before it sees a batch."""

    vocabulary_sizes: dict[str, int]  # of each feature of ids, reserved ids included
    classes: tuple[str, ...]  # in the order of the label's numbers; none for a yes or no
    rows: dict[str, int]  # by split

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        schema = dataset.record_schema
        return cls(
            {each.name: each.cardinality for each in schema.features if each.cardinality},
            schema.label.classes,
            {name: sum(shard.rows for shard in dataset.shards.get(name, ())) for name in SPLITS},
        )


def _as_keras_takes(batch: Tensors) -> tuple[Tensors | tf.Tensor, ...]:
    features = {name: values for name, values in batch.items() if name not in (LABEL, WEIGHT)}
    return (features, *(batch[name] for name in (LABEL, WEIGHT) if name in batch))


def load_dataset(
    spec: str | os.PathLike[str],
    date: str | dt.date | None = None,
    split: SplitName = "train",
    batch_size: int = 1024,
    store: str | os.PathLike[str] | None = None,
) -> tf.data.Dataset:
    """One pass over a split, as batches of (features, label), with a known cardinality.

    The records must have been made by `headrace run`; without `date`, the latest are read.
    Training rows come in a new order on each pass, and follow the spec's `training` keys. Other
    splits come in their stored order. With `label.weight`, a batch is (features, label, weight).
    The result's `info` has `vocabulary_sizes`, `classes` and `rows`.
    """
    if split not in SPLITS:
        raise SpecError(f"`split` is one of {', '.join(SPLITS)}, not {split!r}.")
    if batch_size < 1:
        raise SpecError(f"`batch_size` must be 1 or more, not {batch_size}.")
    parsed = load_spec(os.fspath(spec))
    opened, settings = parsed.open_store(store), parsed.training
    day = parse_date(date) if date else None
    dataset = Dataset.open(opened, find_dataset(parsed, opened, day))
    check_shards(opened, dataset, [split], _Warnings())
    feed = Feed(JobContext(parsed, opened, _Warnings()), dataset)
    if split == "train":
        if settings.data_service:
            require_dispatcher(settings.data_service)
        batches = feed.shuffled(batch_size)
    else:
        batches = feed.in_order(split, batch_size)
        batches = batches.cache() if feed.in_memory(split) else batches
    feed.keep_until_exit()
    loaded = batches.map(_as_keras_takes)
    loaded.info = DatasetInfo.of(dataset)
    return loaded
