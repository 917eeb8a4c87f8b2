"""Refuses a user's function whose analyzers took a missing int, the least int64, for a number."""

import os
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from pipeline_runtime.artifacts.column_summaries import TableSummary
from pipeline_runtime.errors import SpecError
from pipeline_runtime.spec import Spec

_LEAST = -(2.0**63)
_SUSPECT = _LEAST / 1e7  # the mean, where one row in ten million is missing


def _float_constants(output: str) -> Iterator[np.ndarray]:
    """What the analyzers found is among the graph's constants."""
    path = os.path.join(output, tft.TFTransformOutput.TRANSFORM_FN_DIR, "saved_model.pb")
    with open(path, "rb") as file:
        graph = SavedModel.FromString(file.read()).meta_graphs[0].graph_def
    for node in (*graph.node, *(n for each in graph.library.function for n in each.node_def)):
        if node.op == "Const" and tf.as_dtype(node.attr["dtype"].type).is_floating:
            yield tf.make_ndarray(node.attr["value"].tensor)


def require_masked(spec: Spec, training: TableSummary, output: str) -> None:
    gappy = [
        name
        for name in spec.preprocessing_columns
        if spec.all_columns[name].type in ("int", "bool", "timestamp")
        and training.columns[name].missing
    ]
    if gappy and any(((c >= _LEAST) & (c < _SUSPECT)).any() for c in _float_constants(output)):
        raise SpecError(
            f"`preprocessing` is given the missing values of {', '.join(gappy)} as the least "
            "int64, and an analyzer seems to have taken that for a number. Declare the "
            "column `float` under `columns`, or replace those values first: "
            "tf.where(x == tf.int64.min, 0 * x, x)."
        )
