"""Reads a list of ids in order, from the point of view of one candidate (DIN; Zhou et al.)."""

import tensorflow as tf

from training.models.axes import Part, Segment, whole
from training.models.dense import uniform

_HIDDEN = 16
# A product of two small vectors hardly learns. With this gain and first spread of the embeddings,
# the clicks of `benchmarks/sequences.py` reach an AUC of 0.77, and without them 0.58.
_GAIN = 4.0
FIRST_SPREAD = 0.1
_ABSENT = -1e9  # the score of padding. It is finite, so that an empty list gives no NaN


class Attention(Part):
    """Each entry is described by its vector, its likeness to the candidate, and its age."""

    def __init__(self, name: str, key: str, length: int, size: int) -> None:
        super().__init__(f"attention_{key}", dtype="float32")
        inputs = whole("", 3 * size + 2)
        self.kernel = self.weight("kernel", [inputs, _HIDDEN], uniform(inputs))
        self.ages = self.weight("ages", [length, _HIDDEN], "zeros")
        self.score = self.weight("score", [_HIDDEN, 1], uniform(whole("", _HIDDEN)))
        self.segment = Segment(name=f"{name} attention", size=2 * size + _HIDDEN)

    def call(
        self, entries: tf.Tensor, present: tf.Tensor, candidate: tf.Tensor, is_same: tf.Tensor
    ) -> tf.Tensor:
        """`entries` is [N, L, size], oldest first. `present` and `is_same` are [N, L] of 0 or 1."""
        age = tf.cumsum(present, 1, exclusive=True, reverse=True)
        log_age, size = tf.math.log1p(age), entries.shape[2]
        facts = [entries, entries * candidate[:, None], tf.stack([is_same, log_age], 2)]
        hidden = tf.tensordot(tf.concat(facts, 2), self.kernel[size:], 1)
        hidden += tf.matmul(candidate, self.kernel[:size])[:, None]
        hidden = tf.nn.relu(hidden + tf.gather(self.ages.value, tf.cast(age, tf.int32)))
        # Before it has learnt anything, it attends to an entry in inverse proportion to its age.
        scores = tf.tensordot(hidden, self.score, 1)[:, :, 0] - log_age
        shares = (tf.nn.softmax(scores + (1 - present) * _ABSENT) * present)[:, :, None]
        read = tf.reduce_sum(shares * entries, 1)
        return tf.concat([read, _GAIN * read * candidate, tf.reduce_sum(shares * hidden, 1)], 1)
