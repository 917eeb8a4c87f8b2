"""A model's answers on raw labelled rows, and what the gate asks of them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.judgement import Comparison, Curves, Ordering
from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.objectives import grouped, labels, objective_of
from pipeline_runtime.objectives.metrics import Metrics
from pipeline_runtime.objectives.outcomes import Floats, Outcomes, log_loss
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.tasks import TASKS


@dataclass(frozen=True)
class Scores(Outcomes):
    label: LabelInfo  # the model's own, since two models may number their classes differently
    missed: Floats  # the loss for classes that it lacks, where `loss` leaves them out

    @classmethod
    def of(
        cls, answers: dict[str, Any], table: pa.Table, label: Label, info: LabelInfo
    ) -> "Scores":
        if info.loss != label.loss:  # two models are compared by today's loss
            info = info.model_copy(update={"loss": label.loss, "mean": abs(info.mean) or 1.0})
        objective = objective_of(info)
        weight = column(table, label.weight).to_numpy() if label.weight else np.ones(len(table))
        predicted = np.asarray(objective.scores_in(answers), np.float64)
        targets = labels.targets(table, label)
        known = objective.encode(targets), weight.astype(np.float64)
        found: dict[str, Any] = vars(objective.outcomes(predicted, *known)) | {
            "request": labels.requests(table, label)
        }
        scores = cls(**found, label=info, missed=objective.unknown(targets) * log_loss(np.zeros(1)))
        if label.task == "recommend":
            from training.evaluation.lists import ListScores  # it extends this class

            return ListScores.of_candidates(scores, table, label)
        return scores

    def metrics(self) -> dict[str, float | None]:
        found = Metrics(self.label).count(self).result()
        own: dict[str, float | None] = {name: found.get(name) for name in self.label.metrics}
        if self.request is not None:
            ordered = grouped.metrics(self)
            own |= {name: ordered[name] for name in TASKS[self.label.task].group_metrics}
        return own

    def judged_metrics(self) -> dict[str, float | None]:
        """A row of a class that the model lacks is a miss, but its loss would drown the others'."""
        loss = self.label.metrics[0]
        return self.metrics() | {loss: self[self.group >= 0].metrics()[loss]}

    def constant(self) -> dict[str, float | None]:
        return objective_of(self.label).baseline(self)

    def skill(self) -> float | None:
        """The share of that constant's loss that the model saves."""
        name, summed = self.label.metrics[0], Metrics(self.label).count(self, with_ranking=False)
        loss, constant = summed.result().get(name), self.constant()[name]
        return 1 - loss / constant if constant and loss is not None else None

    def evidence(self) -> float:
        """The log likelihood ratio to that constant."""
        return self.effective_rows * objective_of(self.label).evidence(self)

    def curves(self) -> Curves:
        return Curves(**objective_of(self.label).curves(self))

    def ordering(self, live: "Scores | None" = None) -> Ordering | None:
        """Group by group, against the live model or else against a random order."""
        if self.request is None:
            return None
        own = grouped.orders(self)
        if not len(own.ndcg):
            return Ordering()
        other = own.by_chance if live is None else grouped.orders(live).ndcg
        return Ordering(
            groups=len(other),
            own=own.mean(own.ndcg) or 0,
            other=own.mean(other) or 0,
            error=own.error(own.ndcg - other),
        )

    def compared_with(self, live: "Scores") -> Comparison:
        """Row by row: what makes a row hard for both models is no part of the standard error."""
        own, theirs = self.loss + self.missed, live.loss + live.missed
        gaps = own - theirs
        variance = self.mean(np.square(gaps - self.mean(gaps)))
        return Comparison(
            rows=len(self),
            candidate=self.metrics(),
            live=live.metrics(),
            candidate_loss=self.mean(own),
            live_loss=live.mean(theirs),
            error=math.sqrt(variance / max(self.effective_rows - 1, 1)),
            ordering=self.ordering(live),
        )
