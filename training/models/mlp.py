"""`kind: mlp`: an ensemble of MLPs that share their hidden layers (TabM-mini; Gorishniy et al.).

Each member sees the inputs through its own random scaling, and has its own output layer.
"""

import keras
import tensorflow as tf

from training.models.axes import Axis, Part, length
from training.models.defaults import Sizes
from training.models.dense import Heads, Stack


class Mlp(Part):
    def __init__(self, inputs: Axis, outputs: Axis, sizes: Sizes) -> None:
        super().__init__("mlp")
        self._width, self.views = length(inputs), None
        if sizes.ensemble > 1:
            normal = keras.initializers.RandomNormal(0, 1)
            self.views = self.weight("views", [sizes.ensemble, inputs], normal)
        self.stack = Stack(inputs, sizes.hidden, sizes.dropout)
        self.heads = Heads(self.stack.axis, outputs, sizes.ensemble)

    def call(self, values: tf.Tensor, training: bool = False) -> tf.Tensor:
        values = tf.cast(values, self.compute_dtype)
        views = None if self.views is None else tf.convert_to_tensor(self.views)
        if views is not None and not self.stack.linears:
            return self.heads(tf.reshape(values[:, None] * views, [-1, self._width]))
        return self.heads(self.stack(values, views, training=training))
