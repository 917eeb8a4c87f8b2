"""Features as the one matrix that trees split, in training and in the export alike."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.errors import SpecError
from pipeline_runtime.spec.pipeline import MISSING_SUFFIX
from training.trees.tables import Tables, mean_keys

_FEW_IDS = 1024  # more are renumbered, unless they are a vocabulary's and so ranked already


def _looked_up(wanted: tf.Tensor, keys: NDArray[np.int64], values: NDArray[Any]) -> tf.Tensor:
    """A line of `values` for each of `wanted`, and zeros for those that are not among `keys`."""
    wanted, known = tf.reshape(wanted, [-1]), tf.constant(np.append(keys, 2**63 - 1))
    at = tf.searchsorted(known, wanted)
    at = tf.where(tf.gather(known, at) == wanted, at, len(keys))
    return tf.gather(np.pad(values, [(0, 1), (0, 0)]).astype(np.float32), at)


class Columns:
    """The features' own columns come first, and then the label's means by id.

    A missing number is NaN again, so that each split learns where to send it.
    """

    def __init__(self, schema: Schema, tables: Tables | None = None) -> None:
        self.tables = tables or {}
        self._features = [each for each in schema.features if each.kind != "flag"]
        self._keys = {each.name: each.key for each in schema.features if each.kind == "flag"}
        self.categories: list[int] = []
        self.numbers: list[int] = []
        self.calendars: list[int] = []
        self.renumbered: list[str] = []  # features
        self.names: list[str] = []  # of the feature of each of their own columns
        for feature in self._features:
            if feature.kind == "image" or feature.is_list or None in feature.shape:
                raise SpecError(
                    f"Trees take single values and vectors, but the feature {feature.name!r} is "
                    "text, a list or an image. Remove it, or use `model: {kind: mlp}`."
                )
            start = len(self.names)
            self.names += [feature.name] * math.prod(size or 1 for size in feature.shape)
            own = range(start, len(self.names))
            if feature.op == "calendar":
                self.calendars += own
            if feature.kind == "number":
                self.numbers += own
            elif feature.id_kind not in ("bucket", "calendar"):  # those are split as numbers are
                self.categories += own
                if feature.id_kind != "token" and (feature.cardinality or 0) > _FEW_IDS:
                    self.renumbered.append(feature.name)

    @property
    def sources(self) -> list[tuple[int, int]]:
        """For each column, the two of the features' own that it is made from."""
        own = [(place, place) for place in range(len(self.names))]
        if "pairs" not in self.tables:
            return own
        pairs = self.tables["pairs"].repeat(self.tables["means"].shape[1], 0)
        return own + [(first, second) for first, second in pairs.tolist()]

    @property
    def count(self) -> int:
        return len(self.sources)

    def __call__(self, features: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """From features by key to float32 [N, count]."""
        parts, tables = [], self.tables
        for feature in self._features:
            values, name = features[feature.key], feature.name
            if f"{name} ids" in tables:
                values = _looked_up(values, tables[f"{name} ids"], tables[f"{name} ranks"])
            width = math.prod(size or 1 for size in feature.shape)
            values = tf.reshape(tf.cast(values, tf.float32), [-1, width])
            if flag := self._keys.get(name + MISSING_SUFFIX):
                values = tf.where(features[flag][:, None] > 0, math.nan, values)
            parts.append(values)
        return self.with_means(tf.concat(parts, 1))

    def with_means(self, own: tf.Tensor) -> tf.Tensor:
        if (pairs := self.tables.get("pairs")) is None:
            return own
        first, second = (tf.cast(tf.gather(own, each, axis=1), tf.int64) for each in pairs.T)
        wanted = mean_keys(first, second, np.arange(len(pairs)))
        means = _looked_up(wanted, self.tables["keys"], self.tables["means"])
        return tf.concat([own, tf.reshape(means, [-1, len(pairs) * means.shape[1]])], 1)

    @property
    def intercept(self) -> float:
        return float(np.sum(self.tables.get("intercept", 0)))

    def start(self, matrix: tf.Tensor) -> tf.Tensor:
        """[N]: what the first output's trees start from."""
        return tf.reduce_sum(self.linear_terms(matrix), 1) + self.intercept

    def linear_terms(self, matrix: tf.Tensor) -> tf.Tensor:
        """[N, numbers]: each one's part of the start."""
        if "linear" not in self.tables:
            return tf.zeros_like(matrix[:, :0], tf.float64)
        low, high, centre, slopes = self.tables["linear"]
        values = tf.cast(tf.gather(matrix, self.tables["numbers"], axis=1), tf.float64)
        terms = (tf.clip_by_value(values, low, high) - centre) * slopes
        return tf.where(tf.math.is_nan(values), tf.zeros_like(terms), terms)
