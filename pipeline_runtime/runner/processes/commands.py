"""The jobs of commands other than `run`. A step's own job is in that step's module."""

import datetime as dt
from typing import Any

from pipeline_runtime.artifacts.backtest import Period
from pipeline_runtime.artifacts.dataset import DatasetPartition
from pipeline_runtime.artifacts.judgement import Comparison
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.job import Job


class Scored(Frozen):
    scored: int
    rejected: int


class Predict(Job[Scored]):
    child = "verify"
    function = "training.scoring.prediction:predict"

    model: str  # an export's folder
    path: str
    keys: tuple[str, ...] = ()
    with_model: bool = False
    explain: bool = False
    format: str = "jsonl"
    output: str | None = None  # a file; without it, standard output


class PredictOnBeam(Job[Scored]):
    child = "beam"
    function = "beam_jobs.predict:predict"

    model: str
    path: str
    output: str
    keys: tuple[str, ...]
    with_model: bool = False
    explain: bool = False


class Explain(Job[list[dict[str, Any]]]):
    """The row is `values`, or the one at `line` of `file`."""

    child = "verify"
    function = "training.evaluation.explain:explain"

    models: tuple[str, ...]
    values: dict[str, Any] | None = None
    file: str | None = None
    line: int | None = None


class ScorePeriod(Job[Period]):
    """The rows of the days after `date`, up to `last`. An undated partition has others too."""

    child = "verify"
    function = "training.evaluation.experiments:score_period"

    export: str
    date: dt.date
    last: dt.date
    partitions: list[DatasetPartition]


class CompareModels(Job[Comparison | None]):
    child = "verify"
    function = "training.evaluation.experiments:compare_models"

    model: str
    other: str


class ShowBatch(Job[None]):
    child = "verify"  # that child takes no GPU
    function = "pipeline_runtime.input_pipeline.preview:show_batch"

    date: dt.date | None = None
    limit: int = 0  # 0 is a whole batch


class Profile(Job[dict[str, Any]]):
    child = "train"
    function = "training.fit.profiling:profile"

    date: dt.date | None
    seconds: float  # for each measurement
    trace: str | None


class Assist(Job[str]):
    child = "train"
    function = "training.job:assist"
