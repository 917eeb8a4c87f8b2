"""The fully connected layers that the built-in models share."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from training.models.axes import Axis, Part, length, whole


def uniform(inputs: Axis) -> keras.Initializer:
    bound = length(inputs) ** -0.5
    return keras.initializers.RandomUniform(-bound, bound)


class Linear(Part):
    def __init__(self, name: str, inputs: Axis, outputs: Axis) -> None:
        super().__init__(name)
        self.kernel = self.weight("kernel", [inputs, outputs], uniform(inputs))
        self.bias = self.weight("bias", [outputs], "zeros")

    def call(self, values: tf.Tensor) -> tf.Tensor:
        product = tf.matmul(tf.cast(values, self.compute_dtype), self.kernel)
        return tf.nn.bias_add(product, self.bias)


class Stack(Part):
    """Hidden layers with ReLU and dropout. `axis` names the columns that come out."""

    def __init__(self, inputs: Axis, widths: Sequence[int], dropout: float) -> None:
        super().__init__("stack")
        axes = [inputs, *(whole("__hidden__", width) for width in widths)]
        self.linears = [Linear(f"hidden_{n}", axes[n], axes[n + 1]) for n in range(len(widths))]
        self.dropout = keras.layers.Dropout(dropout)
        self.axis = axes[-1]

    def call(self, values: tf.Tensor, training: bool = False) -> tf.Tensor:
        for linear in self.linears:
            values = self.dropout(tf.nn.relu(linear(values)), training=training)
        return tf.cast(values, self.compute_dtype)


class Heads(Part):
    """An output layer for each member: from [N * members, width] to [N, members, outputs]."""

    def __init__(self, inputs: Axis, outputs: Axis, members: int = 1) -> None:
        # In float32 under mixed precision too: half-precision logits tie and overflow.
        super().__init__("heads", dtype="float32")
        self.kernel = self.weight("kernel", [members, inputs, outputs], uniform(inputs))
        self.bias = self.weight("bias", [members, outputs], "zeros")

    def call(self, values: tf.Tensor) -> tf.Tensor:
        members, width, outputs = self.kernel.shape
        values = tf.cast(values, tf.float32)
        if members == 1:
            return tf.matmul(values, self.kernel[0])[:, None] + self.bias
        values = tf.reshape(values, [-1, members, width])
        if outputs == 1:  # far quicker than a batch of one-column products
            return tf.reduce_sum(values * self.kernel[:, :, 0], 2, keepdims=True) + self.bias
        return tf.einsum("nmw,mwo->nmo", values, self.kernel) + self.bias
