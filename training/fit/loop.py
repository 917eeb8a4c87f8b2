"""The training loop: epochs, early stopping, and checkpoints that resume mid-epoch."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.errors import DataError, HeadraceError
from pipeline_runtime.features.transform.tensors import rows_at_once
from pipeline_runtime.input_pipeline.datasets import Feed
from pipeline_runtime.input_pipeline.parsing import Tensors
from pipeline_runtime.objectives.metrics import Metrics
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.split import SplitName
from training.fit.checkpoints import Checkpoints, Progress, State
from training.fit.class_weights import class_weights
from training.fit.cluster import Cluster
from training.fit.loss_scaling import LossScaling
from training.fit.steps import Scorer, Stepper
from training.models import Network

_SECONDS_PER_CALL = 0.5  # Python checks the loss, progress and checkpoints only between calls
_SCORING_ROWS = 1024


@dataclass(frozen=True)
class Batching:
    per_device: int
    batch_size: int  # over all devices
    steps: int  # per epoch, the same on every worker

    @classmethod
    def choose(cls, rows: int, wanted: int, cluster: Cluster, drop_remainder: bool) -> "Batching":
        if rows < cluster.replicas:
            raise DataError(f"{rows} training rows are too few for {cluster.replicas} devices.")
        per_device = min(-(-wanted // cluster.replicas), rows // cluster.replicas)
        size = per_device * cluster.replicas
        return cls(per_device, size, rows // size if drop_remainder else -(-rows // size))


def diverged(where: str) -> HeadraceError:
    return HeadraceError(
        f"The loss became NaN or infinite {where}, so no model was stored. Lower "
        "`training.learning_rate`, scale `identity` features, or check a custom model's outputs."
    )


class Fitting:
    """One worker's side of training `network`, which was built in the cluster's scope."""

    def __init__(
        self,
        context: JobContext,
        network: Network,
        dataset: Dataset,
        feed: Feed,
        cluster: Cluster,
        mean_weight: float = 1.0,
    ) -> None:
        self._reporter, self._settings = context.reporter, context.spec.training
        self._network, self._dataset, self._feed, self._cluster = network, dataset, feed, cluster
        schema, defaults, settings = dataset.record_schema, network.defaults, self._settings
        self.batching = Batching.choose(
            dataset.counts.train, defaults.batch_size, cluster, settings.drop_remainder
        )
        with cluster.strategy.scope():
            optimizer = network.optimizer(self.batching.steps, defaults.epochs)
            if settings.precision == "mixed_float16":
                optimizer = LossScaling(optimizer)
            optimizer.build(network.model.trainable_variables)
        self._variables = [*network.model.variables, *optimizer.variables]
        self.class_weights = class_weights(settings.class_weights, schema.label, self._reporter)
        scale = self.batching.batch_size * mean_weight
        self.stepper = Stepper(
            network, optimizer, cluster, schema, settings, self.class_weights, scale
        )
        self.scorer = Scorer(network, schema, cluster.device)
        self.progress, self._device_name = Progress(), cluster.name
        self._best: list[np.ndarray] = []
        self._validation: Iterable[Tensors] | None = None

    def batches(self, done: int = 0) -> Any:
        """This worker's training batches, after `done` steps."""
        devices = self._cluster.replicas // self._cluster.workers
        return self._feed.endless(
            self.batching.per_device, self.batching.steps * devices, done * devices
        )

    def run(
        self,
        checkpoints: Checkpoints | None = None,
        on_epoch: Callable[[dict[str, Any]], None] | None = None,
    ) -> Progress:
        """Train to the end, and leave the best epoch's weights in the network."""
        if checkpoints:
            self._resume(checkpoints)
        on_epoch = on_epoch or (lambda entry: None)
        for entry in self.progress.history:
            on_epoch(entry)
        per_epoch, count, saved = self.batching.steps, 0, time.monotonic()
        batches = iter(self._cluster.distribute(self.batches(self.progress.steps)))
        self.stepper(batches, 0)  # builds the graph while the first pool fills
        while not self._finished():
            count = self._train(
                batches, min(max(count, 1), per_epoch - self.progress.steps % per_epoch)
            )
            if self.progress.steps % per_epoch == 0:
                on_epoch(self._end_epoch())
            due = time.monotonic() - saved >= self._settings.checkpoint_seconds
            if checkpoints and due and not self._cluster.worker:
                variables = [variable.numpy() for variable in self._variables]
                checkpoints.save(State(self.progress, variables, self._best), self._setting())
                saved = time.monotonic()
            self._show()
        if self._best:
            self._network.model.set_weights(self._best)
        if not all(np.isfinite(weight).all() for weight in self._network.model.get_weights()):
            raise diverged("in the last step")
        return self.progress

    def evaluate(
        self, split: SplitName, label: LabelInfo | None = None, scorer: Scorer | None = None
    ) -> Metrics:
        """Score every row of a split once. Each worker scores its share."""
        batches = self._validation if split == "validation" else None
        schema = self._dataset.record_schema
        if batches is None:
            most = 1 if schema.has_images else _SCORING_ROWS
            size = max(self.batching.per_device, rows_at_once(schema, most))
            batches = self._feed.in_order(split, size) if self._feed.reader(split).rows else []
            if split == "validation":
                batches = self._validation = (
                    list(batches) if self._feed.in_memory(split) else batches
                )
        metrics = (scorer or self.scorer)(
            batches, Metrics(label or schema.label, self.class_weights)
        )
        if self._cluster.workers > 1:
            metrics.set_totals(self._cluster.total(metrics.totals()))
        return metrics

    def _update(self, **changes: Any) -> None:
        self.progress = self.progress.model_copy(update=changes)

    def _finished(self) -> bool:
        defaults, epochs = self._network.defaults, len(self.progress.history)
        stalled = bool(defaults.patience) and epochs - self.progress.best_epoch >= defaults.patience
        return epochs >= defaults.epochs or stalled

    def _train(self, batches: Any, count: int) -> int:
        """Run `count` steps, and say how many the next call should. All workers agree on that."""
        began = time.monotonic()
        sums = self.stepper(batches, count)
        loss, weight, waited, seconds = self._cluster.total(
            [*sums, time.monotonic() - began]
        ).tolist()
        before, workers = self.progress, self._cluster.workers
        if not math.isfinite(loss):
            raise diverged(f"in epoch {len(before.history) + 1}")
        self._update(
            steps=before.steps + count,
            loss=before.loss + loss,
            weight=before.weight + weight,
            seconds=before.seconds + seconds / workers,
            waited=before.waited + waited / workers,
        )
        # A short checkpoint interval needs short calls.
        aim = min(_SECONDS_PER_CALL, self._settings.checkpoint_seconds)
        return int(count * aim * workers / max(seconds, 1e-6))

    def _end_epoch(self) -> dict[str, Any]:
        before, epoch = self.progress, len(self.progress.history) + 1
        if not before.weight:
            raise DataError("Every training row has weight 0. Check the column in `label.weight`.")
        metrics = self.evaluate("validation")
        loss = metrics.loss
        if loss is not None and not math.isfinite(loss):
            raise diverged(f"on the validation rows after epoch {epoch}")
        entry = {"epoch": epoch, "train_loss": before.loss / before.weight, "validation_loss": loss}
        entry |= {f"validation_{name}": value for name, value in metrics.result().items()}
        self._update(history=(*before.history, entry), loss=0.0, weight=0.0)
        if loss is None or before.best_loss is None or loss < before.best_loss:
            self._update(best_epoch=epoch, best_loss=loss)
            self._best = [] if loss is None else self._network.model.get_weights()
        return entry

    def _show(self) -> None:
        progress, epochs = self.progress, self._network.defaults.epochs
        detail = f"epoch {min(len(progress.history) + 1, epochs)} of at most {epochs}"
        detail += f" on {self._device_name}"
        if progress.best_loss is not None:
            detail += f", best validation loss {progress.best_loss:.4f}"
        self._reporter.progress(progress.steps, epochs * self.batching.steps, detail)

    def _setting(self) -> list[Any]:
        shapes = [list(variable.shape) for variable in self._variables]
        return [self.batching.batch_size, self.batching.steps, self._cluster.workers, shapes]

    def _resume(self, checkpoints: Checkpoints) -> None:
        state = checkpoints.load(self._setting(), self._reporter)
        steps = state.progress.steps if state else 0
        # Another run may have replaced the file between two workers' reads.
        disagreeing = self._cluster.total([self._cluster.from_chief(steps) != steps])[0]
        if state is None or disagreeing:
            return
        for variable, value in zip(self._variables, state.variables, strict=True):
            variable.assign(value)
        self.progress, self._best = state.progress, state.best
        epoch, step = divmod(steps, self.batching.steps)
        self._reporter.info(f"Resuming from a checkpoint: epoch {epoch + 1}, after step {step}.")
