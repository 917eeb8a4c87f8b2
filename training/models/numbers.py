"""Piecewise-linear embeddings of numbers (Gorishniy et al., 2022).

They let a network place a sharp threshold anywhere in a number's range, as a tree does.
"""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from training.models.axes import Part, Segment

# In deviations. Beyond it values grow by their logarithm, so no outlier can swamp a row.
_STRAIGHT = 4.0


def centre_and_scale(values: NDArray[np.floating]) -> tuple[NDArray, NDArray]:
    """The mean and deviation along the first axis, with the outer hundredths drawn in."""
    if not len(values):
        return np.zeros(values.shape[1:]), np.ones(values.shape[1:])
    values = values.astype(np.float64)
    inner = np.clip(values, *np.quantile(values, [0.01, 0.99], axis=0, method="nearest"))
    scale = np.where(np.ptp(inner, axis=0) > 0, inner.std(0), values.std(0))
    return inner.mean(0), np.where((np.ptp(values, axis=0) > 0) & (scale > 1e-30), scale, 1)


def standardized(values: tf.Tensor, centre: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    scaled = tf.clip_by_value((values - centre) / scale, -1e30, 1e30)
    straight = tf.clip_by_value(scaled, -_STRAIGHT, _STRAIGHT)
    return straight + tf.sign(scaled) * tf.math.log1p(tf.abs(scaled - straight))


def bin_edges(values: NDArray[np.floating], bins: int) -> NDArray[np.floating]:
    """At most `bins` + 1 rising edges, with about equal counts between them.

    A value that most rows share, such as 0, takes one edge and leaves the others to the rest.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= bins + 1:
        return distinct
    weights = counts.astype(np.float64)
    for _ in range(20):
        weights = np.minimum(counts, weights.sum() / bins)
    ranks = np.cumsum(weights)
    places = np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], bins + 1))
    return distinct[np.unique(np.minimum(places, len(distinct) - 1))]


class NumberEmbedding(Part):
    """From [N, numbers] to [N, numbers * size]: a straight line, plus a learnt step per bin."""

    def __init__(self, names: Sequence[str], sample: NDArray, bins: int, size: int) -> None:
        super().__init__("numbers", dtype="float32")
        centre, scale = centre_and_scale(sample)
        scaled = standardized(*(tf.constant(x, tf.float32) for x in (sample, centre, scale)))
        # A bin with no slope is unused. Few rows get few bins, in weights of the same shape.
        starts, slopes = np.zeros((2, len(names), bins), np.float32)
        for index, values in enumerate(scaled.numpy().T):
            edges = bin_edges(values, min(bins, max(2, len(values) // 50)))
            widths = np.diff(edges)
            starts[index, : len(widths)] = edges[:-1]
            slopes[index, : len(widths)] = 1 / np.maximum(widths, 1e-4)
        axis = tuple(Segment(name=name, size=1) for name in names)
        self.centre = self.weight("centre", [axis], centre, trainable=False)
        self.scale = self.weight("scale", [axis], scale, trainable=False)
        self.starts = self.weight("starts", [axis, bins], starts, trainable=False)
        self.slopes = self.weight("slopes", [axis, bins], slopes, trainable=False)
        # Numbers are clipped to their training range, since extrapolating the line is unreliable.
        self.ends = self.weight("ends", [2, axis], "zeros", trainable=False)
        self.cover(sample)
        self.line = self.weight("line", [axis, size], keras.initializers.RandomNormal(0, 0.3))
        self.steps = self.weight("steps", [axis, bins, size], "zeros")

    def cover(self, sample: NDArray) -> None:
        scaled = standardized(tf.constant(sample, tf.float32), self.centre, self.scale)
        known = tf.concat([scaled, self.ends], 0)
        self.ends.assign(tf.stack([tf.reduce_min(known, 0), tf.reduce_max(known, 0)]))

    def call(self, values: tf.Tensor) -> tf.Tensor:
        scaled = standardized(values, self.centre, self.scale)
        scaled = tf.transpose(tf.clip_by_value(scaled, self.ends[0], self.ends[1]))
        # Rows lie along the last axis here: on a CPU, other layouts take several times as long.
        count, bins, size = self.steps.shape
        starts, slopes = (tf.reshape(each, [-1, 1]) for each in (self.starts, self.slopes))
        middles = starts + tf.math.divide_no_nan(0.5, slopes)
        repeated = tf.gather(scaled, np.arange(count).repeat(bins))
        filled = tf.clip_by_value((repeated - middles) * slopes, -0.5, 0.5)
        embedded = tf.matmul(self.steps, tf.reshape(filled, [count, bins, -1]), transpose_a=True)
        embedded += tf.matmul(self.line[:, :, None], scaled[:, None])
        return tf.transpose(tf.reshape(embedded, [count * size, -1]))
