"""A text's tokens as one vector: their embeddings, weighted as TF-IDF would weight them."""

from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pipeline_runtime.records.schema import FeatureInfo
from training.models.axes import Part, Segment
from training.models.defaults import Sizes


class Text(Part):
    """Embeddings start next to zero, so a token that training never met says nothing."""

    def __init__(self, feature: FeatureInfo, sample: NDArray, sizes: Sizes) -> None:
        super().__init__(f"text_{feature.key}", dtype="float32")
        self._key, count = feature.key, feature.cardinality or 1
        tokens = (Segment(name=feature.name, size=count, feature=feature.name),)
        texts = np.bincount(sample.ravel(), minlength=count)  # a token is in a row once
        rarity = np.log((1 + len(sample)) / (1 + texts)) + 1
        self.rarity = self.weight("rarity", [tokens], rarity, trainable=False)
        first = keras.initializers.RandomNormal(0, 1e-4)
        self.table = self.weight("table", [tokens, sizes.text_size], first)
        self.dropout = keras.layers.Dropout(sizes.token_dropout, dtype="float32")
        self._gain = sizes.text_gain
        self.axis = (Segment(name=feature.name, size=sizes.text_size),)

    def call(self, features: Mapping[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        ids = features[self._key]
        places, count = tf.where(ids > 0), tf.shape(ids)[0]
        rows, tokens = places[:, 0], tf.gather_nd(ids, places)
        weights = tf.gather(self.rarity.value, tokens)[:, None]
        lengths = tf.sqrt(tf.math.unsorted_segment_sum(tf.square(weights), rows, count))
        vectors = tf.gather(self.table.value, tokens) * self.dropout(weights, training=training)
        total = tf.math.unsorted_segment_sum(vectors, rows, count)
        return total / tf.maximum(lengths, 1) * self._gain
