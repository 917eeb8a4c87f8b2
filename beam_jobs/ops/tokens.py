"""Ops that turn strings, ints and bools into ids. Id 0 is always missing or padding."""

import functools
import os
from collections.abc import Callable

import tensorflow as tf
import tensorflow_transform as tft

from beam_jobs.ops.fitting import Fit, Fitted, ids_unless
from pipeline_runtime.artifacts.transform import VocabularyFile
from pipeline_runtime.features.transform.tensors import is_missing
from pipeline_runtime.spec.features import Cross, Hash, Vocabulary


def _text(raw: tf.Tensor) -> tf.Tensor:
    return raw if raw.dtype == tf.string else tf.strings.as_string(raw)


def _bucket(raw: tf.Tensor, buckets: int) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(_text(raw), buckets) + 1


def _lookup(file: VocabularyFile, fit: Fit, unseen: int) -> Callable[[tf.Tensor], tf.Tensor]:
    """From tokens to ids, which follow the id `unseen`."""
    file_format = "tfrecord_gzip" if file.path.endswith(".tfrecord.gz") else "text"
    can_share = file_format == "text" and fit.column.element == "string"
    if can_share and (number := fit.table.add(file.path, file.tokens, unseen + 1)) is not None:
        return functools.partial(fit.table.ids, number, unseen)

    def ids(raw: tf.Tensor) -> tf.Tensor:
        # Only a constant made outside the trace is copied into the SavedModel as an asset.
        with tf.init_scope():
            path = tf.constant(file.path)
        line = tft.apply_vocabulary(raw, path, default_value=-1, file_format=file_format)
        return ids_unless(is_missing(raw), line + (unseen + 1))[0]

    return ids


def vocabulary(op: Vocabulary, fit: Fit) -> Fitted:
    file = fit.vocabulary
    lookup = _lookup(file, fit, op.oov_buckets) if file else None

    def apply(raw: tf.Tensor) -> list[tf.Tensor]:
        if lookup is None:
            return ids_unless(is_missing(raw), _bucket(raw, op.oov_buckets))
        ids = lookup(raw)
        if op.oov_buckets > 1:
            ids = tf.where(tf.equal(ids, op.oov_buckets), _bucket(raw, op.oov_buckets), ids)
        return [ids]

    info = {
        "kind": "id",
        "cardinality": 1 + op.oov_buckets + (file.tokens if file else 0),
        "vocabulary": file and os.path.basename(file.path),
        "oov_buckets": op.oov_buckets,
    }
    seen = fit.summary.categories
    if file is None:
        rare = f"no token occurs {op.min_count} times in the training rows; lower `min_count`"
        return Fitted(apply, info, f"has an empty vocabulary: {rare}")
    is_constant = seen is not None and len(seen.counts) == 1 and not fit.summary.missing
    return Fitted(apply, info, "is constant in the training rows" if is_constant else None)


def hashed(op: Hash, fit: Fit) -> Fitted:
    def apply(raw: tf.Tensor) -> list[tf.Tensor]:
        return ids_unless(is_missing(raw), _bucket(raw, op.buckets))

    return Fitted(apply, {"kind": "id", "cardinality": op.buckets + 1})


def cross(op: Cross, fit: Fit) -> Fitted:
    def apply(*raws: tf.Tensor) -> list[tf.Tensor]:
        # With each length in the key, ("a_b", "c") and ("a", "b_c") differ.
        texts = [_text(raw) for raw in raws]
        pieces = [piece for text in texts for piece in (_text(tf.strings.length(text)), text)]
        missing = tf.reduce_any([is_missing(raw) for raw in raws], axis=0)
        return ids_unless(missing, _bucket(tf.strings.join(pieces, ":"), op.buckets))

    return Fitted(apply, {"kind": "id", "cardinality": op.buckets + 1})
