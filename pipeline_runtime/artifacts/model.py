"""`model`: a trained model's export, and what verify and a warm start need beside it."""

import datetime as dt
from collections.abc import Iterable
from typing import Any

from pydantic import Field

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.training import NOT_RESULT
from pipeline_runtime.store.fingerprint import Kind, Recipe, Work, settings
from pipeline_runtime.store.store import Artifact
from pipeline_runtime.user_code import code_digests

Metrics = dict[str, float | None]


class ModelRecipe(Recipe):
    dataset: str = Field(title="the records")
    model: dict[str, Any] = Field(title="model.{}")
    training: dict[str, Any] = Field(title="training.{}")
    warm_start: str | None = Field(title="the model to start from")
    code: dict[str, str] | None = Field(default=None, title="{}")

    def made_from(self) -> Iterable[str]:
        """A model works without the one that it started from."""
        return [self.dataset]


class TrainingSummary(Frozen):
    epochs: int
    best_epoch: int
    steps: int
    batch_size: int
    devices: int
    device: str | None = None  # such as `CPU` or `2 x NVIDIA H100`; older models don't say
    seconds: float
    input_wait: float  # as a share of the steps' time


class ModelFacts(Frozen):
    metrics: dict[str, Metrics]  # by split
    history: tuple[dict[str, Any], ...]  # each epoch's number, losses and metrics
    training: TrainingSummary
    dataset: str
    date: dt.date
    versions: dict[str, str]


MODEL = Kind("model", ModelRecipe, ModelFacts, algorithm=1)
ModelArtifact = Artifact[ModelRecipe, ModelFacts]


def plan_model(spec: Spec, dataset: str, warm_start: str | None) -> Work:
    recipe = ModelRecipe(
        dataset=dataset,
        model=settings(spec.model, without={"file"}),
        training=settings(spec.training, without=NOT_RESULT),
        warm_start=warm_start,
        code=code_digests(spec.model.file) if spec.model.file else None,
    )
    return MODEL.work(recipe)
