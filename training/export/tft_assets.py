"""Lets a loaded TFT graph be saved again when it reads a vocabulary from TFRecords.

Such a table is filled from a dataset that captures the file's path. TensorFlow re-creates that
dataset while saving, without swapping the path for the export's own copy of the file, and fails.
"""

import copy
import functools
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.polymorphic_function.saved_model_exported_concrete import (
    ExportedConcreteFunction,
)


def _export_dataset(dataset: Any, object_map: Any, tensor_map: Any, **_: Any) -> list[tf.Tensor]:
    (create,) = dataset._create_resource.concrete_functions
    # A session loader feeds each asset's path to the initializer of the variable that holds it.
    paths = [tensor_map.get(capture) for capture in create.captured_inputs]
    with tf.control_dependencies([p.initializer for p in paths if isinstance(p, tf.Variable)]):
        handle = ExportedConcreteFunction(create, tensor_map)()
    object_map[dataset] = copy.copy(dataset)
    object_map[dataset]._resource_handle = tensor_map[dataset.resource_handle] = handle
    return [dataset.resource_handle]


def exportable(loaded: Any) -> Any:
    """The result of `tf.saved_model.load` for a `transform_fn`, made ready to be tracked."""
    for each in getattr(loaded, "trackable_objects", ()):
        if dataset := getattr(each, "_variant_tracker", None):
            dataset._export_to_saved_model_graph = functools.partial(_export_dataset, dataset)
    return loaded
