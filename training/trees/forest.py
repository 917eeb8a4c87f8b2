"""Scores trees with stock TensorFlow ops.

Walking each row down each tree would gather value by value, which TensorFlow does slowly. Instead,
every question is answered for all rows, and each split picks between its children's leaves, from
the bottom up. That moves whole lines of bytes, with eight rows to a word.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from training.trees.columns import Columns
from training.trees.nodes import MOST_LEAVES, STAND_INS, Booster, flatten

_ROWS_AT_ONCE = 128  # so that a level stays in the CPU's cache


def _words(lines: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(tf.reshape(lines, [tf.shape(lines)[0], tf.shape(lines)[1] // 8, 8]), tf.int64)


class Forest(keras.Model):
    """Gives raw outputs [N, 1, width], as a network does.

    The boosters' shares add up to 1, less the share of `network` if there is one.
    """

    def __init__(
        self,
        boosters: Sequence[Booster],
        columns: Columns,
        width: int,
        network: keras.Model | None = None,
        network_share: float = 0.0,
    ) -> None:
        super().__init__(name="trees", autocast=False)
        self.network, self._network_share = network, network_share
        nodes = flatten(boosters, columns.count)
        self._width, self.trees = width, len(nodes.roots)
        self._columns, self._thresholds = self._kept(nodes.columns), self._kept(nodes.thresholds)
        self._sets = [(e.column, self._kept(e.ids), self._kept(e.bits)) for e in nodes.sets]
        self._levels = [self._kept(level) for level in nodes.levels]
        self._roots, self._first_leaves = self._kept(nodes.roots), self._kept(nodes.first_leaves)
        self._outputs, self._values = self._kept(nodes.outputs), self._kept(nodes.values)
        # For LightGBM to explain.
        self.first_output = json.dumps([(e.text, e.share) for e in boosters if 0 in e.outputs])
        self.columns = columns
        self.built = True

    def _kept(self, values: np.ndarray) -> Any:
        """As a weight, so that the export holds it once, however many signatures use it."""
        return self.add_weight(
            values.shape, values, values.dtype.name, trainable=False, name="tree"
        )

    def _answers(self, rows: tf.Tensor) -> tf.Tensor:
        """[questions, rows / 8], with a byte of ones for each yes."""
        lines = tf.transpose(rows)
        copies = tf.concat([tf.where(tf.math.is_nan(lines), x, lines) for x in STAND_INS], 0)
        is_below = tf.gather(copies, self._columns.value) <= self._thresholds.value[:, None]
        answers = [_words(tf.cast(is_below, tf.uint8))]
        for column, ids, bits in self._sets:
            at = tf.searchsorted(ids.value, lines[column])
            at = tf.where(tf.gather(ids.value, at) == lines[column], at, ids.shape[0] - 1)
            packed = _words(tf.transpose(tf.gather(bits.value, at)))
            shifted = (tf.bitwise.right_shift(packed, bit) for bit in range(8))
            answers += [tf.bitwise.bitwise_and(each, 0x0101010101010101) for each in shifted]
        ones = tf.concat(answers, 0)
        return tf.bitwise.left_shift(ones, 8) - ones

    def _raw_outputs(self, rows: tf.Tensor) -> tf.Tensor:
        answers, xor = self._answers(rows), tf.bitwise.bitwise_xor
        numbers = np.arange(MOST_LEAVES, dtype=np.uint8).repeat(8).view(np.int64)
        reached = leaves = tf.tile(numbers[:, None], [1, tf.shape(rows)[0] // 8])
        for level in reversed(self._levels):
            question, left, right = tf.unstack(level.value)
            left, right = tf.gather(reached, left), tf.gather(reached, right)
            change = tf.bitwise.bitwise_and(xor(left, right), tf.gather(answers, question))
            reached = tf.concat([leaves, xor(right, change)], 0)
        found = tf.bitcast(tf.gather(reached, self._roots.value), tf.uint8)
        at = tf.cast(tf.reshape(found, [self.trees, -1]), tf.int32)
        values = tf.gather(self._values.value, at + self._first_leaves.value[:, None])
        sums = tf.math.unsorted_segment_sum(values, self._outputs.value, self._width)
        return tf.cast(tf.transpose(sums), tf.float32)

    def call(self, features: Mapping[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        matrix, step = self.columns(features), _ROWS_AT_ONCE
        count = tf.shape(matrix)[0]
        padded = tf.maximum((count + 7) // 8 * 8, 8)
        rows, pieces = tf.pad(matrix, [[0, padded - count], [0, 0]]), (padded + step - 1) // step
        _, outputs = tf.while_loop(
            lambda n, _: n < pieces,
            lambda n, done: (n + 1, done.write(n, self._raw_outputs(rows[n * step :][:step]))),
            (0, tf.TensorArray(tf.float32, pieces, infer_shape=False)),
            parallel_iterations=4,
        )
        start = self.columns.start(matrix)[:, None]
        start = tf.pad(tf.cast(start, tf.float32), [[0, 0], [0, self._width - 1]])
        raw = outputs.concat()[:count] + (1 - self._network_share) * start
        if self.network is not None:
            raw += self._network_share * tf.reduce_mean(self.network(features, training=False), 1)
        return tf.reshape(raw, [-1, 1, self._width])
