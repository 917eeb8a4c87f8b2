"""`judgement`: how a model scored on held-out rows, alone and beside the live one.

It holds measurements and no verdict, so a changed threshold needs no scoring.
"""

import datetime as dt
from collections.abc import Iterable
from typing import Literal

from pipeline_runtime.artifacts.model import Metrics, ModelArtifact
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.gate import Gate
from pipeline_runtime.store.fingerprint import ArtifactRef, Kind, Recipe

Points = tuple[tuple[float, float], ...]


class JudgementRecipe(Recipe):
    model: str
    live: str | None
    slices: tuple[str, ...]
    attempts: tuple[str, ...] = ()  # of the two; a model that is trained again has other weights

    def made_from(self) -> Iterable[str]:
        """The scores stay useful when the model that was live has gone."""
        return [self.model]

    def subject(self) -> str:
        return self.model


class Ordering(Frozen):
    """The mean NDCG of two orders, in the groups whose labels differ."""

    groups: int = 0
    own: float = 0.0
    other: float = 0.0
    error: float = 0.0  # the standard error of the difference


class Comparison(Frozen):
    """On the rows that the live model did not train on. A loss is a log loss or a squared error."""

    rows: int
    candidate: Metrics
    live: Metrics
    candidate_loss: float
    live_loss: float
    error: float  # the standard error of the difference between the two
    ordering: Ordering | None = None


class Slice(Frozen):
    column: str
    value: str
    rows: int
    metrics: Metrics
    comparison: Comparison | None = None


class ExampleList(Frozen):
    entity: str
    items: tuple[tuple[str, bool], ...]  # best first, each with whether it was wanted


class Curves(Frozen):
    rivals: dict[str, Metrics] = {}  # noqa: RUF012  # simple ways to recommend
    lists: tuple[ExampleList, ...] = ()
    roc: Points = ()
    calibration: Points = ()  # mean prediction and mean outcome, in bins of equal size
    residuals: Points = ()  # the middle of a bin of label minus prediction, and its share
    recall: tuple[tuple[str, float], ...] = ()  # of the weakest classes
    precision_recall: Points = ()  # recall first
    threshold: float | None = None  # the model's own, among `thresholds`
    thresholds: tuple[
        tuple[float, float, float, float], ...
    ] = ()  # precision, recall, share flagged
    classes: tuple[str, ...] = ()  # of `confusion`'s columns, and as far as they go of its lines
    confusion: tuple[tuple[float, ...], ...] = ()  # a line for each true class


class Effect(Frozen):
    """A column's partial dependence."""

    column: str
    values: list[bool | float | str]
    scores: list[float]


class Forecast(Frozen):
    series: str
    days: dict[dt.date, list[float]]  # the label, the prediction, and any interval's two ends


class Judgement(Frozen):
    split: Literal["test", "validation"] = "test"
    rows: int = 0
    is_finite: bool = True
    metrics: Metrics = {}  # noqa: RUF012
    constant: Metrics = {}  # noqa: RUF012
    evidence: float = 0.0  # the log likelihood ratio of the model to the best constant
    ordering: Ordering | None = None  # against a random order
    comparison: Comparison | None = None
    obstacle: str | None = None  # why the live model could not be compared
    notes: tuple[str, ...] = ()
    slices: tuple[Slice, ...] = ()
    curves: Curves = Curves()
    live_curves: Curves = Curves()
    # By column, the largest first: the rise in the loss when it is shuffled, as a share.
    importance: dict[str, float] = {}  # noqa: RUF012
    season: Comparison | None = None  # of a forecast, with last season's value as `live`
    forecasts: tuple[Forecast, ...] = ()
    effects: tuple[Effect, ...] = ()


JUDGEMENT = Kind("judgement", JudgementRecipe, Judgement, algorithm=3)


def plan_judgement(model: ModelArtifact, live: ModelArtifact | None, gate: Gate) -> ArtifactRef:
    recipe = JudgementRecipe(
        model=model.fingerprint,
        live=live.fingerprint if live else None,
        slices=gate.slices,
        attempts=tuple(each.manifest.attempt for each in (model, live) if each),
    )
    return JUDGEMENT.ref(recipe)
