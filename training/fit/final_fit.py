"""`training.final_fit`: a measured model goes on to train through its held-out rows."""

import dataclasses

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.input_pipeline.datasets import Feed
from pipeline_runtime.objectives.metrics import Metrics
from pipeline_runtime.objectives.quantiles import Quantiles
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.split import SPLITS
from training.export.exported import batch_rows
from training.fit.steps import Scorer
from training.fit.thresholds import HELD_OUT
from training.models import Fitted, Predictor

# Training on the held-out rows should lower their loss. A rise by this factor means it diverged.
_WORSE = 1.25


def _all_for_training(dataset: Dataset) -> Dataset:
    """The files of a split's `path` stay held out: their owner may score the live model on them."""
    paths = [each for each in dataset.partitions if each.key in SPLITS]
    found = (*(shard for split in SPLITS for shard in dataset.shards[split]), *dataset.gap)
    every = tuple(shard for shard in found if not any(each.holds(shard) for each in paths))
    shards, rows = {"train": every}, {"train": sum(shard.rows for shard in every), "gap": 0}
    counts = dataset.counts.model_copy(update=dict.fromkeys(HELD_OUT, 0) | rows)
    return dataset.model_copy(
        update={"shards": {split: shards.get(split, ()) for split in SPLITS}, "counts": counts}
    )


def _held_out(feed: Feed, dataset: Dataset, predictor: Predictor) -> Metrics:
    """With its quantiles as they were before calibration."""
    schema = dataset.record_schema
    metrics = Metrics(predictor.label.model_copy(update={"widening": ()}))
    scorer = Scorer(predictor, schema, "/CPU:0")
    for split in HELD_OUT:
        if feed.reader(split).rows:
            scorer(feed.in_order(split, batch_rows(schema)), metrics)
    return metrics


def final_fit(context: JobContext, dataset: Dataset, first: Fitted) -> Predictor | None:
    """A second model, and the first stays as it is. None if there is no sound one to be had."""
    everything = _all_for_training(dataset)
    if not (added := everything.counts.train - dataset.counts.train):
        return None
    final = first.refit(everything)
    with Feed(context, dataset) as feed:
        unseen, seen = (_held_out(feed, dataset, each) for each in (first.predictor, final))
    before, after = unseen.loss or 0.0, seen.loss or 0.0
    if not after <= before * _WORSE:
        context.reporter.warn(
            f"The final fit raised the loss on the held-out rows from {before:.4g} to {after:.4g}, "
            "so the model from before it is kept. Try a lower `training.learning_rate`."
        )
        return None
    context.reporter.info(f"The final fit went on through the {added:,} held-out rows.")
    if final.label.quantiles:  # by the first model's errors, which now include the newest days'
        final = dataclasses.replace(final, label=Quantiles(final.label).calibrated(unseen.sums))
    return final
