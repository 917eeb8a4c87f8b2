"""Stands in for the train and verify processes, which take four fifths of a small night's time.

It opens what they open, through the same checks, and stores models that TensorFlow could not load.
A model beats a constant if it has the feature `price`, and is the worse for having one hidden
unit. Ingest, analyze and materialize stay real.
"""

import uuid

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.export import EXPORT, ExportFacts
from pipeline_runtime.artifacts.judgement import JUDGEMENT, Comparison, Judgement
from pipeline_runtime.artifacts.lookups import LOOKUPS
from pipeline_runtime.artifacts.model import MODEL, ModelFacts
from pipeline_runtime.artifacts.verification import VERIFICATION, VerificationFacts
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.input_pipeline.shards import check_shards
from pipeline_runtime.registry import lineage
from pipeline_runtime.registry.exports import CHECKSUMS, checked_export, export_files
from pipeline_runtime.runner.steps.monitor import ScoreDays
from pipeline_runtime.runner.steps.publish import Judge
from pipeline_runtime.runner.steps.train import Train
from pipeline_runtime.runner.steps.verify import MakeExport, Verify
from pipeline_runtime.spec.split import SPLITS
from pipeline_runtime.spec.tasks import TASKS
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import as_json, encode_document
from pipeline_runtime.store.integrity import faults


def _open(context, model):
    artifact = context.store.get(MODEL, model)
    with checked_export(artifact.path("saved_model"), context.reporter.warn):
        return artifact


def _train(context, job):
    draft = context.store.draft(MODEL, job.ref)
    dataset = Dataset.open(context.store, draft.recipe.dataset)
    check_shards(context.store, dataset, SPLITS, context.reporter)
    if context.store.find(MODEL, draft.recipe.warm_start):
        _open(context, draft.recipe.warm_start)
    card = encode_document({"record_schema": as_json(dataset.record_schema)})
    contents = {
        "saved_model/saved_model.pb": b"the same graph every night",
        "saved_model/variables/variables.index": uuid.uuid4().bytes,
        "saved_model/assets.extra/model_card.json": card,
        "reference/rows.arrow": b"what training saw",
    }
    loss = 0.5 if context.spec.model.hidden == (1,) else 0.3
    if not any(feature.name == "price" for feature in dataset.record_schema.features):
        loss = 0.7
    ones = dict.fromkeys(("epochs", "best_epoch", "steps", "batch_size", "devices", "seconds"), 1)
    facts = ModelFacts(
        metrics={"test": {"log_loss": loss}},
        history=(),
        training=ones | {"input_wait": 0},
        dataset=draft.recipe.dataset,
        date=job.date,
        versions={},
    )
    draft.commit([draft.write(name, data) for name, data in contents.items()], facts)


def _verify(context, job):
    draft = context.store.draft(VERIFICATION, job.ref)
    model = context.store.get(MODEL, draft.recipe.model)
    if damage := faults(model.folder, model.manifest.files):
        raise HeadraceError(str(damage[0]))
    zeros = dict.fromkeys(
        ("rows", "alone", "tolerance", "feature_difference", "score_difference"), 0
    )
    draft.commit([], VerificationFacts(model=model.fingerprint, **zeros))


def _make_export(context, job):
    draft = context.store.draft(EXPORT, job.ref)
    model = _open(context, draft.recipe.model)
    lookups = context.store.get(LOOKUPS, draft.recipe.lookups)
    contents = {
        f.name: files.read_bytes(model.path(f"saved_model/{f.name}")) for f in export_files(model)
    }
    contents[CHECKSUMS] = encode_document({"files": [], "of": job.ref.fingerprint})
    stored = [draft.write(f"saved_model/{name}", data) for name, data in contents.items()]
    draft.commit(
        stored,
        ExportFacts(date=lookups.recipe.day, keys={}, rows=0),
    )


def _judge(context, job):
    draft = context.store.draft(JUDGEMENT, job.ref)
    metrics, comparison = _open(context, draft.recipe.model).facts.metrics["test"], None
    if draft.recipe.live:
        live = _open(context, draft.recipe.live)
        lineage.read(context.store, live.fingerprint)
        comparison = Comparison(
            rows=200,
            candidate=dict.fromkeys(TASKS["binary"].metrics) | metrics,
            live=dict.fromkeys(TASKS["binary"].metrics) | live.facts.metrics["test"],
            candidate_loss=metrics["log_loss"],
            live_loss=live.facts.metrics["test"]["log_loss"],
            error=0.01,
        )
    judgement = Judgement(
        rows=200,
        metrics=metrics,
        constant={"log_loss": 0.69},
        evidence=200 * (0.69 - metrics["log_loss"]),
        comparison=comparison,
    )
    draft.commit([], judgement)


_JOBS = {
    Train: _train,
    Verify: _verify,
    MakeExport: _make_export,
    Judge: _judge,
    ScoreDays: lambda _, job: [None] * len(job.days),
}


class QuickTrainer:
    """In place of `Children`."""

    def __init__(self, children):
        self._children = children

    def call(self, context, job):
        return _JOBS.get(type(job), self._children.call)(context, job)

    def prepare(self, spec, job):
        pass

    def retire(self, spec, child):
        pass
