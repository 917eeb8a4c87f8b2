"""Features as the one matrix that trees split, in training and in the export alike."""

import math
from collections.abc import Mapping

import tensorflow as tf

from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.errors import SpecError
from pipeline_runtime.spec.pipeline import MISSING_SUFFIX


class Columns:
    """A missing number is NaN again, so that each split learns where to send it."""

    def __init__(self, schema: Schema) -> None:
        self._features = [each for each in schema.features if each.kind != "flag"]
        self._keys = {each.name: each.key for each in schema.features if each.kind == "flag"}
        self.categories: list[int] = []
        self.names: list[str] = []  # of each column's feature
        self.count = 0
        for feature in self._features:
            if feature.kind == "image" or feature.is_list or None in feature.shape:
                raise SpecError(
                    f"`model.kind: trees` takes single values and vectors, but the feature "
                    f"{feature.name!r} is text, a list or an image. Remove it, or use mlp."
                )
            start = self.count
            self.count += math.prod(size or 1 for size in feature.shape)
            self.names += [feature.name] * (self.count - start)
            # Ids that are in order are split as numbers are.
            if feature.kind == "id" and feature.id_kind not in ("bucket", "calendar"):
                self.categories += range(start, self.count)

    def __call__(self, features: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """From features by key to float32 [N, count]."""
        parts = []
        for feature in self._features:
            width = math.prod(size or 1 for size in feature.shape)
            values = tf.reshape(tf.cast(features[feature.key], tf.float32), [-1, width])
            if flag := self._keys.get(feature.name + MISSING_SUFFIX):
                values = tf.where(features[flag][:, None] > 0, math.nan, values)
            parts.append(values)
        return tf.concat(parts, 1)
