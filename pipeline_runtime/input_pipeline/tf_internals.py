"""TensorFlow beyond its public API. tests/test_private_apis.py holds each use to its promise."""

from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.eager.cancellation import CancellationManager
from tensorflow.python.framework.config import disable_op_determinism, is_op_determinism_enabled

__all__ = [
    "CancellationManager",
    "bound_port",
    "cancellable_next",
    "disable_op_determinism",
    "is_op_determinism_enabled",
]


def bound_port(server: Any) -> int:
    """Of a data service's dispatcher or worker."""
    return int(server._server.bound_port())


def cancellable_next(elements: tf.data.Iterator, ending: CancellationManager) -> Any:
    """`next`, which `ending` can cancel. TensorFlow's wrapper would cancel other threads too."""
    like = tf.nest.flatten(elements.element_spec)
    types, shapes = (
        [each.dtype.as_datatype_enum for each in like],
        [each.shape.as_list() for each in like],
    )
    attributes = ("output_types", types, "output_shapes", shapes)
    inputs = [elements._iterator_resource]
    found = execute.execute_with_cancellation(
        b"IteratorGetNext", len(like), inputs, attributes, context.context(), ending
    )
    return tf.nest.pack_sequence_as(elements.element_spec, found)
