"""One line of a backtest. It is printed and drawn, and never stored."""

import datetime as dt

from pipeline_runtime.artifacts.judgement import Slice
from pipeline_runtime.artifacts.model import Metrics
from pipeline_runtime.frozen import Frozen


class Period(Frozen):
    """How the model of `date` did on the labelled rows of the days up to the next date."""

    date: dt.date
    rows: int = 0
    metrics: Metrics = {}  # noqa: RUF012
    baseline: Metrics = {}  # noqa: RUF012  (the gate's, on the same rows)
    slices: tuple[Slice, ...] = ()
    left_out: dict[dt.date, str] = {}  # noqa: RUF012  (the days that are not scored, and why)
    error: str | None = None  # why no model was trained
