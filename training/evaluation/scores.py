"""A model's answers on labelled rows, and the metrics and curves that follow from them."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.judgement import Comparison, Curves, Points
from pipeline_runtime.artifacts.model import Metrics
from pipeline_runtime.rows import labels
from pipeline_runtime.rows.tables import column
from pipeline_runtime.spec.label import Label, Task

Floats = NDArray[np.float64]

_LEAST = 1e-7  # no probability counts as less, as in Keras
_ROC_POINTS, _CALIBRATION_BINS, _RESIDUAL_BINS, _CLASSES_SHOWN = 100, 10, 30, 12


@dataclass(frozen=True)
class Scores:
    """Five numbers a row, whatever the number of classes.

    For multiclass, `said` is the probability of the likeliest class, and `truth` if it is right.
    """

    task: Task
    said: Floats
    truth: Floats
    loss: Floats  # a log loss or a squared error
    weight: Floats
    group: NDArray[np.int64]  # the true class as the model numbers it; -1 if it has no such class

    @classmethod
    def of(
        cls, answers: dict[str, Any], table: pa.Table, label: Label, classes: Sequence[str]
    ) -> Self:
        rows = table.num_rows
        weight = column(table, label.weight).to_numpy() if label.weight else np.ones(rows)
        key = "prediction" if label.task == "regression" else "probability"
        said = np.asarray(answers[key], np.float64)
        group = np.zeros(rows, np.int64)
        if label.task == "regression":
            truth = column(table, label.column).to_numpy().astype(np.float64)
            loss = np.square(said - truth)
        elif label.task == "binary":
            group = labels.positives(table, label).astype(np.int64)
            truth = group.astype(np.float64)
            loss = -np.log(np.maximum(np.where(group, said, 1 - said), _LEAST))
        else:
            # By name, since two models may number their classes differently.
            found = pc.index_in(labels.class_names(table, label), pa.array(classes, pa.string()))
            group = pc.fill_null(found, -1).to_numpy().astype(np.int64)
            given = np.where(group >= 0, said[np.arange(rows), group], 0)
            loss = -np.log(np.maximum(given, _LEAST))
            said, truth = said.max(axis=1), (said.argmax(axis=1) == group).astype(np.float64)
        return cls(label.task, said, truth, loss, weight.astype(np.float64), group)

    @classmethod
    def join(cls, parts: Sequence["Scores"]) -> Self:
        return cls(parts[0].task, *(np.concatenate([vars(p)[n] for p in parts]) for n in _ARRAYS))

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        return dataclasses.replace(self, **{name: vars(self)[name][rows] for name in _ARRAYS})

    def __len__(self) -> int:
        return len(self.loss)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.said).all() and np.isfinite(self.loss).all())

    @property
    def effective_rows(self) -> float:
        """How many rows of equal weight would tell as much."""
        return float(self.weight.sum() ** 2 / np.square(self.weight).sum())

    def mean(self, values: NDArray[Any]) -> float:
        return float(np.average(values, weights=self.weight))

    def metrics(self) -> Metrics:
        loss = self.mean(self.loss)
        if self.task == "regression":
            return {"rmse": math.sqrt(loss), "mae": self.mean(np.abs(self.said - self.truth))}
        if self.task == "multiclass":
            return {"log_loss": loss, "accuracy": self.mean(self.truth)}
        roc = self._roc()
        return {
            "log_loss": loss,
            "auc": float(np.trapezoid(roc[1], roc[0])) if roc else None,
            "accuracy": self.mean((self.said > 0.5) == self.truth),
        }

    def constant(self) -> Metrics:
        """Of the constant that fits these very rows best.

        The training mean would be too easy to beat: when the label drifts, a model of noise beats
        it whenever its own mean errs the right way.
        """
        if self.task == "regression":
            errors = self.truth - self.mean(self.truth) if np.ptp(self.truth) else self.truth * 0
            return {"rmse": math.sqrt(self.mean(np.square(errors)))}
        shares = np.bincount(self.group, self.weight) / self.weight.sum()
        shares = shares[shares > 0]
        entropy = -float(shares @ np.log(shares)) if len(shares) > 1 else 0.0
        return {"log_loss": entropy, "accuracy": float(shares.max())}

    def evidence(self) -> float:
        """The log likelihood ratio to that constant. A regression's errors are taken as normal."""
        loss, constant = self.mean(self.loss), self.constant()
        if self.task != "regression":
            return self.effective_rows * ((constant["log_loss"] or 0.0) - loss)
        if not constant["rmse"]:
            return 0.0
        return self.effective_rows * math.log(constant["rmse"] / max(math.sqrt(loss), 1e-150))

    def compared_with(self, live: "Scores") -> Comparison:
        """Row by row: what makes a row hard for both models is no part of the noise."""
        gaps = self.loss - live.loss
        variance = self.mean(np.square(gaps - self.mean(gaps)))
        return Comparison(
            rows=len(self),
            candidate=self.metrics(),
            live=live.metrics(),
            candidate_loss=self.mean(self.loss),
            live_loss=live.mean(live.loss),
            error=math.sqrt(variance / max(self.effective_rows - 1, 1)),
        )

    def _roc(self) -> tuple[Floats, Floats] | None:
        _, rank = np.unique(-self.said, return_inverse=True)
        false, true = (
            np.concatenate([[0], np.cumsum(np.bincount(rank, self.weight * side))])
            for side in (1 - self.truth, self.truth)
        )
        return (false / false[-1], true / true[-1]) if false[-1] and true[-1] else None

    def curves(self, classes: Sequence[str]) -> Curves:
        bins = np.array_split(np.argsort(self.said), min(_CALIBRATION_BINS, len(self) // 10 + 1))
        parts = [self[rows] for rows in bins]
        found: dict[str, Any] = {
            "calibration": [(part.mean(part.said), part.mean(part.truth)) for part in parts]
        }
        if self.task == "regression":
            found["residuals"] = self._residuals()
        elif self.task == "multiclass":
            totals = np.bincount(self.group + 1, self.weight)[1:]
            right = np.bincount(self.group + 1, self.weight * self.truth)[1:]
            common = np.argsort(-totals, kind="stable")[:_CLASSES_SHOWN]
            found["recall"] = [(classes[at], right[at] / totals[at]) for at in common if totals[at]]
        elif roc := self._roc():
            at = np.searchsorted(roc[0] + roc[1], np.linspace(0, 2, _ROC_POINTS))
            points = np.column_stack(roc)[np.unique(np.minimum(at, len(roc[0]) - 1))]
            found["roc"] = points.round(4).tolist()
        return Curves(**found)

    def _residuals(self) -> Points:
        residuals = self.truth - self.said
        reach = float(np.quantile(np.abs(residuals), 0.99)) or 1.0
        heights, edges = np.histogram(
            residuals.clip(-reach, reach), _RESIDUAL_BINS, (-reach, reach), weights=self.weight
        )
        middles = (edges[1:] + edges[:-1]) / 2
        return tuple(zip(middles.tolist(), (heights / heights.sum()).tolist(), strict=True))


_ARRAYS = ("said", "truth", "loss", "weight", "group")
