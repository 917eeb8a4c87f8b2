"""What every kind of model gives to be measured and exported, and how it is fitted."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

import keras
import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.objectives import Objective, objective_of
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.model import MODELS, Model
from training.fit.checkpoints import Checkpoints


@dataclass(frozen=True)
class Predictor:
    """`model` takes features by `FeatureInfo.key`, with images decoded.

    Its raw outputs are float32 [N, members, outputs]: logits, or the label in deviations from its
    mean. The members of an ensemble are scored together.
    """

    model: keras.Model
    kind: str
    label: LabelInfo

    @property
    def objective(self) -> Objective:
        return objective_of(self.label)

    @property
    def needs_autograph(self) -> bool:
        return MODELS[self.kind].needs_autograph

    def scores(self, raw_outputs: tf.Tensor) -> tf.Tensor:
        return self.objective.scores(tf, raw_outputs)


class Trainer(Protocol):
    """The module that an entry of `MODELS` names."""

    def fit(
        self,
        context: JobContext,
        dataset: Dataset,
        warm_start: str | None,
        checkpoints: Checkpoints,
        on_epoch: Callable[[dict[str, Any]], None],
    ) -> tuple[Predictor, dict[str, Any]]:
        """The model, with its facts: `metrics`, `history` and `training`."""

    def refit(self, context: JobContext, dataset: Dataset, first: Any, epochs: int) -> Predictor:
        """A second model, on more rows. `fit` gave `first`, which was best after `epochs`."""


def trainer_of(model: Model) -> Trainer:
    return cast(Trainer, importlib.import_module(model.rules.trainer))
