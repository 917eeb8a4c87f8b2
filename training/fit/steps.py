"""The graphs that train and score. One call runs many steps, so Python costs next to nothing."""

import time
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.errors import SpecError
from pipeline_runtime.input_pipeline.parsing import Tensors
from pipeline_runtime.input_pipeline.shuffling import FILLER
from pipeline_runtime.objectives.metrics import Metrics
from pipeline_runtime.spec.pipeline import LABEL, WEIGHT
from pipeline_runtime.spec.training import Training
from training.fit.cluster import Cluster
from training.models import Network, Predictor
from training.models.custom import input_spec

_WIDTHS = 2 ** np.arange(6, 31, dtype=np.int32)


def model_inputs(batch: Tensors, schema: Schema) -> Tensors:
    """The declared features, and nothing else that the batch holds."""
    return {feature.key: batch[feature.name] for feature in schema.features}


def with_few_widths(batch: Tensors, schema: Schema) -> Tensors:
    """XLA compiles for each shape, in seconds. So lengths that vary are padded to powers of two."""
    padded = dict(batch)
    for feature in (each for each in schema.features if each.shape[:1] == (None,)):
        values = batch[feature.name]
        width = tf.shape(values)[1]
        more = tf.reduce_min(tf.where(width <= _WIDTHS, _WIDTHS, tf.int32.max)) - width
        padding = tf.constant(feature.padding, values.dtype)
        padded[feature.name] = tf.pad(values, [[0, 0], [0, more]], constant_values=padding)
    return padded


class Stepper:
    """`scale` is the weight that a whole batch is expected to have, over all devices."""

    def __init__(
        self,
        network: Network,
        optimizer: keras.Optimizer,
        cluster: Cluster,
        schema: Schema,
        settings: Training,
        class_weights: np.ndarray | None,
        scale: float,
    ) -> None:
        self._network, self._optimizer, self._cluster = network, optimizer, cluster
        self._schema, self._settings = schema, settings
        self._class_weights, self._scale = class_weights, scale
        self._run = tf.function(self._steps, autograph=network.needs_autograph)

    def __call__(self, batches: Any, count: int) -> np.ndarray:
        """Train on `count` batches. Gives this worker's loss, weight and seconds of waiting."""
        return np.asarray(self._run(batches, tf.constant(count)))

    def _weights(self, batch: Tensors) -> tf.Tensor:
        weights = batch.get(WEIGHT, 1.0) * tf.cast(~batch[FILLER], tf.float32)
        if self._class_weights is None:
            return weights
        # With `refit_every`, a training row may have a class that the transform has not seen.
        return weights * tf.gather(np.append(np.float32(0), self._class_weights), batch[LABEL] + 1)

    def _gradients(self, batch: Tensors) -> tuple[tf.Tensor, list[Any]]:
        model, weights = self._network.model, self._weights(batch)
        with tf.GradientTape() as tape:
            outputs = model(model_inputs(batch, self._schema), training=True)
            losses = self._network.loss(outputs, batch[LABEL])
            if not losses.shape.is_compatible_with(weights.shape):
                raise SpecError(
                    f"The model's loss has shape {losses.shape}, not one value per row."
                )
            total = tf.reduce_sum(tf.cast(losses, tf.float32) * weights)
            penalty = sum(tf.cast(tf.reduce_sum(each), tf.float32) for each in model.losses)
            loss = self._optimizer.scale_loss(
                total / self._scale + penalty / self._cluster.replicas
            )
        sums = tf.cast(tf.stack([total, tf.reduce_sum(weights)]), tf.float64)
        return sums, tape.gradient(loss, model.trainable_variables)

    def _step(self, batch: Tensors) -> tf.Tensor:
        # The optimizer stays outside XLA, which can't hold its exchange among devices.
        compiled = tf.function(self._gradients, jit_compile=True) if self._settings.xla else None
        batch = with_few_widths(batch, self._schema) if compiled else batch
        sums, gradients = (compiled or self._gradients)(batch)
        self._optimizer.apply(gradients, self._network.model.trainable_variables)
        return sums

    def _clock(self) -> tf.Tensor:
        if self._settings.deterministic:  # which forbids TensorFlow's own clock
            return tf.reshape(tf.numpy_function(time.monotonic, [], tf.float64), [])
        return tf.timestamp()

    def _steps(self, batches: Any, count: tf.Tensor) -> tf.Tensor:
        strategy = self._cluster.strategy

        def body(done: tf.Tensor, sums: tf.Tensor, waited: tf.Tensor) -> tuple[tf.Tensor, ...]:
            with tf.control_dependencies([done]):
                asked = self._clock()
            with tf.control_dependencies([asked]):
                batch = next(batches)
            with tf.control_dependencies([each[FILLER] for each in local(batch)]):
                given = self._clock()

            def step(batch: Tensors) -> tf.Tensor:
                # Otherwise the clock may be queued behind the step's own ops, and read late.
                with tf.control_dependencies([given]):
                    return self._step(batch)

            sums += tf.add_n(local(strategy.run(step, (batch,))))
            return done + 1, sums, waited + given - asked

        local = strategy.experimental_local_results
        start = (tf.constant(0), tf.zeros([2], tf.float64), tf.zeros([], tf.float64))
        _, sums, waited = tf.while_loop(
            lambda done, *_: done < count, body, start, parallel_iterations=1
        )
        return tf.concat([sums, [waited]], 0)


class Scorer:
    """Scores batches on one device, with one graph for every batch size."""

    def __init__(self, predictor: Predictor, schema: Schema, device: str) -> None:
        def score(features: Tensors) -> tf.Tensor:
            with tf.device(device):
                return predictor.model(features, training=False)

        signature = [{feature.key: input_spec(feature) for feature in schema.features}]
        self._score = tf.function(score, signature, autograph=predictor.needs_autograph)
        self._schema = schema

    def __call__(self, batches: Iterable[Tensors], metrics: Metrics) -> Metrics:
        # A GPU would multiply in TF32, with 10 bits of precision. The export is served in float32.
        was_allowed = tf.config.experimental.tensor_float_32_execution_enabled()
        tf.config.experimental.enable_tensor_float_32_execution(False)
        try:
            for batch in batches:
                outputs = self._score(model_inputs(batch, self._schema))
                scores = metrics.objective.scores(tf, outputs)
                metrics.add(scores.numpy(), batch[LABEL].numpy(), batch.get(WEIGHT))
        finally:
            tf.config.experimental.enable_tensor_float_32_execution(was_allowed)
        return metrics
