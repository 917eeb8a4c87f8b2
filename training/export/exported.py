"""An exported model, loaded with TensorFlow alone and fed typed Arrow tables."""

import contextlib
import copy
import functools
import os
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.schema import RawInput, Schema
from pipeline_runtime.errors import HeadraceError, SpecError
from pipeline_runtime.features.transform.saved_model import load_saved_model
from pipeline_runtime.features.transform.tensors import (
    missing_value,
    raw_tensors,
    rows_at_once,
    small_batches,
    spans,
)
from pipeline_runtime.registry.exports import Warn, checked_export, silently
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.spec.model import MODELS
from pipeline_runtime.store import files
from training.export.card import Card

Arrays = dict[str, NDArray]

_NAMES = "classes"  # an output that is the same in every row, and is on the card
_EXPLAINED_AT_ONCE = 256


def batch_rows(schema: Schema) -> int:
    """How many rows to score at once: enough to hide a call's cost, with little memory."""
    if schema.has_images:
        return rows_at_once(schema, 32)
    return rows_at_once(schema, 16_384 if schema.recommend else 2048)


def _arrays(outputs: dict[str, tf.Tensor], *, without: str | None) -> Arrays:
    return {key: values.numpy() for key, values in outputs.items() if key != without}


def pad_to(values: NDArray, width: int, padding: int) -> NDArray:
    """Lengthen the rows of a feature whose length varies."""
    widths = [(0, 0), (0, width - values.shape[1]), *[(0, 0)] * (values.ndim - 2)]
    return np.pad(values, widths, constant_values=padding)


def join_batches(batches: Sequence[NDArray], padding: int = 0) -> NDArray:
    if batches[0].ndim > 1 and batches[0].dtype != object:
        width = max(batch.shape[1] for batch in batches)
        batches = [pad_to(batch, width, padding) for batch in batches]
    return np.concatenate(batches)


def as_text(values: NDArray) -> NDArray:
    """TensorFlow's bytes as str. Numbers are left alone."""
    if values.dtype != object:
        return values
    text = pa.array(values.ravel(), pa.binary()).cast(pa.string())
    return np.asarray(text.to_numpy(zero_copy_only=False)).reshape(values.shape)


def _from_values(raw: RawInput) -> Callable[[list[Any]], tf.Tensor]:
    """Makes an input's tensor from Python values, of which None is missing."""
    missing, declared = missing_value(raw.dtype), raw.declared
    dtype, size = object if raw.dtype == "string" else np.dtype(raw.dtype), declared.vector_size

    def scalars(values: list[Any]) -> tf.Tensor:
        return tf.constant(np.array([missing if v is None else v for v in values], dtype))

    def lists(rows: list[Any]) -> tf.Tensor:
        padded = np.full((len(rows), size or max(len(row or ()) for row in rows)), missing, dtype)
        for at, row in enumerate(rows):
            padded[at, : len(row or ())] = row or ()
        return tf.constant(padded, raw.dtype)

    return lists if declared.is_list or size else scalars


def _as_arrow(raw: RawInput, batches: Sequence[NDArray]) -> pa.Array:
    def cell(value: Any) -> Any:
        if isinstance(value, list):
            return [each for each in map(cell, value) if each is not None] or None
        value = value.decode() if isinstance(value, bytes) else value
        is_missing = value != value or value == missing_value(raw.dtype)
        return None if is_missing else bool(value) if raw.type == "bool" else value

    return pa.array([cell(each) for b in batches for each in b.tolist()], arrow_type(raw.declared))


