"""A backtest's page: its metrics over time and by slice, beside the baseline."""

import collections
import datetime as dt
from collections.abc import Iterator, Sequence
from typing import Any

from pipeline_runtime.artifacts.backtest import Period
from pipeline_runtime.monitoring.report.charts import Chart
from pipeline_runtime.monitoring.report.rendering import template
from pipeline_runtime.monitoring.report.timelines import Timeline
from pipeline_runtime.registry.gate import TITLES
from pipeline_runtime.spec import Spec

_SLICES_SHOWN = 15  # of each column, the largest


def _charts(spec: Spec, periods: Sequence[Period], every: dt.timedelta) -> Iterator[Chart | None]:
    timeline = Timeline(periods[0].date, periods[-1].date, every.days)
    for name in spec.label.metrics:
        title, legend = TITLES[name], {"own": "this spec", "other": "baseline"}
        own = {each.date: each.metrics.get(name) for each in periods}
        baseline = {"other": {each.date: each.baseline.get(name) for each in periods}}
        chart = Chart(title[0].upper() + title[1:], legend=legend)
        if drawn := timeline.lines(chart, own, baseline, ()):
            drawn.legend = legend if any(baseline["other"].values()) else {}
        yield drawn


def _slices(periods: Sequence[Period], metric: str) -> dict[str, list[dict[str, Any]]]:
    """By column, a line for each slice with its figure on each date."""
    found: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for period in periods:
        for each in period.slices:
            empty = {"value": each.value, "rows": 0, "figures": {}}
            line = found[each.column].setdefault(each.value, empty)
            line["rows"] += each.rows
            line["figures"][period.date] = each.metrics.get(metric)
    return {column: list(lines.values())[:_SLICES_SHOWN] for column, lines in found.items()}


def render(spec: Spec, periods: Sequence[Period], every: dt.timedelta) -> str:
    return template("backtest.html").render(
        spec=spec,
        periods=periods,
        days=every.days,
        names=spec.label.metrics,
        charts=list(filter(None, _charts(spec, periods, every))),
        slices=_slices(periods, spec.label.metrics[0]),
    )
