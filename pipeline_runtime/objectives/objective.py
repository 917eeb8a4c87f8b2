"""What a task decides: how its label is encoded, learnt, answered and measured."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.objectives.outcomes import Floats, Outcomes
from pipeline_runtime.objectives.ranking import Ranking
from pipeline_runtime.spec.label import Label

if TYPE_CHECKING:
    from pipeline_runtime.artifacts.column_summaries import ColumnSummary

Tensor = Any


class Unit(NamedTuple):
    """A raw output that is an amount stands for `centre + scale * output`."""

    name: str
    centre: float
    scale: float


@dataclass(frozen=True)
class Objective(ABC):
    """The methods that build a graph are handed `tf`, because most callers must not load it.

    Raw outputs are float32 [N, members, width]. Scores are what the export answers.
    """

    label: LabelInfo

    calibration_axes: ClassVar[tuple[str, str]]  # what was predicted, and what was observed
    boosting: ClassVar[str]  # LightGBM's name for the loss
    score_name: ClassVar[str] = "probability"  # the export's output that holds the scores
    is_ranked: ClassVar[bool] = False  # whether its metrics need a `Ranking`
    is_rate: ClassVar[bool] = False  # whether checks follow the label as a share of positives

    @staticmethod
    def fault(values: pa.Array, label: Label) -> tuple[pa.Array, str] | None:
        """Which of the label column's values are rejected, and why."""
        return None

    @staticmethod
    @abstractmethod
    def targets(values: pa.Array, label: Label) -> pa.Array:
        """The label column as what is predicted: numbers, or the names of classes."""

    @staticmethod
    @abstractmethod
    def fit(targets: "ColumnSummary", label: Label) -> dict[str, Any]:
        """The fields of LabelInfo that the training rows decide."""

    def encode(self, targets: pa.Array) -> NDArray[Any]:
        """What the records hold, before `label.offset` is taken off and it is cast."""
        return np.asarray(targets.to_numpy())

    def unknown(self, targets: pa.Array) -> Floats:
        """How many classes of each row `encode` leaves out, so that they are in no loss."""
        return np.zeros(len(targets))

    @property
    def width(self) -> int:
        return len(self.label.classes) or 1

    @property
    def score_shape(self) -> tuple[int, ...]:
        """Of one row's scores."""
        return (len(self.label.classes),) if self.label.classes else ()

    def units(self) -> list[Unit]:
        """One for each raw output, unless they are logits."""
        return []

    def boosting_targets(self, labels: NDArray[Any]) -> Floats:
        """A line for each booster. They learn what a network's raw outputs are."""
        return labels.reshape(len(labels), -1).T.astype(np.float64)

    def boosting_settings(self, booster: int) -> dict[str, Any]:
        return {"objective": self.boosting, "num_class": 1 if self.label.shape else self.width}

    def prior(self) -> Floats:
        """The raw outputs of a model that knows only the training labels."""
        return np.zeros(self.width)

    @abstractmethod
    def losses(self, tf: Any, raw: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """Shaped as `raw`. A member's loss is their sum over the last axis."""

    @abstractmethod
    def scores(self, tf: Any, raw: Tensor) -> Tensor:
        """With the shift undone that `label.class_weights` gave the probabilities."""

    @abstractmethod
    def answers(self, tf: Any, scores: Tensor) -> dict[str, Tensor]:
        """The outputs of the export's signatures."""

    def scores_in(self, answers: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        return answers[self.score_name]

    @abstractmethod
    def outcomes(self, scores: Floats, labels: NDArray[Any], weights: Floats) -> Outcomes:
        """`labels` are as `encode` gives them."""

    def training_losses(self, rows: Outcomes) -> Floats:
        """What `losses` gives for these rows, and so what early stopping follows."""
        return rows.loss

    @abstractmethod
    def sums(self, rows: Outcomes) -> Floats:
        """What `metrics` needs beside the loss, as weighted sums that batches can add up."""

    @abstractmethod
    def metrics(self, loss: float, means: Floats, ranking: Ranking) -> dict[str, float | None]:
        """From the mean loss, and `sums` divided by the total weight."""

    def baseline(self, rows: Outcomes) -> dict[str, float | None]:
        """The metrics of the constant that fits these very rows best.

        The training mean would be too easy to beat: when the label drifts, a model of noise beats
        it whenever its own mean errs the right way.
        """
        shares = np.bincount(rows.group, rows.weight) / rows.weight.sum()
        shares = shares[shares > 0]
        entropy = -float(shares @ np.log(shares)) if len(shares) > 1 else 0.0
        return {"log_loss": entropy, "accuracy": float(shares.max())}

    def evidence(self, rows: Outcomes) -> float:
        """The log likelihood ratio to the baseline, for one row."""
        return (self.baseline(rows)["log_loss"] or 0.0) - rows.mean(rows.loss)

    @abstractmethod
    def curves(self, rows: Outcomes) -> dict[str, Any]:
        """The fields of the report's Curves."""
