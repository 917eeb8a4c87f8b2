"""Turns every kind of feature into one flat vector per row, for the built-in models.

Features of a kind are stacked and handled together, so the graph hardly grows with their number.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, LabelInfo, Schema
from pipeline_runtime.spec.pipeline import MISSING_SUFFIX
from training.models.attention import FIRST_SPREAD, Attention
from training.models.axes import Axis, Part, Segment
from training.models.cnn import ImageTower
from training.models.defaults import Sizes
from training.models.numbers import NumberEmbedding, centre_and_scale, standardized
from training.models.text import Text

Sample = Mapping[str, NDArray]
Tensors = Mapping[str, tf.Tensor]

_FEW_IDS = 64
_RARE = 40  # an id is rare if fewer rows of the sample hold it


def _is_pooled(feature: FeatureInfo) -> bool:
    return feature.is_list or None in feature.shape


def _width(feature: FeatureInfo) -> int:
    return math.prod(size or 1 for size in feature.shape)


def _rows(values: tf.Tensor) -> tf.Tensor:
    """[N, ...] as [N, values in a row], also where there are none."""
    if values.shape.rank == 2:
        return values
    return tf.reshape(values, [tf.shape(values)[0], tf.reduce_prod(tf.shape(values)[1:])])


def _pool(values: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """The mean of [N, L, D] over the entries that are present, and the log of their number."""
    count = tf.reduce_sum(present, 1, keepdims=True)
    total = tf.reduce_sum(values * present[:, :, None], 1)
    return tf.concat([total / tf.maximum(count, 1), tf.math.log1p(count) / 2], 1)


def _first_spread(feature: FeatureInfo, is_attended: bool) -> NDArray[np.float32]:
    """How far from zero each id's embedding starts.

    A few common ids start well apart, so that their interactions are found early. Many ids, and
    the missing and unseen ones, start near zero, so that an untrained id has no effect.
    """
    count = feature.cardinality or 1
    least = FIRST_SPREAD if is_attended else 0.005
    spread = np.full(count, 0.3 if count <= _FEW_IDS else least, np.float32)
    spread[: 1 + feature.oov_buckets] = 0.005
    return spread


def _is_dropped(feature: FeatureInfo, sample: Sample, label: LabelInfo) -> NDArray[np.bool_]:
    """Which ids are sometimes hidden in training: those that rest on little evidence.

    A weekday has many rows but few distinct days, so it would overfit them. A regression never
    hides its calendar, because the noise from hiding it costs more than the overfitting.
    """
    count = feature.cardinality or 1
    if feature.id_kind == "calendar" and label.task != "regression":
        return np.ones(count, bool)
    return np.bincount(sample[feature.key].clip(0, count - 1).ravel(), minlength=count) < _RARE


class Ids(Part):
    """One table for all ids: one lookup and one sparse update, whatever the features."""

    def __init__(
        self, features: Sequence[FeatureInfo], sample: Sample, sizes: Sizes, label: LabelInfo
    ) -> None:
        super().__init__("ids", dtype="float32")
        size = sizes.embedding_size
        embedded = [f for f in features if not (f.one_hot or f.like)]
        self._single = tuple(f for f in features if not (f.one_hot or f.shape))
        self._others = tuple(f for f in features if f.one_hot or f.shape)
        self._starts, start = {}, 0
        for feature in embedded:
            self._starts[feature.key], start = start, start + (feature.cardinality or 1)
        by_name = {f.name: f for f in features}
        likes = [(f, by_name[f.like]) for f in features if f.like]
        self._starts |= {f.key: self._starts[other.key] for f, other in likes}
        self._attended = tuple((f, other) for f, other in likes if f.is_list and not other.shape)
        self.attentions = [Attention(f.name, f.key, _width(f), size) for f, _ in self._attended]
        self._size = size
        # Drops ids whole, so that no row is recognised by a combination of them.
        self.dropout = keras.layers.Dropout(sizes.id_dropout, dtype="float32")
        dropped = (_is_dropped(f, sample, label) for f in embedded)
        self._dropped = np.concatenate([[], *dropped]).astype(bool)
        rows = tuple(
            Segment(name=f.name, size=f.cardinality or 1, feature=f.name) for f in embedded
        )
        self.table: Any = None
        if embedded:
            candidates = [other for _, other in self._attended]
            spread = np.concatenate([_first_spread(f, f in candidates) for f in embedded])[:, None]
            values = keras.initializers.RandomNormal(0, 1)((len(spread), size)) * spread
            self.table = self.weight("table", [rows, size], keras.initializers.Constant(values))
        self.axis = tuple(s for f in (*self._single, *self._others) for s in self._segments(f))
        self.axis += tuple(each.segment for each in self.attentions)

    def _segments(self, feature: FeatureInfo) -> list[Segment]:
        size = (feature.cardinality or 1) if feature.one_hot else self._size
        segments = [
            Segment(
                name=f"{feature.name} id {place}",
                size=size,
                feature=feature.name if feature.one_hot else None,
            )
            for place in range(1 if _is_pooled(feature) else _width(feature))
        ]
        if _is_pooled(feature):
            segments.append(Segment(name=f"{feature.name} length", size=1))
        return segments

    def _places(self, ids: tf.Tensor, features: Sequence[FeatureInfo]) -> tf.Tensor:
        # A user's function may give an id out of range, which must not read another's row.
        last = tf.constant([(f.cardinality or 1) - 1 for f in features], tf.int64)
        starts = tf.constant([self._starts[f.key] for f in features], tf.int64)
        return tf.minimum(tf.maximum(ids, 0), last) + starts

    def call(self, features: Tensors, training: bool = False) -> tf.Tensor:
        pieces, lists = [], {}
        if self._single:
            at = self._places(tf.stack([features[f.key] for f in self._single], 1), self._single)
            singles = tf.gather(self.table.value, at)
            if training:
                kept = self.dropout(tf.ones_like(at, tf.float32), training=True)
                singles *= tf.where(tf.gather(self._dropped, at), kept, 1.0)[:, :, None]
            pieces.append(tf.reshape(singles, [-1, len(self._single) * self._size]))
        for feature in self._others:
            ids = _rows(features[feature.key])
            if feature.one_hot:
                vectors = tf.one_hot(ids, feature.cardinality)
            else:
                vectors = tf.gather(self.table.value, self._places(ids, [feature]))
            if _is_pooled(feature):
                lists[feature.key] = vectors, tf.cast(ids != feature.padding, tf.float32)
                pieces.append(_pool(*lists[feature.key]))
            else:
                pieces.append(tf.reshape(vectors, [-1, _width(feature) * vectors.shape[-1]]))
        for (feature, other), attention in zip(self._attended, self.attentions, strict=True):
            ids = features[feature.key]  # two unseen tokens share an id, but need not be the same
            is_same = (ids == features[other.key][:, None]) & (ids > feature.oov_buckets)
            candidate = singles[:, self._single.index(other)]
            pieces.append(attention(*lists[feature.key], candidate, tf.cast(is_same, tf.float32)))
        return tf.concat(pieces, 1)


class Floats(Part):
    """A vector, standardized; or a list of numbers, as its mean, maximum and length."""

    def __init__(self, feature: FeatureInfo, flag: FeatureInfo | None, sample: Sample) -> None:
        super().__init__(f"floats_{feature.key}", dtype="float32")
        self._feature, self._flag = feature, flag
        width = 1 if _is_pooled(feature) else _width(feature)
        centre, scale = centre_and_scale(sample[feature.key].reshape(-1, width))
        self.centre = self.weight("centre", [width], centre, trainable=False)
        self.scale = self.weight("scale", [width], scale, trainable=False)
        self.axis = (Segment(name=feature.name, size=3 if _is_pooled(feature) else width),)

    def call(self, features: Tensors) -> tf.Tensor:
        values = _rows(features[self._feature.key])
        scaled = standardized(values, self.centre, self.scale)
        if not _is_pooled(self._feature):
            width = _width(self._feature)
            # A long vector must not drown the other features.
            return tf.reshape(scaled, [-1, width]) * min(1.0, 4 / math.sqrt(width))
        padding = features[self._flag.key] > 0 if self._flag else values == self._feature.padding
        present = tf.cast(~padding, tf.float32)
        most = tf.reduce_max(tf.where(padding, -math.inf, scaled), 1, keepdims=True)
        most = tf.where(tf.math.is_finite(most), most, 0.0)
        return tf.concat([_pool(scaled[:, :, None], present), most], 1)


class Encoder(Part):
    """From features by key to float32 [N, width]. `axis` names the columns."""

    def __init__(self, schema: Schema, sample: Sample, sizes: Sizes, outputs: Axis) -> None:
        super().__init__("encoder", dtype="float32")
        features = schema.features
        by_name = {feature.name: feature for feature in features}
        self._numbers = tuple(f for f in features if f.kind == "number" and not f.shape)
        self._flags = tuple(f for f in features if f.kind == "flag" and not f.shape)
        segments = [Segment(name=f.name, size=sizes.number_size) for f in self._numbers]
        segments += [Segment(name=f.name, size=1) for f in self._flags]
        if self._numbers:
            values = np.stack([sample[f.key] for f in self._numbers], 1)
            names = [f.name for f in self._numbers]
            self.numbers = NumberEmbedding(names, values, sizes.bins, sizes.number_size)
        parts: list[Ids | Floats | ImageTower | Text] = []
        if ids := [f for f in features if f.kind == "id" and f.id_kind != "text"]:
            parts.append(Ids(ids, sample, sizes, schema.label))
        for feature in features:
            if feature.kind == "image":
                parts.append(ImageTower(feature))
            elif feature.id_kind == "text":
                parts.append(Text(feature, sample[feature.key], outputs))
            elif feature.kind == "number" and feature.shape:
                parts.append(Floats(feature, by_name.get(feature.name + MISSING_SUFFIX), sample))
        self.parts = parts
        self.axis: Axis = (*segments, *(segment for part in parts for segment in part.axis))

    def cover(self, sample: Sample) -> None:
        """Widen the numbers' ranges to hold these rows."""
        if self._numbers:
            self.numbers.cover(np.stack([sample[f.key] for f in self._numbers], 1))

    def call(self, features: Tensors, training: bool = False) -> tf.Tensor:
        pieces = []
        if self._numbers:
            values = tf.stack([features[f.key] for f in self._numbers], 1)
            pieces.append(self.numbers(values))
        if self._flags:
            pieces.append(tf.stack([features[f.key] for f in self._flags], 1))
        pieces += [tf.cast(part(features), tf.float32) for part in self.parts]
        return tf.concat(pieces, 1)
