"""Reads the vocabulary files of a TFT output."""

import os

import tensorflow as tf

from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo


def read_tokens(transform_folder: str, feature: FeatureInfo) -> list[bytes]:
    """A feature's tokens, in the order of their ids. None if it has no vocabulary."""
    if feature.vocabulary is None:
        return []
    return read_file(os.path.join(transform_folder, "transform_fn", "assets", feature.vocabulary))


def read_file(path: str) -> list[bytes]:
    if path.endswith(".tfrecord.gz"):
        batches = tf.data.TFRecordDataset(path, compression_type="GZIP").batch(65_536)
        return [token for batch in batches.as_numpy_iterator() for token in batch]
    with open(path, "rb") as file:
        return file.read().split(b"\n")[:-1]
