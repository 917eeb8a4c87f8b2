"""Loss scaling for `mixed_float16`, with one verdict for all replicas."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf


class LossScaling(keras.optimizers.LossScaleOptimizer):
    """Every replica skips a step in which the gradients of any overflowed.

    Keras looks at the first replica alone, or at each apart, before gradients are summed.
    """

    def check_finite(self, grads: Sequence[Any]) -> tf.Tensor:
        # An embedding's rows are checked as they are: Keras would spread them over a whole table.
        values = [
            g.values if isinstance(g, tf.IndexedSlices) else g for g in grads if g is not None
        ]
        is_finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(each)) for each in values])
        overflowed = tf.cast(~is_finite, tf.float32)
        return tf.equal(tf.distribute.get_replica_context().all_reduce("SUM", overflowed), 0)
