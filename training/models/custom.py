"""`model: {file: ...}`: a Keras model that the user's function builds."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, LabelInfo, Schema
from pipeline_runtime.errors import SpecError
from pipeline_runtime.spec.model import Model
from pipeline_runtime.spec.user_code import describe_failure, load_function
from training.models import keras_internals
from training.models.axes import Axis, Segment, length, whole


def input_spec(feature: FeatureInfo) -> tf.TensorSpec:
    """A batch of the feature as a model takes it: images come decoded."""
    if feature.image_size:
        return tf.TensorSpec([None, *feature.image_size, 3], tf.float32)
    return tf.TensorSpec([None, *feature.shape], feature.dtype)


def _call_function(settings: Model, *arguments: Any) -> Any:
    assert settings.file
    function = load_function(settings.file, settings.function)
    parameters = inspect.signature(function).parameters.values()
    if not any(each.kind == each.VAR_POSITIONAL for each in parameters):
        arguments = arguments[: sum(each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)]
    return function(*arguments)


def _last_layer(model: keras.Model) -> keras.Layer | None:
    outputs = getattr(model, "outputs", None)
    return keras_internals.maker_of(outputs[0]) if outputs else None


class UserModel(keras.Model):
    """Hands the user's model the features that it declares, and gives [N, 1, outputs]."""

    def __init__(self, settings: Model, schema: Schema, outputs: Axis) -> None:
        super().__init__(name="user_model", autocast=False)
        assert settings.file
        self._where, self._width = f"`{settings.function}` in {settings.file}", length(outputs)
        specs = {f.key: input_spec(f) for f in schema.features}
        inputs = {
            f.name: keras.Input(specs[f.key].shape[1:], dtype=specs[f.key].dtype.name, name=f.key)
            for f in schema.features
        }
        sizes = {f.name: f.cardinality for f in schema.features if f.kind == "id"}
        self._keys = tuple((f.name, f.key) for f in schema.features)
        try:
            made = _call_function(settings, dict(inputs), sizes, self._width)
            if not isinstance(made, keras.Layer | keras.KerasTensor):
                raise SpecError(f"{self._where} must return a keras.Model, not {type(made)}.")
            if isinstance(made, keras.Layer):
                made = made(self._arguments(made, inputs))
            self._check_shape(made, schema.label)
            self.inner = keras.Model(dict(inputs), made)
            self.built = True
            # Traced now, so that a fault that only real tensors show is met before training.
            tf.function(self.call).get_concrete_function(specs)
        except SpecError:
            raise
        except Exception as error:
            # Keras sets parts of its messages in bold.
            message = re.sub(r"\x1b\[\d+m", "", describe_failure(error, settings.file))
            raise SpecError(message) from None
        self._label_weights(schema, outputs)

    def _arguments(self, model: keras.Layer, inputs: Mapping[str, Any]) -> Any:
        """The inputs in the structure that the user's model was built on."""
        declared = keras_internals.declared_inputs(model)
        if declared is None:
            return dict(inputs)
        known = {tensor.name: tensor for tensor in inputs.values()}
        for tensor in keras.tree.flatten(declared):
            if tensor.name not in known:
                raise SpecError(
                    f"{self._where} has the input {tensor.name!r}, which is not a feature. Build "
                    f"on the inputs that it is given: {', '.join(inputs)}."
                )
        return keras.tree.map_structure(lambda tensor: known[tensor.name], declared)

    def _check_shape(self, made: Any, label: LabelInfo) -> None:
        shape = keras.tree.map_structure(lambda tensor: str(tuple(tensor.shape)), made)
        allowed = [str((None, self._width)), *([str((None,))] if self._width == 1 else [])]
        if shape not in allowed:
            raise SpecError(
                f"{self._where} gives outputs of shape {shape}, but this {label.task} label needs "
                f"{allowed[0]}. End the model with keras.layers.Dense({self._width})."
            )

    def _label_weights(self, schema: Schema, outputs: Axis) -> None:
        """Say which weights go by token or by class, and refuse outputs that are not logits."""
        last = _last_layer(self.inner)
        while isinstance(last, keras.Model) and (deeper := _last_layer(last)):
            last = deeper
        activation = getattr(getattr(last, "activation", None), "__name__", type(last).__name__)
        if activation.lower() in ("sigmoid", "softmax"):
            raise SpecError(
                f"{self._where} ends in a {activation.lower()}. Remove it: Headrace takes raw "
                "outputs, and turns them into probabilities or the label's units itself."
            )
        if isinstance(last, keras.layers.Dense):
            last.kernel.axes = (whole("", last.kernel.shape[0]), outputs)
            if last.use_bias:
                last.bias.axes = (outputs,)
        features = {f.key: f for f in schema.features if f.kind == "id"}
        for layer in keras_internals.all_layers(self.inner):
            if isinstance(layer, keras.layers.Embedding):
                self._label_table(layer, features)

    def _label_table(self, layer: keras.Layer, features: Mapping[str, FeatureInfo]) -> None:
        fed = keras_internals.input_names(layer)
        for key in fed & features.keys():
            name, size = features[key].name, features[key].cardinality or 1
            if layer.input_dim < size:
                raise SpecError(
                    f"{self._where} embeds {name!r} in {layer.input_dim} rows, but it has {size} "
                    f"ids. Use vocabulary_sizes[{name!r}]."
                )
            if len(fed) == 1:
                rows = (Segment(name=name, size=layer.input_dim, feature=name),)
                layer.embeddings.axes = (rows, whole("", layer.output_dim))

    def call(self, features: Mapping[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        outputs = self.inner({name: features[key] for name, key in self._keys}, training=training)
        return tf.reshape(tf.cast(outputs, tf.float32), [-1, 1, self._width])
