"""The train step: fits a model, exports it and commits the `model` artifact."""

import contextlib
import dataclasses
import os
import pkgutil
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.model import GATED, MODEL, ModelFacts, ModelRecipe, plan_model
from pipeline_runtime.errors import SpecError
from pipeline_runtime.runner.processes.commands import Assist
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.processes.tf_config import require_chief
from pipeline_runtime.runner.steps.train import Train
from pipeline_runtime.store import files
from training.export.saved_model import VERSIONS, export_model
from training.fit import exact_labels
from training.fit.checkpoints import Checkpoints
from training.fit.cluster import open_cluster
from training.fit.final_fit import final_fit
from training.fit.incremental import CannotContinue, rows_to_learn
from training.models import Fitted, Predictor

_SCALARS = "tensorboard"


@contextlib.contextmanager
def _scalars(folder: str) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Writes each epoch's history for TensorBoard."""
    writer = tf.summary.create_file_writer(folder)

    def write(entry: dict[str, Any]) -> None:
        with writer.as_default(entry["epoch"]):
            for name, value in entry.items():
                if name != "epoch" and value is not None:
                    tf.summary.scalar(name.replace("_", "/", 1), value)
        writer.flush()

    with contextlib.closing(writer):
        yield write


def _fit(
    context: JobContext,
    data: Dataset,
    recipe: ModelRecipe,
    checkpoints: Checkpoints,
    on_epoch: Callable[[dict[str, Any]], None] = lambda entry: None,
) -> tuple[Fitted, Predictor | None]:
    """The model that is measured, and the one that a final fit made of it."""
    trainer = pkgutil.resolve_name(context.spec.model.rules.trainer)
    fitted: Fitted | None = None
    if recipe.increment:
        part = rows_to_learn(data, recipe.increment)
        try:
            fitted = trainer(context, part, recipe.warm_start, checkpoints, on_epoch, whole=data)
            data = part
        except CannotContinue:
            context.reporter.info("That model can't be continued, so this one trains on all rows.")
    fitted = fitted or trainer(context, data, recipe.warm_start, checkpoints, on_epoch)
    if exact_labels.are_needed(context, fitted.predictor):
        metrics = exact_labels.exact_metrics(context, fitted.predictor, data)
        fitted = dataclasses.replace(fitted, metrics=metrics)
    return fitted, final_fit(context, data, fitted) if context.spec.training.final_fit else None


def train(context: JobContext, job: Train) -> None:
    require_chief()
    store, model = context.store, job.ref
    draft = store.draft(MODEL, model)
    data = Dataset.open(store, draft.recipe.dataset)
    checkpoints = Checkpoints(store, model.fingerprint)
    cluster = open_cluster(context.spec.training.device)
    cluster.from_chief([model.fingerprint, model.recipe])
    with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
        # In a local store, TensorBoard can follow the run as it goes.
        logs = files.join(draft.folder if files.is_local(store.root) else scratch, _SCALARS)
        exported = os.path.join(scratch, "export")
        try:
            with _scalars(logs) as write:
                fitted, final = _fit(context, data, draft.recipe, checkpoints, write)
            facts = ModelFacts(
                metrics={split: dict(each) for split, each in fitted.metrics.items()},
                history=fitted.history,
                training=fitted.summary,
                dataset=draft.recipe.dataset,
                date=job.date,
                versions=VERSIONS,
            )
            context.reporter.progress(1, 1, "exporting")
            if final:
                gated = os.path.join(exported, GATED)
                export_model(context, fitted.predictor, data, model.fingerprint, facts, gated)
                facts = facts.model_copy(update={"final_fit": True})
            served = final or fitted.predictor
            export_model(context, served, data, model.fingerprint, facts, exported)
            stored = draft.upload(logs, _SCALARS) + draft.upload(exported)
            cluster.from_chief("done")  # TensorFlow would end the chief if the others left early
        except Exception:
            with contextlib.suppress(OSError):
                draft.discard()
            raise
    draft.commit(stored, facts)
    checkpoints.remove()


def assist(context: JobContext, job: Assist) -> str:
    """Train the chief's next model with it, storing nothing. Gives that model's fingerprint."""
    spec, store = context.spec, context.store
    context.reporter.progress(0, 1, "waiting for the chief")
    cluster = open_cluster(spec.training.device)
    model, stored = cluster.from_chief(None)
    recipe = ModelRecipe.model_validate(stored)
    if plan_model(spec, recipe.dataset, recipe.warm_start, recipe.increment).fingerprint != model:
        raise SpecError(
            f"{spec.path} trains another model than the chief's spec. Use the same one."
        )
    _fit(context, Dataset.open(store, recipe.dataset), recipe, Checkpoints(store, model))
    cluster.from_chief(None)
    return str(model)
