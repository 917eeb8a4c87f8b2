"""`kind: dcn`: DCN-v2 (Wang et al., 2021), with low-rank cross layers beside a deep network."""

import tensorflow as tf

from training.models.axes import Axis, Part, whole
from training.models.defaults import Sizes
from training.models.dense import Heads, Linear, Stack

_CROSS_LAYERS = 2
_RANK = 64  # of each cross layer's matrix, unless the spec gives one


class Dcn(Part):
    def __init__(self, inputs: Axis, outputs: Axis, sizes: Sizes) -> None:
        super().__init__("dcn")
        rank = whole("rank", _RANK)
        self.downs = [Linear(f"down_{n}", inputs, rank) for n in range(_CROSS_LAYERS)]
        self.ups = [Linear(f"up_{n}", rank, inputs) for n in range(_CROSS_LAYERS)]
        self.stack = Stack(inputs, sizes.hidden, sizes.dropout)
        self._is_deep = bool(sizes.hidden)
        self.heads = Heads((*inputs, *self.stack.axis) if self._is_deep else inputs, outputs)

    def call(self, values: tf.Tensor, training: bool = False) -> tf.Tensor:
        crossed = values = tf.cast(values, self.compute_dtype)
        for down, up in zip(self.downs, self.ups, strict=True):
            crossed += values * up(down(crossed))
        if self._is_deep:
            crossed = tf.concat([crossed, self.stack(values, training=training)], 1)
        return self.heads(crossed)
