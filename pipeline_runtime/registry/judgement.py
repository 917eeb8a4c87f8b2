"""The `judgement` artifact: how a model scored on held-out rows, alone and beside the live one.

It holds measurements and no verdict, so a changed threshold needs no scoring.
"""

from typing import Literal, Self

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.gate import Gate
from pipeline_runtime.store.fingerprint import Work, work
from pipeline_runtime.store.store import Store

# Raise it whenever the same models would now get other scores.
ALGORITHM = 1

Metrics = dict[str, float | None]
Points = tuple[tuple[float, float], ...]


class Comparison(Frozen):
    """On the rows that the live model did not train on. A loss is a log loss or a squared error."""

    rows: int
    candidate: Metrics
    live: Metrics
    candidate_loss: float
    live_loss: float
    error: float  # the standard error of the difference between the two


class Slice(Frozen):
    column: str
    value: str
    rows: int
    metrics: Metrics
    comparison: Comparison | None = None


class Curves(Frozen):
    roc: Points = ()
    calibration: Points = ()  # mean prediction and mean outcome, in bins of equal size
    residuals: Points = ()  # the middle of a bin of label minus prediction, and its share
    recall: tuple[tuple[str, float], ...] = ()  # of the commonest classes


class Judgement(Frozen):
    split: Literal["test", "validation"] = "test"
    rows: int = 0
    is_finite: bool = True
    metrics: Metrics = {}  # noqa: RUF012
    constant: Metrics = {}  # noqa: RUF012
    evidence: float = 0.0  # the log likelihood ratio of the model to the best constant
    comparison: Comparison | None = None
    obstacle: str | None = None  # why the live model could not be compared
    notes: tuple[str, ...] = ()
    slices: tuple[Slice, ...] = ()
    curves: Curves = Curves()
    live_curves: Curves = Curves()

    @classmethod
    def find(cls, store: Store, fingerprint: str | None) -> Self | None:
        artifact = store.find("judgement", fingerprint) if fingerprint else None
        return cls.model_validate(artifact.facts) if artifact else None


def judgement_work(model: str, live: str | None, gate: Gate) -> Work:
    recipe = {"algorithm": ALGORITHM, "model": model, "live": live, "slices": list(gate.slices)}
    return work("judgement", recipe)
