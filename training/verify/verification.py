"""The verify step: proof that a moved copy of the export does what training did."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence

import tensorflow as tf
from numpy.typing import NDArray

from pipeline_runtime.artifacts.model import MODEL, ModelArtifact, gated
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.artifacts.verification import VERIFICATION, VerificationFacts
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.input_pipeline.images import decode_images
from pipeline_runtime.objectives import objective_of
from pipeline_runtime.registry.exports import EXPORT
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.verify import Verify
from pipeline_runtime.store import files
from pipeline_runtime.store.integrity import faults, good_copy
from pipeline_runtime.store.store import Store
from training.export.card import Card
from training.export.examples import encode_examples
from training.export.exported import Arrays, Exported, as_text, pad_to
from training.export.reference import Reference
from training.verify.comparing import TOLERANCE, Mismatch, compare
from training.verify.made_columns import check_made_columns

_ALONE = 48  # rows that are also sent one at a time


def _copy_export(model: ModelArtifact, target: str) -> None:
    for file in model.files_in(EXPORT):
        with contextlib.suppress(FileNotFoundError):  # reported later, with its feature
            files.download(model.path(f"{EXPORT}/{file.name}"), os.path.join(target, file.name))


def _check_files(store: Store, model: ModelArtifact, folder: str) -> None:
    """A sample can't reach every token, so vocabularies are compared whole."""
    card, listed = Card.read(folder), model.files_in(EXPORT)
    fitted = store.get(TRANSFORM, card.transform).files_in("transform/transform_fn")
    # A user's function may make a vocabulary that its graph, and so the export, does not use.
    owners = {
        file.name: "`preprocessing`"
        for file in fitted
        if file.name.startswith("assets/") and any(file.name == each.name for each in listed)
    }
    for feature in card.record_schema.features:
        if feature.vocabulary:
            owners[f"assets/{feature.vocabulary}"] = f"the feature {feature.name!r}"
    intact = {file.name for file in fitted if file.name in owners and good_copy(file, [folder])}
    for name, owner in owners.items():
        if name not in intact:
            raise Mismatch(
                f"the vocabulary of {owner} ({name}) is missing, or is not the one that made the "
                "training records"
            )
    for fault in faults(folder, listed):
        raise Mismatch(f"its file {fault.file.name} is missing or has changed since it was written")


def _check_features(
    export: Exported, served: Arrays, trained: Arrays, origins: Sequence[str]
) -> float:
    gaps = []
    for feature in export.schema.features:
        pair = [served[feature.name], trained[feature.name]]
        if None in feature.shape:
            pair = [pad_to(each, max(x.shape[1] for x in pair), feature.padding) for each in pair]
        gaps.append(compare(f"the feature {feature.name!r}", pair[0], pair[1], origins))
    return max(gaps)


def _check_answers(
    label: LabelInfo, how: str, served: Arrays, scores: NDArray, origins: Sequence[str]
) -> float:
    objective = objective_of(label)
    given = objective.scores_in(served)
    # The tolerance scales with the label's deviation, as float32's rounding error does.
    gap = compare(f"the score ({how})", given, scores, origins, max(label.deviation, 1.0))
    decided = as_text(objective.answers(tf, tf.constant(given))["prediction"].numpy())
    compare(f"the prediction ({how})", served["prediction"], decided, origins)
    return gap


def check_behaviour(
    model: str, export: Exported, reference: Reference, alone: int = _ALONE
) -> VerificationFacts:
    rows, schema, trained = reference.rows, export.schema, dict(reference.features)
    for feature in schema.features:
        if feature.kind == "image":
            trained[feature.name] = decode_images(trained[feature.name], feature).numpy()
    count = rows.num_rows
    # The made-up rows, which hold the missing and unseen values, come last.
    singles = sorted(
        {*range(min(count, alone // 4)), *range(max(count - alone * 3 // 4, 0), count)}
    )
    # The signatures that make columns are held to these ones by `check_made_columns`.
    examples = None if schema.enrichment else encode_examples(rows, schema.inputs)
    feature_gaps, score_gaps = [], []
    for part in (slice(0, count), *(slice(row, row + 1) for row in singles)):
        table, origins = rows[part], reference.origins[part]
        expected = {name: values[part] for name, values in trained.items()}
        feature_gaps.append(
            _check_features(export, export.features_as_of(table), expected, origins)
        )
        answers = {"serving_default": export.predict_as_of(table)}
        if examples:
            answers["serve_examples"] = export.predict_examples(examples[part])
        for signature, served in answers.items():
            how = f"{signature}, {'alone' if table.num_rows == 1 else 'in a batch'}"
            scores = reference.scores[part]
            score_gaps.append(_check_answers(schema.label, how, served, scores, origins))
    return VerificationFacts(
        model=model,
        rows=count,
        alone=len(singles),
        tolerance=TOLERANCE,
        feature_difference=max(feature_gaps),
        score_difference=max(score_gaps),
    )


@contextlib.contextmanager
def refusing_mismatch(home: str) -> Iterator[None]:
    """`home` is the artifact to be made again."""
    try:
        yield
    except (Mismatch, tf.errors.OpError) as error:
        reason = error.message if isinstance(error, tf.errors.OpError) else error
        raise HeadraceError(
            f"The exported model does not serve as it was trained: {reason}. It will not be "
            "published. If your own code depends on chance or on a row's neighbours, fix "
            f"it; otherwise delete {home} and run again."
        ) from None


def _verified(store: Store, artifact: ModelArtifact, enriched: Sequence[str]) -> VerificationFacts:
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
        _copy_export(artifact, folder)
        _check_files(store, artifact, folder)
        export = Exported(folder)
        # Lookups are checked when they are put in.
        if export.schema.enrichment and not export.schema.lookups:
            check_made_columns(store, export, enriched, None)
        return check_behaviour(artifact.fingerprint, export, Reference.read(artifact))


def verify(context: JobContext, job: Verify) -> None:
    """Commit the `verification` artifact, or refuse the model."""
    store, draft = context.store, context.store.draft(VERIFICATION, job.ref)
    artifact = store.get(MODEL, draft.recipe.model)
    with refusing_mismatch(os.path.dirname(artifact.folder)):
        if artifact.facts.final_fit:
            _verified(store, gated(artifact), ())
        draft.commit([], _verified(store, artifact, job.enriched))
