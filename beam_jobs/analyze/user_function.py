"""Wraps a user's TFT function, so that its outputs are features that a model can take."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from beam_jobs.analyze import tft_internals
from beam_jobs.analyze.built_ins import feature_keys, graph_keys, type_specs
from beam_jobs.execution.runners import Runner
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, RawInput
from pipeline_runtime.errors import SpecError
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.pipeline import LABEL, MISSING_SUFFIX, WEIGHT
from pipeline_runtime.spec.user_code import describe_failure, load_function

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
_RANDOM_OPS = {"RandomUniform", "RandomUniformInt", "RandomStandardNormal", "RandomShuffle"} | {
    "TruncatedNormal",
    "Multinomial",
}
_MOST_IDS = 100_000_000


def _largest_id(ids: tf.Tensor) -> tf.Tensor:
    """As the mapper that made the ids declares it, or else as the training rows show it."""
    declared = tft_internals.declared_range(ids)
    return tf.cast(tf.maximum(declared[1] if declared else tft.max(ids), 0), tf.int64)


def _bounded(values: tf.Tensor) -> tf.Tensor:
    """Finite floats, or ids that an embedding can hold: one more for all others, one to pad."""
    if values.dtype.is_floating or values.dtype == tf.bool:
        values = tf.cast(values, tf.float32)
        return tf.where(tf.math.is_finite(values), values, 0.0)
    ids = tf.cast(values, tf.int64)
    other = _largest_id(ids) + 1
    ids = tf.where((ids < 0) | (ids > other), other, ids)
    tft_internals.declare_range(ids, other + 1)
    return ids


class UserFunction:
    """Calling it inside a `preprocessing_fn` gives the user's features by graph key."""

    def __init__(self, spec: Spec, inputs: Sequence[RawInput]) -> None:
        assert spec.preprocessing
        self._path, self._columns = spec.preprocessing.file, spec.preprocessing_columns
        self._function = load_function(self._path, spec.preprocessing.function)
        self._inputs = inputs
        self._taken = feature_keys(spec) | {LABEL: LABEL, WEIGHT: WEIGHT}
        self._outputs: dict[str, tuple[str, bool, tuple[int | None, ...]]] = {}

    def _refuse(self, problem: str) -> SpecError:
        return SpecError(f"{self._path}: {problem}")

    def _usable(self, name: Any, values: Any) -> Any:
        if not isinstance(name, str) or name in self._taken or name.endswith(MISSING_SUFFIX):
            raise self._refuse(f"the output name {name!r} is reserved or taken. Rename it.")
        if isinstance(values, tf.RaggedTensor):
            values = values.to_sparse()
        if not isinstance(values, tf.Tensor | tf.SparseTensor):
            raise self._refuse(f"output {name!r} is a {type(values).__name__}, not a tensor.")
        if values.dtype == tf.string:
            raise self._refuse(
                f"output {name!r} holds strings, which a model can't take. Pass it through "
                "tft.compute_and_apply_vocabulary or tft.hash_strings."
            )
        if isinstance(values, tf.SparseTensor):
            if values.indices.shape[1] not in (2, None):
                raise self._refuse(f"sparse output {name!r} must have two dimensions.")
            bounded = _bounded(values.values)
            aligned = tft.sparse_tensor_left_align(values.with_values(bounded))
            indices = tf.ensure_shape(aligned.indices, [None, 2])
            width = tf.maximum(tf.reduce_max(indices[:, 1]), -1) + 1
            return tf.SparseTensor(indices, bounded, tf.stack([values.dense_shape[0], width]))
        if not values.shape.rank or not values.shape[1:].is_fully_defined():
            raise self._refuse(
                f"output {name!r} has the shape {values.shape}. It needs one row per example, and "
                "a known size: use tf.ensure_shape, or return a sparse tensor."
            )
        return _bounded(values)

    def __call__(self, raw: Mapping[str, Any]) -> dict[str, Any]:
        given = {
            each.column: raw[each.key] for each in self._inputs if each.column in self._columns
        }
        try:
            outputs = self._function(given)
        except Exception as error:
            hint = f". It is given: {', '.join(given)}." if isinstance(error, KeyError) else ""
            raise SpecError(describe_failure(error, self._path) + hint) from None
        if not isinstance(outputs, Mapping) or not outputs:
            raise self._refuse("the function must return a dict of features by name.")
        usable = {name: self._usable(name, values) for name, values in outputs.items()}
        keys = graph_keys(usable, self._taken.values())
        for name, values in usable.items():
            shape = (None,) if isinstance(values, tf.SparseTensor) else tuple(values.shape[1:])
            self._outputs[name] = (keys[name], values.dtype == tf.int64, shape)
        return {keys[name]: values for name, values in usable.items()}

    def vet(self, context: JobContext) -> bool:
        """Trace it, refusing what can't be exported or run. Returns whether it has analyzers."""
        graph, analyzes = tft_internals.trace(self, type_specs(self._inputs))
        definition = graph.as_graph_def()
        inner = [node for function in definition.library.function for node in function.node_def]
        ops = {node.op for node in (*definition.node, *inner)}
        if ops & _PYTHON_OPS:
            raise self._refuse(
                "py_function and numpy_function run Python, which an exported model does not "
                "have. Write that part with TensorFlow ops."
            )
        if ops & _RANDOM_OPS:
            raise self._refuse(
                "it draws random numbers, so serving could not equal training. Remove them."
            )
        if analyzes and not (runner := Runner.of(context)).is_embedded:
            raise self._refuse(
                f"it needs TFT's analyzers, which can't run on {runner.name}. Use built-in ops "
                "for the statistics, or `beam.runner: embedded`."
            )
        return analyzes

    def features(self, output: str) -> list[FeatureInfo]:
        """After `vet`, and from the fitted TFT output in a local folder."""
        described = tft.TFTransformOutput(output).transformed_metadata.schema.feature
        largest = {
            each.name.split("$")[0]: each.int_domain.max
            for each in described
            if each.int_domain.is_categorical
        }
        found = []
        for name, (key, is_id, shape) in sorted(self._outputs.items()):
            if is_id and largest[key] > _MOST_IDS:
                raise self._refuse(
                    f"output {name!r} holds ints up to {largest[key] - 2:,}, and ints are taken as "
                    "ids. Cast it to float32, or hash it."
                )
            found.append(
                FeatureInfo(
                    name=name,
                    key=key,
                    kind="id" if is_id else "number",
                    op="preprocessing",
                    columns=self._columns,
                    shape=shape,
                    is_list=shape == (None,) or (is_id and bool(shape)),
                    cardinality=largest[key] + 1 if is_id else None,
                    padding=largest[key] if is_id else 0,
                )
            )
        return found
