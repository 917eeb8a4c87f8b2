"""The trainer of networks. It sets the process up for one, and puts it back afterwards."""

import contextlib
import dataclasses
import functools
import importlib.util
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.model import NetworkSummary
from pipeline_runtime.input_pipeline.datasets import Feed
from pipeline_runtime.input_pipeline.service import require_dispatcher
from pipeline_runtime.input_pipeline.shards import check_shards
from pipeline_runtime.input_pipeline.tf_internals import disable_op_determinism
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.pipeline import LABEL, MISSING_SUFFIX, WEIGHT
from pipeline_runtime.spec.split import SPLITS
from training.fit.checkpoints import Checkpoints
from training.fit.class_weights import with_weights_undone
from training.fit.cluster import Cluster, gpu_warning, open_cluster
from training.fit.incremental import CannotContinue, continuing
from training.fit.loop import Fitting
from training.fit.steps import Scorer, model_inputs
from training.fit.thresholds import decide_and_measure
from training.models import Fitted, Network, build_network

_HIGH_WAIT = 0.2  # waiting for input is reported above this share of the steps' time
_NOTABLE_SECONDS = 10  # a shorter total wait is not reported
_REFIT_EPOCHS = 0.25  # a final fit's epochs, as a share of the first fit's
_REFIT_RATE = 0.25  # its learning rate, as a share of the first fit's


@dataclass(frozen=True)
class Session:
    """`network` is float32, on the CPU. `trained` is itself, or its twin for the cluster."""

    network: Network
    trained: Network
    fitting: Fitting
    feed: Feed
    cluster: Cluster


@contextlib.contextmanager
def _precision(policy: str) -> Iterator[None]:
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy("float32")


def _used(context: JobContext, dataset: Dataset) -> Dataset:
    """Without the features that would mislead a built-in network. Finding them takes LightGBM."""
    schema = dataset.record_schema
    has_calendar = any(each.op == "calendar" for each in schema.features)
    if context.spec.model.file or not (has_calendar and importlib.util.find_spec("lightgbm")):
        return dataset
    from training.trees.calendars import misleading_features

    names = misleading_features(context, dataset)
    used = tuple(e for e in schema.features if e.name.removesuffix(MISSING_SUFFIX) not in names)
    return dataset.model_copy(
        update={"record_schema": schema.model_copy(update={"features": used})}
    )


@contextlib.contextmanager
def open_session(
    context: JobContext,
    dataset: Dataset,
    warm_start: str | None = None,
    start: Network | None = None,
    whole: Dataset | None = None,
) -> Iterator[Session]:
    """With `start`, a copy of that network is trained further.

    With `whole`, the model `warm_start` is continued, and `dataset` holds the rows to do that on.
    """
    spec, store, settings = context.spec, context.store, context.spec.training
    cluster = open_cluster(settings.device)
    if warning := gpu_warning(settings.device):
        context.reporter.warn(warning)
    check_shards(store, dataset, SPLITS, context.reporter)
    if settings.data_service:
        require_dispatcher(settings.data_service)
        context.reporter.info(f"Reading through the data service at {settings.data_service}.")
    keras.backend.clear_session(free_memory=False)  # so that layers' names start over
    with contextlib.ExitStack() as stack:
        if settings.deterministic:
            tf.config.experimental.enable_op_determinism()
            stack.callback(disable_op_determinism)
        keras.utils.set_random_seed(settings.seed)
        feed = stack.enter_context(Feed(context, dataset, cluster.worker, cluster.workers))
        rows = feed.sample()
        sample = model_inputs(rows, dataset.record_schema) | {LABEL: rows[LABEL]}
        with tf.device("/CPU:0"):
            if start:
                network = trained = dataclasses.replace(start, model=start.build_model())
                network.model.set_weights(start.model.get_weights())
            else:
                network = trained = build_network(spec, _used(context, whole or dataset), sample)
        if warm_start:
            from training.warm_start.transfer import warm_start as carry_over

            is_carried = carry_over(context, network, whole or dataset, warm_start)
            if whole and not is_carried:
                raise CannotContinue
        if whole:
            defaults = continuing(network.defaults, dataset.counts.train / whole.counts.train)
            network = trained = dataclasses.replace(network, defaults=defaults)
        network.cover(sample)
        if cluster.strategy is not tf.distribute.get_strategy() or settings.precision != "float32":
            with cluster.strategy.scope(), _precision(settings.precision):
                trained = dataclasses.replace(network, model=network.build_model())
            trained.model.set_weights(network.model.get_weights())
        mean_weight = float(rows[WEIGHT].mean()) if WEIGHT in rows else 1.0
        fitting = Fitting(context, trained, dataset, feed, cluster, mean_weight or 1.0)
        yield Session(network, trained, fitting, feed, cluster)


def fit(
    context: JobContext,
    dataset: Dataset,
    warm_start: str | None = None,
    checkpoints: Checkpoints | None = None,
    on_epoch: Callable[[dict[str, Any]], None] | None = None,
    whole: Dataset | None = None,
) -> Fitted:
    """Train and test a network in this process."""
    with open_session(context, dataset, warm_start, whole=whole) as session:
        network, fitting, cluster = session.network, session.fitting, session.cluster
        progress = fitting.run(checkpoints, on_epoch)
        network.model.set_weights(session.trained.model.get_weights())
        if fitting.class_weights is not None:
            label = with_weights_undone(network.label, fitting.class_weights)
            network = dataclasses.replace(network, label=label)
        scorer = fitting.scorer
        if session.trained is not network:  # the metrics are those of the model that is exported
            scorer = Scorer(network, dataset.record_schema, cluster.device)
        evaluate = functools.partial(fitting.evaluate, scorer=scorer)
        network, metrics = decide_and_measure(context, network, evaluate)
    wait = progress.waited / progress.seconds
    line = (
        f"Trained {len(progress.history)} epochs and kept epoch {progress.best_epoch}, on "
        f"{cluster.name}; "
        f"{wait:.1%} of step time was spent waiting for input."
    )
    slow = wait > _HIGH_WAIT and progress.waited > _NOTABLE_SECONDS
    context.reporter.info(f"{line} `headrace profile` shows why." if slow else line)
    summary = NetworkSummary(
        epochs=len(progress.history),
        best_epoch=progress.best_epoch,
        steps=progress.steps,
        batch_size=fitting.batching.batch_size,
        devices=cluster.replicas,
        device=cluster.name,
        seconds=round(progress.seconds, 3),
        input_wait=round(wait, 4),
    )
    refit = functools.partial(_refit, context, network, progress.best_epoch)
    return Fitted(network, metrics, progress.history, summary, refit)


def _refit(context: JobContext, first: Network, epochs: int, dataset: Dataset) -> Network:
    """A copy of `first`, trained further on this dataset's training rows."""
    defaults = dataclasses.replace(
        first.defaults,
        epochs=math.ceil(epochs * _REFIT_EPOCHS),
        learning_rate=first.defaults.learning_rate * _REFIT_RATE,
    )
    start = dataclasses.replace(first, defaults=defaults)
    with open_session(context, dataset, start=start) as session:
        session.fitting.run()
        session.network.model.set_weights(session.trained.model.get_weights())
        return session.network
