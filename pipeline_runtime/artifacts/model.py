"""`model`: a trained model's export, and what verify and a warm start need beside it."""

import dataclasses
import datetime as dt
from collections.abc import Iterable
from typing import Any

from pydantic import Field

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.training import NOT_RESULT
from pipeline_runtime.spec.user_code import code_digests
from pipeline_runtime.store.fingerprint import ArtifactRef, Kind, Recipe, settings
from pipeline_runtime.store.store import Artifact

GATED = "gated"

Metrics = dict[str, float | None]


class Increment(Frozen):
    """How a model continues the one that it starts from."""

    since: dt.date  # of the chain's first model, which was trained from scratch
    new: tuple[str, ...]  # the training partitions that the chain has not learned from
    earlier: tuple[str, ...]  # those that it has learned from, and that have left the window


class Parents(Frozen):
    """The models that a run may continue, newest first."""

    models: tuple[str, ...] = ()
    why_none: str = "an experiment depends on no other run"


class ModelRecipe(Recipe):
    dataset: str = Field(title="the records")
    model: dict[str, Any] = Field(title="model.{}")
    training: dict[str, Any] = Field(title="training.{}")
    warm_start: str | None = Field(title="the model to start from")
    code: dict[str, str] | None = Field(default=None, title="{}")
    threshold: Any = Field(default=None, title="label.threshold")
    increment: Increment | None = Field(default=None, title="the rows to continue with")

    def made_from(self) -> Iterable[str]:
        """A model works without the one that it started from."""
        return [self.dataset]


class NetworkSummary(Frozen):
    epochs: int
    best_epoch: int
    steps: int
    batch_size: int
    devices: int
    device: str | None = None  # such as `CPU` or `2 x NVIDIA H100`; older models don't say
    seconds: float
    input_wait: float  # as a share of the steps' time


class ForestSummary(Frozen):
    trees: int
    device: str = "CPU"
    seconds: float


class ModelFacts(Frozen):
    metrics: dict[str, Metrics]  # by split
    history: tuple[dict[str, Any], ...]  # losses and metrics, by epoch or boosting round
    training: NetworkSummary | ForestSummary
    dataset: str
    date: dt.date
    versions: dict[str, str]
    final_fit: bool = False


MODEL = Kind("model", ModelRecipe, ModelFacts, algorithm=6)
ModelArtifact = Artifact[ModelRecipe, ModelFacts]


def gated(model: ModelArtifact) -> ModelArtifact:
    """The model as it was before any final fit: the one that its metrics are of.

    The gate compares these and warm starts begin from them, so every night's test stays unseen.
    """
    if not model.facts.final_fit:
        return model
    manifest = model.manifest.model_copy(update={"files": model.files_in(GATED)})
    return dataclasses.replace(model, folder=model.path(GATED), manifest=manifest)


def plan_model(
    spec: Spec, dataset: str, warm_start: str | None, increment: Increment | None = None
) -> ArtifactRef:
    recipe = ModelRecipe(
        dataset=dataset,
        model=settings(spec.model, without={"file"}),
        training=settings(spec.training, without=NOT_RESULT),
        warm_start=warm_start,
        increment=increment,
        code=code_digests(spec.model.file) if spec.model.file else None,
        threshold=settings(spec.label).get("threshold"),
    )
    return MODEL.ref(recipe)
