"""A neural network, with what the training loop needs to fit it."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo, Schema
from pipeline_runtime.errors import SpecError
from pipeline_runtime.objectives import objective_of
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.model import MODELS
from training.models.axes import CLASSES, Axis, Segment, whole
from training.models.custom import UserModel
from training.models.defaults import Defaults, Sizes, choose_defaults, choose_sizes
from training.models.encoder import Encoder, Ids, Sample
from training.models.keras_internals import all_layers
from training.models.memory import require_room
from training.models.optimizer import SparseAdamW
from training.models.predictor import Predictor
from training.models.text import Text

_WARM_UP = 0.05  # the share of all steps during which the learning rate rises


def _outputs(label: LabelInfo) -> Axis:
    if units := objective_of(label).units():
        return tuple(Segment(name=each.name, size=1) for each in units)
    return whole(CLASSES, len(label.classes)) if label.classes else whole(label.task, 1)


class BuiltIn(keras.Model):
    def __init__(self, kind: str, schema: Schema, sample: Sample, sizes: Sizes) -> None:
        super().__init__(name=kind, autocast=False)
        self.encoder = Encoder(schema, sample, sizes, _outputs(schema.label))
        body = pkgutil.resolve_name(str(MODELS[kind].body))
        self.body = body(self.encoder.axis, _outputs(schema.label), sizes)
        self.built = True
        # Starting from each class's share saves the first steps, most when clicks are rare.
        prior, bias = objective_of(schema.label).prior(), self.body.heads.bias
        bias.assign(np.broadcast_to(prior.astype(np.float32), bias.shape))

    def call(self, features: Mapping[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        outputs = self.body(self.encoder(features, training=training), training=training)
        for part in self.encoder.parts:
            if isinstance(part, Text) and part.is_linear:
                outputs += part(features, training=training, as_outputs=True)[:, None]
        return outputs


@dataclass(frozen=True)
class Network(Predictor):
    """The members of an ensemble are trained each on its own loss."""

    defaults: Defaults  # with the spec's own values in place
    sizes: Sizes
    build_model: Callable[[], keras.Model]  # a twin of `model`, in the current scope and policy

    def cover(self, sample: Sample) -> None:
        """After its weights came from an earlier model: let numbers range as these rows do."""
        if isinstance(self.model, BuiltIn):
            self.model.encoder.cover(sample)

    def optimizer(self, steps_per_epoch: int, epochs: int) -> keras.Optimizer:
        steps = max(steps_per_epoch * epochs, 2)
        rising, peak = max(1, round(steps * _WARM_UP)), self.defaults.learning_rate
        schedule = keras.optimizers.schedules.CosineDecay(
            peak / 10, steps - rising, alpha=0.01, warmup_target=peak, warmup_steps=rising
        )
        layers = all_layers(self.model)
        tables = [e.table for e in layers if isinstance(e, Ids) and e.table is not None]
        tables += [each.embeddings for each in layers if isinstance(each, keras.layers.Embedding)]
        # A token's absence is measured in hundredths of an epoch, so batch size does not affect it.
        hundredth = max(steps_per_epoch / self.defaults.share / 100, 1)
        return SparseAdamW(
            schedule,
            decay=self.sizes.weight_decay,
            tables=tables,
            word_tables=[each.table for each in layers if isinstance(each, Text)],
            absence_decay=self.sizes.absence_decay / hundredth,
            usual_gap=hundredth,
        )

    def loss(self, raw_outputs: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """[N]: each row's training loss."""
        losses = self.objective.losses(tf, raw_outputs, labels, self.sizes.label_smoothing)
        return tf.reduce_mean(tf.reduce_sum(losses, 2), 1)


def build_network(spec: Spec, dataset: Dataset, sample: Sample) -> Network:
    """`sample` holds some training rows' features, by key, for the numbers' ranges."""
    schema, rows = dataset.record_schema, dataset.counts.train
    usual = "cnn" if schema.has_images else "mlp"
    kind = "custom" if spec.model.file else spec.model.kind or usual
    if not (spec.model.file or MODELS[kind].body):
        raise SpecError(
            f"This is for neural networks, but `model.kind` is {kind}. Try `kind: mlp`."
        )
    if kind == "cnn" and not schema.has_images:
        raise SpecError("`model.kind: cnn` needs a feature with `op: image`. Add one, or use mlp.")
    sizes = choose_sizes(spec, kind, rows, schema)

    def build_model() -> keras.Model:
        if spec.model.file:
            return UserModel(spec.model, schema, _outputs(schema.label))
        return BuiltIn(kind, schema, sample, sizes)

    defaults = choose_defaults(spec, rows, schema)
    if not spec.model.file:
        # On a GPU, batches take no host memory, and TensorFlow reports when the GPU's runs out.
        on_host = 0 if tf.config.get_visible_devices("GPU") else min(defaults.batch_size, rows)
        require_room(schema, sizes, on_host)
    return Network(build_model(), kind, schema.label, defaults, sizes, build_model)
