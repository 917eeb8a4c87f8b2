"""Compiles the spec's features and their statistics into one TFT `preprocessing_fn`."""

import functools
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from beam_jobs.analyze.tft_internals import declare_range
from beam_jobs.ops import fit_op
from beam_jobs.ops.fitting import Fit, Fitted
from beam_jobs.ops.shared_table import SharedTable
from pipeline_runtime.artifacts.column_summaries import TableSummary
from pipeline_runtime.artifacts.tfrecords.precision import need_64_bits
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, RawInput
from pipeline_runtime.artifacts.transform import VocabularyFile
from pipeline_runtime.errors import SpecError
from pipeline_runtime.features.transform.tensors import missing_value
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.features import ListOp, Op
from pipeline_runtime.spec.limits import ONE_HOT_IDS
from pipeline_runtime.spec.pipeline import LABEL, MISSING_SUFFIX, WEIGHT

_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def graph_keys(names: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """A name that TensorFlow can take for each: its own where possible. Case is no difference."""
    used, keys = {"self", *(key.lower() for key in taken)}, {}
    for name in sorted(names, key=lambda name: (not _PLAIN.fullmatch(name), name)):
        stem = name
        if not _PLAIN.fullmatch(name):
            letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
            stem = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")
            stem = stem if stem[:1].isalpha() else f"x_{stem}".strip("_")
        key, number = stem, 1
        while key.lower() in used or keyword.iskeyword(key):
            number += 1
            key = f"{stem}_{number}"
        used.add(key.lower())
        keys[name] = key
    return keys


def feature_keys(spec: Spec) -> dict[str, str]:
    names = [each for name in spec.features for each in (name, name + MISSING_SUFFIX)]
    return graph_keys(names, (LABEL, WEIGHT))


def raw_inputs(
    spec: Spec, names: Sequence[str] | None = None, wide: Collection[str] = ()
) -> tuple[RawInput, ...]:
    """Of the columns that features use, unless `names` gives others."""
    keys = graph_keys(names := names or spec.input_columns)
    return tuple(
        RawInput(column=n, key=keys[n], type=spec.all_columns[n].type, is_wide=n in wide)
        for n in names
    )


def _crowded_floats(spec: Spec, training: TableSummary) -> set[str]:
    """Other floats enter the graph in 32 bits, which is what most clients send."""
    return {
        name
        for name in spec.input_columns
        if spec.all_columns[name].type in ("float", "list<float>")
        and (numbers := training.columns[name].numbers)
        and need_64_bits(numbers.sketch.values)
    }


def raw_metadata(inputs: Iterable[RawInput]) -> tft.DatasetMetadata:
    def feature(raw: RawInput) -> Any:
        size = raw.declared.vector_size
        dtype = tf.float32 if raw.is_wide else tf.as_dtype(raw.dtype)  # a schema has one float
        if raw.declared.is_list:
            return tf.io.VarLenFeature(dtype)
        return tf.io.FixedLenFeature([size] if size else [], dtype)

    return tft.DatasetMetadata.from_feature_spec({raw.key: feature(raw) for raw in inputs})


def type_specs(inputs: Iterable[RawInput]) -> dict[str, tf.TypeSpec]:
    def spec(raw: RawInput) -> tf.TypeSpec:
        size = raw.declared.vector_size
        if raw.declared.is_list:
            return tf.SparseTensorSpec([None, None], raw.dtype)
        return tf.TensorSpec([None, size] if size else [None], raw.dtype)

    return {raw.key: spec(raw) for raw in inputs}


def _dense(values: Any, op: Op) -> tf.Tensor:
    """A list as `max_length` values, padded at the end."""
    if not (isinstance(values, tf.SparseTensor) and isinstance(op, ListOp)):
        return values
    lists = tf.RaggedTensor.from_value_rowids(
        values.values, values.indices[:, 0], values.dense_shape[0], validate=False
    )
    kept = lists[:, -op.max_length :] if op.keep == "last" else lists
    padding = tf.constant(missing_value(values.dtype.name), values.dtype)
    return kept.to_tensor(padding, shape=[None, op.max_length])


def _require_narrow(feature: FeatureInfo) -> None:
    ids = (feature.cardinality or 0) - 1 - feature.oov_buckets
    if feature.one_hot and ids > ONE_HOT_IDS:
        raise SpecError(
            f"Feature {feature.name} has {ids:,} tokens, and `one_hot` takes at most "
            f"{ONE_HOT_IDS:,}. Remove `one_hot`, or set `top_k`."
        )


class BuiltIns:
    """The spec's `features`. Calling it inside a `preprocessing_fn` gives their tensors."""

    def __init__(
        self, spec: Spec, training: TableSummary, vocabularies: Mapping[str, VocabularyFile]
    ) -> None:
        self.inputs = raw_inputs(spec, wide=_crowded_floats(spec, training))
        self.features: list[FeatureInfo] = []
        self.warnings: list[str] = []
        self._steps: list[tuple[Op, list[str], Fitted, list[FeatureInfo]]] = []
        keys, inputs = feature_keys(spec), {raw.column: raw.key for raw in self.inputs}
        table = SharedTable()

        @functools.cache
        def fit(name: str) -> Fitted:
            op = spec.features[name]
            first = op.columns_of(name)[0]
            declared, summary = spec.all_columns[first], training.columns[first]
            return fit_op(op, Fit(declared, summary, spec.timezone, vocabularies.get(name), table))

        # Sorted, since the order of the spec's keys is not part of the fingerprint.
        for name, op in sorted(spec.features.items()):
            columns, like = op.columns_of(name), getattr(op, "like", None)
            declared, fitted = spec.all_columns[columns[0]], fit(like or name)
            if fitted.refusal:
                raise SpecError(f"`features.{name}`: {columns[0]} {fitted.refusal}.")
            length = op.max_length if declared.is_list and isinstance(op, ListOp) else None
            size = length or declared.vector_size
            shared: Any = {"op": op.op, "columns": columns, "is_list": declared.is_list}
            own: Any = {"shape": (size,) if size else (), "one_hot": getattr(op, "one_hot", False)}
            outputs = [
                FeatureInfo(name=name, key=keys[name], like=like, **shared | own | fitted.info)
            ]
            _require_narrow(outputs[0])
            if outputs[0].kind == "number":
                flag, shape = name + MISSING_SUFFIX, (length,) if length else ()
                outputs += [
                    FeatureInfo(name=flag, key=keys[flag], kind="flag", shape=shape, **shared)
                ]
            self.features += outputs
            self._steps.append((op, [inputs[each] for each in columns], fitted, outputs))
            empty = any(training.columns[c].missing == training.columns[c].rows for c in columns)
            if warning := "is wholly missing in the training rows" if empty else fitted.warning:
                self.warnings.append(f"Feature {name} {warning}.")

    def __call__(self, raw: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        tensors = {}
        for op, keys, fitted, outputs in self._steps:
            values = fitted.apply(*(_dense(raw[key], op) for key in keys))
            for feature, tensor in zip(outputs, values, strict=True):
                if None not in feature.shape:
                    tensor.set_shape([None, *feature.shape])
                if feature.cardinality:
                    ids = tensor.values if None in feature.shape else tensor
                    declare_range(ids, tf.constant(feature.cardinality - 1, tf.int64))
                tensors[feature.key] = tensor
        return tensors
