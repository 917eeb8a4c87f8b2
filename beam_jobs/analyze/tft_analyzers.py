"""Runs TFT's own analyzers over the training rows, with its cache kept per partition."""

import base64
import functools
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_transform.beam import analyzer_cache
from tfx_bsl.tfxio import tensor_adapter, tensor_representation_util

from beam_jobs.analyze import tft_internals
from beam_jobs.analyze.built_ins import BuiltIns, raw_metadata, type_specs
from beam_jobs.analyze.user_function import UserFunction
from beam_jobs.execution.runners import Runner
from pipeline_runtime.artifacts.analyzer_cache import ANALYZER_CACHE, AnalyzerCacheRecipe
from pipeline_runtime.artifacts.row_files import column, plain, read_parts, read_rows, row_files
from pipeline_runtime.artifacts.summary import SummaryArtifact
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, RawInput
from pipeline_runtime.features.transform.tensors import missing_value
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.user_code import code_digests
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_document
from pipeline_runtime.store.fingerprint import ArtifactRef

_TYPES = {
    "float32": pa.float32(),
    "float64": pa.float64(),
    "int64": pa.int64(),
    "string": pa.large_binary(),
}
_BATCH_ROWS = 8192
_ENTRIES = "entries.json"


def _lists(array: pa.Array, raw: RawInput) -> pa.Array:
    """A column as TFT reads it: a list per row, holding what `serving_default` would be given."""
    kind, size = _TYPES[raw.dtype], raw.declared.vector_size
    if raw.declared.is_list:
        values = array.flatten()
        rows = pc.list_parent_indices(array).filter(values.is_valid()).to_numpy()
        offsets = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=len(array)))])
        return pa.LargeListArray.from_arrays(offsets, values.drop_null().cast(kind))
    if size:
        array = pc.fill_null(array, pa.scalar([None] * size, array.type)).flatten()
    values = pc.fill_null(plain(array).cast(kind), pa.scalar(missing_value(raw.dtype), kind))
    return pa.LargeListArray.from_arrays(np.arange(0, len(values) + 1, size or 1), values)


def _training_batches(
    paths: tuple[tuple[str, ...], str], inputs: Sequence[RawInput]
) -> Iterator[Any]:
    table = read_rows(paths[0]).select([raw.column for raw in inputs])
    table = table.filter(read_parts(paths[1]) == 0)
    if table.num_rows:
        lists = pa.table({raw.key: _lists(column(table, raw.column), raw) for raw in inputs})
        yield from lists.to_batches(_BATCH_ROWS)


def _adapter(inputs: Sequence[RawInput]) -> tensor_adapter.TensorAdapterConfig:
    schema = raw_metadata(inputs).schema
    return tensor_adapter.TensorAdapterConfig(
        pa.schema([(raw.key, pa.large_list(_TYPES[raw.dtype])) for raw in inputs]),
        tensor_representation_util.InferTensorRepresentationsFromSchema(schema),
    )


def _cache_work(context: JobContext, summary: SummaryArtifact) -> ArtifactRef:
    function = context.spec.preprocessing
    assert function
    recipe = AnalyzerCacheRecipe(
        summary=summary.fingerprint,
        code=code_digests(function.file),
        function=function.function,
        tft=tft.__version__,
    )
    return ANALYZER_CACHE.ref(recipe, summary.manifest.partition)


def _is_pickle(value: bytes) -> bool:
    """TFT pickles quantile sketches. Reading a store must not run code, so those are not kept."""
    return value[:1] == b"\x80"


def _read_cache(context: JobContext, wanted: ArtifactRef) -> dict[bytes, list[bytes]]:
    artifact = context.store.find(ANALYZER_CACHE, wanted.fingerprint)
    body = read_document(artifact.path(_ENTRIES)) if artifact else None
    entries = {
        base64.b64decode(key): [base64.b64decode(value) for value in values]
        for key, values in (body["entries"] if body else {}).items()
    }
    return {key: values for key, values in entries.items() if not any(map(_is_pickle, values))}


def _spill_entry(values: list[bytes], key: bytes, path: str) -> None:
    if not any(map(_is_pickle, values)):
        texts = [base64.b64encode(each).decode() for each in (key, *values)]
        files.write_bytes(path, json.dumps(texts).encode(), sync=False)


def _commit_cache(context: JobContext, wanted: ArtifactRef, folder: str) -> None:
    spilled = [json.loads(files.read_bytes(entry.path)) for entry in files.walk(folder)]
    if spilled and not context.store.has(wanted):
        draft = context.store.draft(ANALYZER_CACHE, wanted)
        body = encode_document({"entries": {key: values for key, *values in spilled}})
        draft.commit([draft.write(_ENTRIES, body)], Frozen())


def _run_analyzers(
    context: JobContext,
    function: Any,
    inputs: Sequence[RawInput],
    summaries: Sequence[SummaryArtifact],
    output: str,
    folder: str,
) -> None:
    data, cache = {}, {}
    refs = {analyzer_cache.DatasetKey(s.fingerprint): _cache_work(context, s) for s in summaries}
    pipeline = beam.Pipeline(options=Runner.of(context).options(1))
    read = functools.partial(_training_batches, inputs=inputs)
    for n, (key, summary) in enumerate(zip(refs, summaries, strict=True)):
        paths = row_files(context.store, summary)
        listed = pipeline | f"files {n}" >> beam.Create(paths, reshuffle=False)
        data[key] = listed | f"read {n}" >> beam.FlatMap(read).with_output_types(pa.RecordBatch)
        entries = {
            entry: pipeline | f"cache {n}.{m}" >> beam.Create(values, reshuffle=False)
            for m, (entry, values) in enumerate(_read_cache(context, refs[key]).items())
        }
        if entries:
            cache[key] = analyzer_cache.DatasetCache(entries, None)
    if cache:
        context.reporter.info(
            f"TFT's analyzer cache covers {len(cache)} of {len(refs)} partitions."
        )
    with tft_beam.Context(temp_dir=os.path.join(folder, "tft")):
        analysis = tft_beam.AnalyzeDatasetWithCache(function, pipeline=pipeline)
        transform_fn, fresh = (data, cache, _adapter(inputs)) | analysis
        transform_fn | tft_beam.WriteTransformFn(output)
        for key, entries in (fresh or {}).items():
            for m, (entry, values) in enumerate(entries.items()):
                path, label = os.path.join(folder, key.key, str(m)), f"{key.key}.{m}"
                gathered = values | f"gather {label}" >> beam.combiners.ToList()
                gathered | f"keep {label}" >> beam.Map(_spill_entry, entry, path)
        pipeline.run().wait_until_finish()
    for key, wanted in refs.items():
        _commit_cache(context, wanted, os.path.join(folder, key.key))


def analyze_with_function(
    context: JobContext,
    built_ins: BuiltIns,
    summaries: Sequence[SummaryArtifact],
    output: str,
) -> list[FeatureInfo]:
    """Write the TFT output of the built-in features and the user's. Returns the user's."""
    user = UserFunction(context.spec, built_ins.inputs)

    def preprocessing_fn(raw: dict[str, Any]) -> dict[str, Any]:
        return {**user(raw), **built_ins(raw)}

    if user.vet(context):
        with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
            _run_analyzers(context, preprocessing_fn, built_ins.inputs, summaries, output, folder)
    else:
        specs = type_specs(built_ins.inputs)
        tft_internals.write_output(preprocessing_fn, specs, output)
    return user.features(output)
