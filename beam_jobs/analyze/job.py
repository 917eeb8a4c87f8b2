"""A window's summaries to a `transform` artifact: a standard TFT output, and its schema."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence

import tensorflow_transform as tft
from tensorflow_transform.tf_metadata import metadata_io

from beam_jobs.analyze import tft_internals
from beam_jobs.analyze.built_ins import (
    BuiltIns,
    feature_keys,
    raw_inputs,
    raw_metadata,
    type_specs,
)
from beam_jobs.analyze.missing_ints import require_masked
from beam_jobs.analyze.vocabularies import build_vocabularies
from beam_jobs.execution.chain import scratch
from pipeline_runtime.artifacts.column_summaries import TableSummary, read_summary
from pipeline_runtime.artifacts.summary import SUMMARY, SummaryArtifact
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, LabelInfo, RawInput, Schema
from pipeline_runtime.artifacts.transform import TRANSFORM, TransformFacts, VocabularyFile
from pipeline_runtime.objectives import OBJECTIVES
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.analyze import Analyze, CheckUserFunction
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.label import Label
from pipeline_runtime.store import files

_VALUES_SHOWN = 10


def _training_rows(summaries: Sequence[SummaryArtifact]) -> TableSummary:
    merged: list[TableSummary] = []
    for start in range(0, len(summaries), 64):
        parts = [read_summary(each, ["train"]) for each in summaries[start : start + 64]]
        merged = [TableSummary.merge([*merged, *parts])]
    return merged[0]


def _label_info(label: Label, training: TableSummary) -> LabelInfo:
    fitted = OBJECTIVES[label.task].fit(training.label, label)
    return LabelInfo(column=label.column, task=label.task, weighted=bool(label.weight), **fitted)


def _negatives(training: TableSummary) -> list[str]:
    """The spellings of the one class that `positive` leaves."""
    seen = training.negatives.categories
    if not (seen and seen.counts):
        return []
    ranked = sorted(seen.counts.items(), key=lambda item: (-item[1], item[0]))
    shown = ", ".join(f"{value!r} ({count:,})" for value, count in ranked[:_VALUES_SHOWN])
    more = ", and others" if len(ranked) > _VALUES_SHOWN else ""
    return [f"Label values taken as negative: {shown}{more}."]


def _local_vocabularies(
    context: JobContext, summaries: Sequence[SummaryArtifact], training: TableSummary, folder: str
) -> dict[str, VocabularyFile]:
    """Each is named after its feature, which is the name that it keeps as an asset."""
    totals = {n: each.categories.total for n, each in training.columns.items() if each.categories}
    keys, found = feature_keys(context.spec), {}
    with scratch(context) as spill:
        for name, file in build_vocabularies(context, summaries, totals, spill).items():
            suffix = ".tfrecord.gz" if file.path.endswith(".tfrecord.gz") else ""
            found[name] = VocabularyFile(os.path.join(folder, keys[name] + suffix), file.tokens)
            files.download(file.path, found[name].path)
    return found


def _name_vocabularies(output: str, features: Sequence[FeatureInfo]) -> None:
    """So that `TFTransformOutput` finds each by its feature's name, whatever that holds."""
    folder = os.path.join(output, tft.TFTransformOutput.TRANSFORMED_METADATA_DIR)
    path = os.path.join(folder, tft.TFTransformOutput.ASSET_MAP)
    known: Mapping[str, str] = json.loads(files.read_bytes(path)) if files.exists(path) else {}
    ours = {feature.name: feature.vocabulary for feature in features if feature.vocabulary}
    files.write_bytes(path, json.dumps({**known, **ours}).encode(), sync=False)


def check_user_function(context: JobContext, job: CheckUserFunction) -> None:
    from beam_jobs.analyze.user_function import UserFunction

    UserFunction(context.spec, raw_inputs(context.spec)).vet(context)


def analyze(context: JobContext, job: Analyze) -> None:
    spec, store = context.spec, context.store
    draft = store.draft(TRANSFORM, job.ref)
    fitted_on = [store.get(SUMMARY, each) for each in draft.recipe.summaries.values()]
    training = _training_rows(fitted_on)
    label = _label_info(spec.label, training)
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
        output = os.path.join(folder, "output")
        vocabularies = _local_vocabularies(context, fitted_on, training, f"{folder}/vocabularies")
        built_ins = BuiltIns(spec, training, vocabularies)
        features, warnings = built_ins.features, built_ins.warnings
        context.reporter.progress(0, 0, "writing the TFT graph")
        if spec.preprocessing:
            from beam_jobs.analyze.tft_analyzers import analyze_with_function

            features += analyze_with_function(context, built_ins, fitted_on, output)
            require_masked(spec, training, output)
        else:
            tft_internals.write_output(built_ins, type_specs(built_ins.inputs), output)
        raw_folder = os.path.join(output, tft.TFTransformOutput.RAW_METADATA_DIR)
        metadata_io.write_metadata(raw_metadata(built_ins.inputs), raw_folder)
        _name_vocabularies(output, features)
        schema = _schema(spec, built_ins.inputs, tuple(features), label)
        notes = tuple(_negatives(training))
        facts = TransformFacts(record_schema=schema, notes=notes, warnings=tuple(warnings))
        draft.commit(draft.upload(output, "transform"), facts)


def _schema(
    spec: Spec, inputs: tuple[RawInput, ...], features: tuple[FeatureInfo, ...], label: LabelInfo
) -> Schema:
    rules = spec.enrichment
    made = [name for name in spec.input_columns if name in rules.made]
    # An expression must see the very number that it saw in training, as `price <= 0.1` shows.
    needed = rules.upstream(spec.input_columns, at_serving=True)
    read = {each for name in needed & rules.derive.keys() for each in rules.made[name].reads}
    wide = {name for name in read if rules.all_types[name] == "float"}
    wide |= {raw.column for raw in inputs if raw.is_wide}
    return Schema(
        inputs=inputs,
        features=features,
        label=label.model_copy(update={"weighted": label.weighted or spec.sample.negatives < 1}),
        enrichment=rules.only(made) if made else None,
        request=raw_inputs(spec, rules.request_columns(spec.input_columns), wide) if made else (),
        wide=tuple(sorted(wide)),
        shares_lookups=True,
    )
