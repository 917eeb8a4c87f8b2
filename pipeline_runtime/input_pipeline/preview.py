"""`headrace preview --batch`: rows as the model is given them."""

import json
from typing import Any

import numpy as np

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.input_pipeline.datasets import Feed
from pipeline_runtime.input_pipeline.shards import check_shards
from pipeline_runtime.planning.catalog import find_dataset
from pipeline_runtime.runner.processes.commands import ShowBatch
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.pipeline import LABEL, WEIGHT

_BATCH_SIZE = 256


def _shown(values: np.ndarray, is_image: bool) -> Any:
    if is_image:
        low, high = float(values.min()), float(values.max())
        return {"shape": values.shape, "min": round(low, 4), "max": round(high, 4)}
    # Through text, so that a float32 shows its own shortest digits.
    return (values.astype(str).astype(float) if values.dtype == np.float32 else values).tolist()


def show_batch(context: JobContext, job: ShowBatch) -> None:
    """Write rows of a finished training batch as JSON Lines."""
    spec, store = context.spec, context.store
    dataset = Dataset.open(store, find_dataset(spec, store, job.date))
    check_shards(store, dataset, ["train"], context.reporter)
    local = {"cache": "none", "data_service": None, "drop_remainder": False}
    plain = spec.model_copy(update={"training": spec.training.model_copy(update=local)})
    with Feed(JobContext(plain, store, context.reporter), dataset) as feed:
        batches = feed.shuffled(job.limit or spec.training.batch_size or _BATCH_SIZE)
        batch = next(batches.as_numpy_iterator())
    kinds = {feature.name: feature.kind for feature in dataset.record_schema.features}
    names = [name for name in (*kinds, LABEL, WEIGHT) if name in batch]
    for index in range(len(batch[LABEL])):
        row = {name: _shown(batch[name][index], kinds.get(name) == "image") for name in names}
        context.reporter.output(json.dumps(row, ensure_ascii=False) + "\n")
