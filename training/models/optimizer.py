"""AdamW that touches only the embedding rows that a batch used.

Keras's Adam rewrites a whole table at every step, which for a million rows costs far more than
the step itself.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from pipeline_runtime.input_pipeline.tf_internals import is_op_determinism_enabled
from training.models.keras_internals import variable_index
from training.models.sparse_sums import is_on_cpu, summed

_BETA_1 = 0.9  # Adam's decay of the mean gradient
_BETA_2 = 0.99  # and of its mean square
_EPSILON = 1e-8


def _set_rows(handle: tf.Tensor, rows: tf.Tensor, values: tf.Tensor) -> None:
    """`rows` are distinct."""
    if is_on_cpu() or not is_op_determinism_enabled():
        tf.raw_ops.ResourceScatterUpdate(resource=handle, indices=rows, updates=values)
        return
    # A deterministic scatter copies the whole table to the host and back. These stay on the GPU.
    old = tf.raw_ops.ReadVariableOp(resource=handle, dtype=values.dtype)
    marks = tf.ones_like(values if values.shape.rank == 1 else values[:, :1])
    is_set, new = (tf.math.unsorted_segment_sum(x, rows, tf.shape(old)[0]) for x in (marks, values))
    tf.raw_ops.AssignVariableOp(resource=handle, value=tf.where(is_set > 0, new, old))


class SparseAdamW(keras.optimizers.Optimizer):
    """A row of `tables` also decays by `absence_decay` for each step that it stays unused.

    The first `usual_gap` steps after a use are free. That keeps rare tokens from being memorised,
    and leaves common ones alone.

    The rows of `word_tables` share one step size. Adam would move a word that it has seen once as
    far as a common one, and so learn each text by heart.
    """

    def __init__(
        self,
        learning_rate: Any,
        *,
        decay: float,
        tables: Sequence[keras.Variable],
        word_tables: Sequence[keras.Variable] = (),
        absence_decay: float,
        usual_gap: float,
    ) -> None:
        super().__init__(learning_rate=learning_rate, name="sparse_adamw")
        self._decay, self._absence_decay = decay, absence_decay
        self._usual_gap = usual_gap
        self._table_ids = frozenset(id(table) for table in tables)
        self._word_ids = frozenset(id(table) for table in word_tables)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._words = frozenset(n for n, each in enumerate(variables) if id(each) in self._word_ids)
        self._means, self._squares = self.add_optimizer_variables(variables, ["mean", "square"])
        # The step at which each row was last updated, so that it can catch up on its decay.
        self._visits = {
            str(index): self.add_variable([variable.shape[0]], dtype="float32", name="visit")
            for index, variable in enumerate(variables)
            if id(variable) in self._table_ids
        }

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = variable_index(self, variable)
        rate, step = tf.cast(learning_rate, tf.float32), tf.cast(self.iterations + 1, tf.float32)
        if isinstance(gradient, tf.IndexedSlices) and index in self._words:
            rows, sums = summed(gradient)
            size = tf.norm(sums) / tf.sqrt(tf.cast(tf.size(sums) + 1, tf.float32))
            change = sums * (rate / (size + _EPSILON))
            old = tf.raw_ops.ResourceGather(
                resource=variable.handle, indices=rows, dtype=tf.float32
            )
            _set_rows(variable.handle, rows, old - change)
            return
        if isinstance(gradient, tf.IndexedSlices) and str(index) in self._visits:
            self._update_rows(gradient, variable, index, rate, step)
            return
        if len(variable.shape) > 1:
            variable.assign_sub(variable * (rate * self._decay), read_value=False)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._means[index].value.handle,
            v=self._squares[index].value.handle,
            beta1_power=_BETA_1**step,
            beta2_power=_BETA_2**step,
            lr=rate,
            beta1=_BETA_1,
            beta2=_BETA_2,
            epsilon=_EPSILON,
            grad=tf.convert_to_tensor(gradient),
        )

    def _update_rows(
        self, slices: tf.IndexedSlices, table: Any, index: int, rate: tf.Tensor, step: tf.Tensor
    ) -> None:
        rows, gradient = summed(slices)
        slots = (self._means[index], self._squares[index], self._visits[str(index)])
        handles = [table.handle, *(slot.value.handle for slot in slots)]
        weights, mean, square, visit = (
            tf.raw_ops.ResourceGather(resource=handle, indices=rows, dtype=tf.float32)
            for handle in handles
        )
        mean += (gradient - mean) * (1 - _BETA_1)
        square += (tf.square(gradient) - square) * (1 - _BETA_2)
        scale = rate * tf.sqrt(1 - _BETA_2**step) / (1 - _BETA_1**step)
        decay = self._decay + self._absence_decay * tf.nn.relu(step - visit - self._usual_gap)
        weights *= tf.exp(-rate * decay)[:, None]
        weights -= scale * mean / (tf.sqrt(square) + _EPSILON)
        updates = (weights, mean, square, tf.fill(tf.shape(visit), step))
        for handle, values in zip(handles, updates, strict=True):
            _set_rows(handle, rows, values)
