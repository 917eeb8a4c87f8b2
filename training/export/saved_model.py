"""Writes a trained network and its transform as one SavedModel that needs TensorFlow alone."""

import os
import pkgutil
import platform
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.model import ModelFacts
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.features.transform.graph import Transform
from pipeline_runtime.features.transform.tensors import tensor_spec
from pipeline_runtime.input_pipeline.images import decode_images
from pipeline_runtime.registry.exports import write_checksums
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.masking import masked
from pipeline_runtime.spec.model import MODELS
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document
from pipeline_runtime.store.store import Store
from pipeline_runtime.version import __version__
from training.export.card import Card
from training.export.examples import parse_examples
from training.export.lists import Lists
from training.export.lookups import MadeColumns
from training.export.missing import sometimes_missing
from training.export.parsing import Parsing
from training.export.reference import Reference
from training.export.sample import probe
from training.export.spellings import spellings
from training.export.tft_assets import exportable
from training.models import Predictor
from training.models.axes import named_weights
from training.models.custom import input_spec
from training.models.keras_internals import all_layers

# Beside the export: the names and axes of its weights, in the order of `weight_key`.
WEIGHTS = "weights.json"
VERSIONS = {
    "headrace": __version__,
    "python": platform.python_version(),
    "tensorflow": tf.__version__,
    "keras": keras.__version__,
}

Tensors = Mapping[str, tf.Tensor]


def weight_key(place: int) -> str:
    """A weight's name in the export's checkpoint."""
    return f"weights/{place}/.ATTRIBUTES/VARIABLE_VALUE"


def model_inputs(features: Mapping[str, Any], schema: Schema) -> Tensors:
    return {
        f.key: decode_images(features[f.name], f) if f.kind == "image" else features[f.name]
        for f in schema.features
    }


def _save(predictor: Predictor, transform: Transform, score: Any, folder: str) -> None:
    schema, made = transform.schema, MadeColumns(transform.schema)
    whole = {raw.key: tensor_spec(raw) for raw in schema.inputs}
    request = {raw.key: tensor_spec(raw) for raw in schema.given_columns}

    def traced(specs: Any, function: Callable[[Tensors], Tensors]) -> Any:
        return tf.function(function, input_signature=[specs], autograph=False)

    def completed(raw: Tensors) -> Tensors:
        columns = made(raw)
        return {each.key: tf.cast(columns[each.column], each.dtype) for each in schema.inputs}

    def made_columns(raw: Tensors) -> Tensors:
        columns = made(raw)
        return {each.key: columns[each.column] for each in schema.made_at_serving}

    features = traced(whole, lambda raw: model_inputs(transform(raw), schema))
    answers = traced(whole, lambda raw: predictor.objective.answers(tf, score(features(raw))))
    signatures = {"serving_default": answers, "transform": features}
    if schema.enrichment:
        signatures = {
            "serving_default": traced(request, lambda raw: answers(completed(raw))),
            "transform": traced(request, lambda raw: features(completed(raw))),
            # For past rows, which bring the made columns of their own time.
            "serve_as_of": answers,
            "transform_as_of": features,
        }
        if schema.made_at_serving:
            signatures["made_columns"] = traced(request, made_columns)

    specs = {f.key: tf.TensorSpec.from_spec(input_spec(f), f.key) for f in schema.features}
    lists = Lists(schema) if schema.recommend else None
    if lists:
        keys = {raw.key: tensor_spec(raw) for raw in schema.request_columns}
        signatures |= {
            "rank": signatures["serving_default"],
            "serving_default": traced(keys, lists),
        }
    else:
        signatures["score_features"] = traced(specs, lambda inputs: {"scores": score(inputs)})

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")], autograph=False)
    def serve_examples(examples: tf.Tensor) -> Tensors:
        return signatures["serving_default"](parse_examples(examples, schema.request_columns))

    # Bare variables are tracked, not the Keras model: nothing is then stored twice, and no
    # optimizer state or training graph comes along.
    root = tf.Module()
    root.weights = [variable.value for _, variable in named_weights(predictor.model)]
    root.lookups = [
        value
        for layer in all_layers(predictor.model)
        for value in vars(layer).values()
        if isinstance(value, tf.saved_model.experimental.TrackableResource)
    ]
    root.fitted = exportable(transform.loaded)
    root.joined = made.variables
    root.lists = lists.variables if lists else []
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, folder, signatures | {"serve_examples": serve_examples}, options)


def _raw_files(store: Store, dataset: Dataset) -> list[str]:
    """The names of the files that hold the newest partition's rows."""
    found = (store.find(ROWS, each.rows) for each in dataset.partitions[-1:])
    return [name for rows in found if rows for name in rows.recipe.files]


def export_model(
    context: JobContext,
    predictor: Predictor,
    dataset: Dataset,
    fingerprint: str,
    facts: ModelFacts,
    local_folder: str,
) -> None:
    """Fill `local_folder` with `saved_model`, and what verify and a warm start need beside it.

    The predictor must be in float32, and outside any strategy.
    """
    schema = dataset.record_schema.model_copy(update={"label": predictor.label})
    folder = os.path.join(local_folder, "saved_model")
    specs = {feature.key: input_spec(feature) for feature in schema.features}

    @tf.function(input_signature=[specs], autograph=predictor.needs_autograph)
    def score(inputs: Tensors) -> tf.Tensor:
        return predictor.scores(predictor.model(inputs, training=False))

    with context.store.get(TRANSFORM, dataset.transform).local("transform") as fitted:
        transform = Transform(fitted, schema)
        _save(predictor, transform, score, folder)
        with tf.device("/CPU:0"):
            rows, origins, features = probe(context.store, dataset, transform)
            scores = score(model_inputs(features, schema)).numpy()
    explainer = pkgutil.resolve_name(MODELS[predictor.kind].explainer)
    explainer.write(predictor.model, schema, features, folder)
    Reference(rows, origins, features, scores).write(local_folder)
    weights = [each.model_dump(exclude_none=True) for each, _ in named_weights(predictor.model)]
    files.write_bytes(
        os.path.join(local_folder, WEIGHTS), encode_document({"weights": weights}), sync=False
    )
    Card(
        id=fingerprint,
        name=context.spec.name,
        date=facts.date,
        kind=predictor.kind,
        inputs={raw.column: raw.key for raw in schema.request_columns},
        classes=schema.label.classes,
        metrics=facts.metrics,
        device=facts.training.device,
        dataset=facts.dataset,
        transform=dataset.transform,
        partitions=tuple(partition.key for partition in dataset.partitions),
        rows=dataset.counts,
        spec=masked(context.spec.text),
        versions=facts.versions,
        record_schema=schema,
        parsing=Parsing.of(
            context.spec, _raw_files(context.store, dataset), spellings(context.store, dataset)
        ),
        final_fit=facts.final_fit,
        sometimes_missing=sometimes_missing(context.store, dataset),
    ).write(folder)
    write_checksums(folder)
