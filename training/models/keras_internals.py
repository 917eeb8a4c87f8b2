"""Keras beyond its public API. tests/test_private_apis.py holds each use to its promise."""

from typing import Any

import keras


def all_layers(model: keras.Layer) -> list[keras.Layer]:
    """The model itself and every layer in it, at any depth."""
    return list(model._flatten_layers())


def maker_of(tensor: keras.KerasTensor) -> keras.Operation:
    return tensor._keras_history.operation


def input_names(layer: keras.Layer) -> set[str]:
    """The names of the tensors that a layer has been called on."""
    return {tensor.name for node in layer._inbound_nodes for tensor in node.input_tensors}


def declared_inputs(model: keras.Layer) -> Any:
    """The inputs that a functional or sequential model was built on, nested as they were given."""
    return getattr(getattr(model, "_functional", model), "_inputs_struct", None)


def variable_index(optimizer: keras.Optimizer, variable: Any) -> int:
    """A variable's place among those that the optimizer was built for, on any replica."""
    return int(optimizer._get_variable_index(variable))
