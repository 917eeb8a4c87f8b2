"""TFT beyond its public API. tests/test_private_apis.py holds each use to its promise."""

import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
from tensorflow_transform import analyzer_nodes, impl_helper, schema_inference

PreprocessingFn = Callable[[dict[str, Any]], Mapping[str, Any]]


def trace(function: PreprocessingFn, specs: Mapping[str, tf.TypeSpec]) -> tuple[tf.Graph, bool]:
    """The function's graph, and whether it calls an analyzer."""
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
        graph, _, _ = impl_helper.trace_preprocessing_function(function, specs, False, folder)
    return graph, bool(graph.get_collection(analyzer_nodes.TENSOR_REPLACEMENTS))


def write_output(function: PreprocessingFn, specs: Mapping[str, tf.TypeSpec], folder: str) -> None:
    """Save a function that has no analyzers as a whole TFT output, without Beam."""
    impl_helper.analyze_in_place(function, False, None, specs, folder)


def declared_range(ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor] | None:
    """The least and the greatest id, if the mapper that made them has said."""
    return schema_inference._get_tensor_ranges(tf.compat.v1.get_default_graph()).get(ids.ref())


def declare_range(ids: tf.Tensor, largest: tf.Tensor) -> None:
    schema_inference.set_tensor_schema_override(ids, tf.constant(0, tf.int64), largest)
