"""A fitted TFT graph, loaded with TensorFlow alone."""

import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from pipeline_runtime.artifacts.tfrecords.schema import RawInput, Schema
from pipeline_runtime.features.transform.saved_model import load_saved_model
from pipeline_runtime.features.transform.tensors import is_missing


def _as_graph_input(values: Any, raw: RawInput) -> Any:
    """TFT takes lists as sparse tensors. Padding and missing entries are dropped."""
    if not raw.declared.is_list:
        return values
    if not isinstance(values, tf.RaggedTensor):
        return tf.ragged.boolean_mask(values, ~is_missing(values)).to_sparse()
    # Given a ragged mask, `boolean_mask` numbers the rows in a tensor as large as the padded one.
    present = ~is_missing(values.values)
    ends = tf.concat([[0], tf.cumsum(tf.cast(present, tf.int64))], 0)
    splits = tf.gather(ends, values.row_splits)
    kept = tf.boolean_mask(values.values, present)
    return tf.RaggedTensor.from_row_splits(kept, splits, validate=False).to_sparse()


class Transform:
    """Calls the graph in a local TFT output folder. An export must track `loaded`."""

    def __init__(self, folder: str, schema: Schema) -> None:
        self.schema = schema
        self.loaded = load_saved_model(os.path.join(folder, "transform_fn"))

    def unpadded(self, raw: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        """Features by name. One whose length varies is a sparse tensor."""
        inputs = {each.key: _as_graph_input(raw[each.key], each) for each in self.schema.inputs}
        outputs = self.loaded.transform_fn(inputs)
        return {feature.name: outputs[feature.key] for feature in self.schema.features}

    def __call__(self, raw: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """From tensors as `raw_tensors` gives them, padded or not, to dense features by name."""
        features = self.unpadded(raw)
        for feature in self.schema.features:
            values = features[feature.name]
            if isinstance(values, tf.SparseTensor):
                padding = tf.constant(feature.padding, values.dtype)
                values = tf.sparse.to_dense(values, padding, validate_indices=False)
            features[feature.name] = tf.ensure_shape(values, [None, *feature.shape])
        return features
