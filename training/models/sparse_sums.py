"""Sums of rows as products with a sparse matrix.

On a CPU these take a third of the time of TensorFlow's segment sums. A GPU keeps to dense ops,
which are quick there and can be deterministic.
"""

import tensorflow as tf


def is_on_cpu() -> bool:
    return not tf.config.get_visible_devices("GPU")


def weighted_sums(
    values: tf.Tensor, sources: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor, count: tf.Tensor
) -> tf.Tensor:
    """`count` rows. Row `targets[n]` gains row `sources[n]` of `values`, times `weights[n]`."""
    places = tf.cast(tf.transpose(tf.stack([targets, sources])), tf.int64)
    shape = tf.cast(tf.stack([count, tf.shape(values)[0]]), tf.int64)
    return tf.sparse.sparse_dense_matmul(tf.SparseTensor(places, weights, shape), values)


def summed(slices: tf.IndexedSlices) -> tuple[tf.Tensor, tf.Tensor]:
    """The distinct rows of a sparse gradient, and the gradient of each."""
    rows, places = tf.unique(slices.indices)
    if not is_on_cpu():
        return rows, tf.math.unsorted_segment_sum(slices.values, places, tf.size(rows))
    sources, ones = tf.range(tf.size(places)), tf.ones_like(places, slices.values.dtype)
    return rows, weighted_sums(slices.values, sources, places, ones, tf.size(rows))
