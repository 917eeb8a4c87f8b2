"""The part of an export that gives recommendations: each entity's list, found by its key.

The lists are ranked when the night's lookups are put in, so a request costs one search.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.features.transform.tensors import missing_value, raw_tensor
from training.export.lookups import empty_index, index_of, places_of, rewrite_variables, unsized


class Ranked(NamedTuple):
    """The last list is that of any other key. A list that is short is filled up with -1."""

    keys: pa.Table
    numbers: NDArray[np.int32]  # of the items
    scores: NDArray[np.float32]
    items: pa.Array


class Lists:
    """An export tracks `variables` as `lists`. They start empty."""

    def __init__(self, schema: Schema) -> None:
        assert schema.recommend
        item, k = schema.on_the_way(schema.recommend.item, "items"), schema.recommend.k
        self._keys = [raw.key for raw in schema.request_columns]
        self.variables = [
            *empty_index(),
            unsized(tf.zeros([1, k], tf.int32)),
            unsized(tf.zeros([1, k])),
            unsized(tf.constant([missing_value(item.dtype)], item.dtype)),
        ]

    def __call__(self, request: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        salt, hashes, numbers, scores, items = self.variables
        at = places_of(salt, hashes, [request[key] for key in self._keys])
        chosen = tf.gather(items, tf.gather(numbers, at) + 1)
        return {"prediction": chosen, "scores": tf.gather(scores, at)}


def fill_lists(folder: str, schema: Schema, ranked: Ranked) -> None:
    """Put these lists into the export in a local folder."""
    assert schema.recommend
    keys = [
        raw_tensor(ranked.keys[raw.column].combine_chunks(), raw) for raw in schema.request_columns
    ]
    salt, hashes, order = index_of(keys)
    items = pa.concat_arrays([pa.nulls(1, ranked.items.type), ranked.items])
    values = [salt, hashes, tf.constant(ranked.numbers[order]), tf.constant(ranked.scores[order])]
    values.append(raw_tensor(items, schema.on_the_way(schema.recommend.item, "items")))
    rewrite_variables(folder, "lists", values)
