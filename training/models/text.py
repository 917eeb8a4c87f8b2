"""A text's tokens, weighted as TF-IDF would weight them."""

from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo
from training.models.axes import Axis, Part, Segment, length, whole

_WIDEST = 32  # values for each token
_DROPOUT = 0.2
_GAIN = 2.0


class Text(Part):
    """A linear model whose outputs are added to the network's, which is told the text's length.

    Hidden layers would learn each training text by heart. Only where there are too many outputs
    to give each token a weight for each do they get the sum of its embeddings instead.
    """

    def __init__(self, feature: FeatureInfo, sample: NDArray, outputs: Axis) -> None:
        super().__init__(f"text_{feature.key}", dtype="float32")
        self._key, count = feature.key, feature.cardinality or 1
        self.is_linear = length(outputs) <= _WIDEST
        tokens = (Segment(name=feature.name, size=count, feature=feature.name),)
        texts = np.bincount(sample.ravel(), minlength=count)  # a token is in a row once
        rarity = np.log((1 + len(sample)) / (1 + texts)) + 1
        self.rarity = self.weight("rarity", [tokens], rarity, trainable=False)
        # Weights start at zero, so that a token that training never saw has no effect.
        columns = outputs if self.is_linear else whole("embedding", _WIDEST)
        self.table = self.weight("table", [tokens, columns], "zeros")
        self.dropout = keras.layers.Dropout(_DROPOUT, dtype="float32")
        self.axis = whole(feature.name, 1 if self.is_linear else 1 + _WIDEST)

    def _summed(self, features: Mapping[str, tf.Tensor], training: bool) -> tf.Tensor:
        ids = features[self._key]
        places, count = tf.where(ids > 0), tf.shape(ids)[0]
        rows, tokens = places[:, 0], tf.gather_nd(ids, places)
        weights = tf.gather(self.rarity.value, tokens)[:, None]
        norms = tf.sqrt(tf.math.unsorted_segment_sum(tf.square(weights), rows, count))
        vectors = tf.gather(self.table.value, tokens) * self.dropout(weights, training=training)
        return tf.math.unsorted_segment_sum(vectors, rows, count) * _GAIN / tf.maximum(norms, 1)

    def call(
        self, features: Mapping[str, tf.Tensor], training: bool = False, as_outputs: bool = False
    ) -> tf.Tensor:
        """Outputs come through here too, since Keras applies a layer's dtype only in a call."""
        if as_outputs:
            return self._summed(features, training)
        count = tf.math.count_nonzero(features[self._key], 1, keepdims=True, dtype=tf.float32)
        size = tf.math.log1p(count) / 4
        return size if self.is_linear else tf.concat([size, self._summed(features, training)], 1)
