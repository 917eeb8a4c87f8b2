"""The fully connected layers that the built-in models share."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from training.models.axes import Axis, Part, length, whole

_MASKS = 1024
_MOST_DIAGONAL = 32  # columns of a block-diagonal kernel, beyond which its zeros cost too much


def uniform(inputs: Axis) -> keras.Initializer:
    bound = length(inputs) ** -0.5
    return keras.initializers.RandomUniform(-bound, bound)


class Linear(Part):
    def __init__(self, name: str, inputs: Axis, outputs: Axis) -> None:
        super().__init__(name)
        self.kernel = self.weight("kernel", [inputs, outputs], uniform(inputs))
        self.bias = self.weight("bias", [outputs], "zeros")

    def call(self, values: tf.Tensor, views: tf.Tensor | None = None) -> tf.Tensor:
        """With `views` [V, inputs], gives [N * V, outputs]: each row, scaled by each view."""
        values = tf.cast(values, self.compute_dtype)
        if views is None:
            return tf.nn.bias_add(tf.matmul(values, self.kernel), self.bias)
        # Scaling the kernel gives the same as scaling the rows. It saves 8% of a step of 1,024.
        count, width = views.shape[0], self.kernel.shape[1]
        spread = tf.constant(np.eye(count).repeat(width, 1), self.compute_dtype)
        kernel = tf.concat([self.kernel] * count, 1) * tf.matmul(views, spread, transpose_a=True)
        outputs = tf.nn.bias_add(tf.matmul(values, kernel), tf.concat([self.bias] * count, 0))
        return tf.reshape(outputs, [-1, width])


class Dropout(Part):
    """Each row takes one of a fixed set of masks. That saves 13% of a small step."""

    def __init__(self, name: str, width: int, rate: float) -> None:
        super().__init__(name)
        self._draws = keras.random.SeedGenerator()
        dropped = max(1, round(rate * _MASKS)) if rate else 0
        kept = (np.arange(_MASKS) >= dropped) / max(1 - dropped / _MASKS, 1 / _MASKS)
        masks = np.random.default_rng(list(name.encode())).permuted(
            np.tile(kept, (width, 1)), axis=1
        )
        self._masks = masks.T.astype(np.float32) if rate else None

    def call(self, values: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self._masks is None or not training:
            return values
        rows = keras.random.randint(tf.shape(values)[:1], 0, _MASKS, seed=self._draws)
        return values * tf.gather(tf.cast(self._masks, values.dtype), rows)


class Stack(Part):
    """Hidden layers with ReLU and dropout. `axis` names the columns that come out."""

    def __init__(self, inputs: Axis, widths: Sequence[int], dropout: float) -> None:
        super().__init__("stack")
        axes = [inputs, *(whole("__hidden__", width) for width in widths)]
        self.linears = [Linear(f"hidden_{n}", axes[n], axes[n + 1]) for n in range(len(widths))]
        self.dropouts = [Dropout(f"dropout_{n}", size, dropout) for n, size in enumerate(widths)]
        self.axis = axes[-1]

    def call(
        self, values: tf.Tensor, views: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        """With `views`, each row becomes one for each view, as in `Linear`."""
        for linear, dropout in zip(self.linears, self.dropouts, strict=True):
            values = dropout(tf.nn.relu(linear(values, views)), training=training)
            views = None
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
        if members == 1 or members * outputs <= _MOST_DIAGONAL:  # saves 8% of a small step
            diagonal = self.kernel[:, :, None] * tf.eye(members)[:, None, :, None]
            kernel = tf.reshape(diagonal, [members * width, members * outputs])
            flat = tf.matmul(tf.reshape(values, [-1, members * width]), kernel)
            return tf.reshape(flat + tf.reshape(self.bias, [-1]), [-1, members, outputs])
        values = tf.reshape(values, [-1, members, width])
        return tf.einsum("nmw,mwo->nmo", values, self.kernel) + self.bias