class Exported:
    """`folder` is local, and holds saved_model.pb. It may be a copy of the export at `origin`."""

    def __init__(self, folder: str, origin: str | None = None) -> None:
        self.folder, self.card = folder, Card.read(folder, origin)
        self.schema = self.card.record_schema
        self._batch_rows = batch_rows(self.schema)
        self.explainer: Any = None  # see `explaining`
        self._requested = [
            (raw, raw.declared.is_list, _from_values(raw)) for raw in self.card.request_columns
        ]
        try:
            self._loaded = load_saved_model(folder)
        except Exception as error:  # TensorFlow and protobuf share no root class
            reason = " ".join(str(error).split())[:300]
            raise HeadraceError(f"TensorFlow can't load the model in {folder}: {reason}") from None

    def _batches(self, signature: str, table: pa.Table) -> list[Arrays]:
        if not table.num_rows:  # TensorFlow's fused convolutions fail on an empty batch
            (batch,) = self._batches(signature, table.take(pa.nulls(1, pa.int64())))
            return [{key: values[:0] for key, values in batch.items()}]
        function = self._loaded.signatures[signature]
        inputs = self.schema.inputs if signature.endswith("as_of") else self.schema.given_columns
        inputs = self.schema.request_columns if signature == "serving_default" else inputs
        without = _NAMES if signature.startswith("serv") else None
        return [
            _arrays(function(**raw_tensors(part, inputs)), without=without)
            for part in small_batches(table, inputs, self._batch_rows)
        ]

    def _answers(self, batches: Sequence[Arrays]) -> Arrays:
        return {key: as_text(join_batches([batch[key] for batch in batches])) for key in batches[0]}

    @functools.cached_property
    def explaining(self) -> "Exported":
        """The same model, whose `predict` and `predict_as_of` add `base` and `contributions`."""
        if (function := self._loaded.signatures.get("score_features")) is None:
            raise SpecError(
                f"The model {self.card.short_id} gives no contributions. It recommends, or an "
                "earlier release trained it. Train one with `headrace run`."
            )

        def score(features: Arrays) -> NDArray:
            tensors = {f.key: tf.constant(features[f.name]) for f in self.schema.features}
            return np.asarray(function(**tensors)["scores"])

        twin, kind = copy.copy(self), pkgutil.resolve_name(MODELS[self.card.kind].explainer)
        twin.explainer = kind(self.folder, self.schema, score)
        return twin

    def _contributions(self, features: Callable[[pa.Table], Arrays], table: pa.Table) -> Arrays:
        if self.explainer is None:
            return {}
        rows = table if table.num_rows else table.take(pa.nulls(1, pa.int64()))
        size = min(self._batch_rows, _EXPLAINED_AT_ONCE)
        parts = [self.explainer(features(rows[at : at + size])) for at in range(0, len(rows), size)]
        return {key: values[: table.num_rows] for key, values in self._answers(parts).items()}

    def predict(self, table: pa.Table) -> Arrays:
        """`prediction` (class names are str) and, unless the task is regression, `probability`."""
        answers = self._answers(self._batches("serving_default", table))
        return answers | self._contributions(self.features, table)

    def predict_as_of(self, table: pa.Table) -> Arrays:
        """As `predict`, for past rows that hold the made columns of their own time.

        Tonight's lookups have seen those rows' labels, and would flatter the model.
        """
        signature = "serve_as_of" if self.schema.enrichment else "serving_default"
        answers = self._answers(self._batches(signature, table))
        return answers | self._contributions(self.features_as_of, table)

    def rank(self, candidates: pa.Table) -> NDArray:
        """For recommendations: each candidate's probability, with tonight's lookups."""
        return self._answers(self._batches("rank", candidates))["probability"]

    def made_columns(self, table: pa.Table) -> pa.Table:
        """What the export looks up and derives for these rows. Row by row, so only for a few."""
        made = self.schema.made_at_serving
        batches = self._batches("made_columns", table) if made else []
        return pa.table({raw.column: _as_arrow(raw, [b[raw.key] for b in batches]) for raw in made})

    def predict_values(self, columns: Mapping[str, list[Any]]) -> Arrays:
        """As `predict`, for a few rows of Python values: quicker than Arrow is for so few."""
        function = self._loaded.signatures["serving_default"]
        lengths = np.zeros(len(next(iter(columns.values()))), np.int64)
        for raw, is_list, _ in self._requested:
            if is_list:
                lengths = np.maximum(lengths, [len(row or ()) for row in columns[raw.column]])
        batches = []
        for span in spans(lengths, self._batch_rows):
            tensors = {
                raw.key: tensor(columns[raw.column][span]) for raw, _, tensor in self._requested
            }
            batches.append(_arrays(function(**tensors), without=_NAMES))
        return self._answers(batches)

    def predict_examples(self, examples: Sequence[bytes]) -> Arrays:
        """As `predict`, for serialized raw `tf.train.Example`s."""
        function = self._loaded.signatures["serve_examples"]
        # Lists are padded as they are parsed, and none has more values than its example has bytes.
        parts = spans(np.array([len(each) for each in examples]), self._batch_rows)
        outputs = (function(examples=tf.constant(examples[part])) for part in parts)
        return self._answers([_arrays(each, without=_NAMES) for each in outputs])

    def features(self, table: pa.Table) -> Arrays:
        """What the model sees, by feature name. Images are decoded."""
        return self._features("transform", table)

    def features_as_of(self, table: pa.Table) -> Arrays:
        return self._features("transform_as_of" if self.schema.enrichment else "transform", table)

    def _features(self, signature: str, table: pa.Table) -> Arrays:
        batches = self._batches(signature, table)
        return {
            feature.name: join_batches([batch[feature.key] for batch in batches], feature.padding)
            for feature in self.schema.features
        }


@contextlib.contextmanager
def open_export(path: str, warn: Warn = silently) -> Iterator[Exported]:
    """The export at a local path or a URI, once its files have been checked."""
    with checked_export(path, warn) as folder:
        yield Exported(folder, files.resolve(path, os.getcwd()))
