"""What every kind of model gives to be measured and exported."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.model import ForestSummary, NetworkSummary
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.objectives import Objective, objective_of
from pipeline_runtime.spec.model import MODELS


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


@dataclass(frozen=True)
class Fitted:
    """What the `trainer` of an entry of `MODELS` gives."""

    predictor: Predictor
    metrics: Mapping[str, Mapping[str, float]]  # by split
    history: tuple[dict[str, Any], ...]
    summary: NetworkSummary | ForestSummary
    refit: Callable[[Dataset], Predictor]  # gives a second model, trained on more rows
