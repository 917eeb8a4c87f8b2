"""Hides features of training rows at random, so that the model learns to do without them."""

import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.features.transform.graph import Transform
from pipeline_runtime.features.transform.tensors import missing_value, tensor_spec
from pipeline_runtime.input_pipeline.parsing import Tensors
from pipeline_runtime.spec.pipeline import MISSING_SUFFIX
from pipeline_runtime.store.store import Store


def _missing_row(store: Store, dataset: Dataset) -> Tensors:
    """What the transform makes of a row in which everything is missing."""
    schema, raw = dataset.record_schema, {}
    for each in schema.inputs:
        shape = [size or 1 for size in tensor_spec(each).shape]
        raw[each.key] = tf.constant(missing_value(each.dtype), each.dtype, shape)
    with store.get(TRANSFORM, dataset.transform).local("transform") as folder:
        return Transform(folder, schema)(raw)


class Masking:
    """A hidden feature looks exactly as it does at serving when its column is missing."""

    def __init__(self, store: Store, dataset: Dataset, rates: float | dict[str, float]) -> None:
        built_in = [
            feature
            for feature in dataset.record_schema.features
            if feature.kind in ("number", "id") and feature.is_built_in
        ]
        if not isinstance(rates, dict):
            rates = {feature.name: rates for feature in built_in}
        chosen = [feature for feature in built_in if rates.get(feature.name)]
        self._rates = {feature.name: rates[feature.name] for feature in chosen}
        # Loading the transform loads every vocabulary, and ids don't need it.
        numbers = [feature.name for feature in chosen if feature.kind == "number"]
        row = _missing_row(store, dataset) if numbers else {}
        self._missing = {
            name: {key: row[key].numpy() for key in (name, name + MISSING_SUFFIX)}
            if name in numbers
            else {name: 0}
            for name in self._rates
        }

    def __call__(self, batch: Tensors, seed: tf.Tensor) -> Tensors:
        if not self._rates:
            return batch
        rows = tf.shape(batch[next(iter(self._rates))])[0]
        draws = tf.random.stateless_uniform([len(self._rates), rows], seed)
        masked = dict(batch)
        for index, (name, rate) in enumerate(self._rates.items()):
            for key, missing in self._missing[name].items():
                hidden = tf.reshape(draws[index] < rate, [-1] + [1] * (batch[key].shape.rank - 1))
                masked[key] = tf.where(hidden, tf.constant(missing, batch[key].dtype), batch[key])
        return masked
