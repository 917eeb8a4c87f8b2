"""`kind: cnn`: a small convolutional tower for each image, trained from nothing."""

from collections.abc import Mapping

import keras
import tensorflow as tf

from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo
from training.models.axes import Part, whole

_FIRST_WIDTH = 16  # channels, which double with each block
_MOST_WIDTH = 128
_LAST_SIDE = 6  # blocks halve the image until its side is no longer


class ImageTower(Part):
    """Halves the image until it is about 6 pixels a side, then averages over them."""

    def __init__(self, feature: FeatureInfo) -> None:
        super().__init__(f"image_{feature.key}")
        assert feature.image_size
        self._key = feature.key
        side, width, blocks = max(feature.image_size), _FIRST_WIDTH, []
        while side > _LAST_SIDE:
            blocks.append((width, 2))
            side, width = (side + 1) // 2, min(2 * width, _MOST_WIDTH)
        layers = [keras.Input((*feature.image_size, 3))]
        for filters, stride in (*blocks, (width, 1)):
            layers += [
                keras.layers.Conv2D(filters, 3, stride, "same", use_bias=False),
                # A small data set has too few steps for the usual, slower averages to settle.
                keras.layers.BatchNormalization(momentum=0.8),
                keras.layers.ReLU(),
            ]
        self.tower = keras.Sequential([*layers, keras.layers.GlobalAveragePooling2D()])
        self.axis = whole(feature.name, width)

    def call(self, features: Mapping[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        return self.tower(features[self._key] * 2 - 1, training=training)
