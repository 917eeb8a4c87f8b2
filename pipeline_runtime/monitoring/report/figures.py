"""The report's charts, of the model and of the data."""

import datetime as dt
import math
from collections.abc import Iterator, Sequence
from typing import Any

from pipeline_runtime.artifacts.check import Histogram, Inspection
from pipeline_runtime.artifacts.judgement import Effect, Forecast, Judgement
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.monitoring.checks.measures import number, percent
from pipeline_runtime.monitoring.report.charts import Chart, compact, with_bars, with_lines
from pipeline_runtime.monitoring.report.timelines import Timeline
from pipeline_runtime.objectives import OBJECTIVES
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.dates import days_between
from pipeline_runtime.spec.tasks import Task

_MODELS = {"own": "this model", "other": "live model"}
_SMALL = 150


def _training(
    spec: Spec, history: Sequence[dict[str, Any]], label: LabelInfo | None
) -> Chart | None:
    """A regression trains on a standardised label, so its loss is put back in the label's unit."""
    is_regression, is_boosted = spec.label.task == "regression", spec.model.rules.is_boosted

    is_squared = is_regression and spec.label.loss == "squared" and not spec.label.quantiles

    def in_units(loss: float) -> float:
        return math.sqrt(loss) * label.deviation if is_squared and label else loss

    losses = {
        style: [(e["epoch"], in_units(e[key])) for e in history if e.get(key) is not None]
        for style, key in (("past", "train_loss"), ("own", "validation_loss"))
    }
    unit = "log loss of the first tag" if is_boosted and label and label.shape else "log loss"
    if is_regression:
        unit = f"RMSE of {spec.label.column}" if label and is_squared else f"{spec.label.loss} loss"
    unit += "" if losses["past"] else ", on the validation rows"
    legend = {"own": "validation", "past": "training"}
    chart = Chart(
        "Training", unit, x_title="boosting round" if is_boosted else "epoch", legend=legend
    )
    return with_lines(chart, dict(losses), whole_x=True)


def model_charts(
    spec: Spec,
    history: Sequence[dict[str, Any]],
    label: LabelInfo | None,
    judgement: Judgement | None,
) -> list[Chart]:
    charts = [_training(spec, history, label)]
    if judgement:
        charts += [_forecast(spec, each) for each in judgement.forecasts]
        charts += _judged_charts(spec.label.task, judgement)
        charts += [_effect(spec.label.task, each) for each in judgement.effects]
    return [chart for chart in charts if chart]


def _forecast(spec: Spec, forecast: Forecast) -> Chart:
    legend, levels = {"other": "actual", "own": "forecast"}, spec.label.quantiles
    if levels:
        legend["band"] = f"quantiles {levels[0]:g} to {levels[-1]:g}"
    note = f"1 to {spec.horizon.days} days ahead"
    chart = Chart(forecast.series or spec.label.column, note, legend=legend)
    return Timeline(min(forecast.days), max(forecast.days)).forecast(chart, forecast.days)


def _effect(task: Task, effect: Effect) -> Chart | None:
    note = f"mean {OBJECTIVES[task].score_name} (partial dependence)"
    chart = Chart(f"Effect of {effect.column}", note, x_title=effect.column)
    if isinstance(effect.values[0], float):
        points = list(zip(map(float, effect.values), effect.scores, strict=True))
        return with_lines(chart, {"own": points})
    labels, as_shares = list(map(str, effect.values)), OBJECTIVES[task].is_rate
    return with_bars(chart, labels, {"own": effect.scores}, is_ordered=False, as_shares=as_shares)


def _judged_charts(task: Task, judgement: Judgement) -> Iterator[Chart | None]:
    own, live = judgement.curves, judgement.live_curves
    roc = Chart("ROC", "true positive rate", x_title="false positive rate", legend=_MODELS)
    yield with_lines(roc, {"other": live.roc, "own": own.roc}, diagonal=True)
    chart = Chart("Precision and recall", "precision", x_title="recall", legend=_MODELS)
    yield with_lines(chart, {"other": live.precision_recall, "own": own.precision_recall})
    if own.residuals:
        chart = Chart("Residuals", "share of the rows", x_title="label minus prediction")
        labels = [compact(float(f"{middle:.2g}")) for middle, _ in own.residuals]
        yield with_bars(chart, labels, {"own": [s for _, s in own.residuals]}, is_ordered=True)
    if own.recall:
        chart = Chart("Recall", "of the weakest classes", x_title="class")
        names, recalls = zip(*own.recall, strict=True)
        yield with_bars(chart, names, {"own": recalls}, is_ordered=False)
    predicted, observed = OBJECTIVES[task].calibration_axes
    chart = Chart("Calibration", observed, x_title=predicted, legend=_MODELS)
    yield with_lines(chart, {"other": live.calibration, "own": own.calibration}, diagonal=True)


def data_charts(inspection: Inspection, date: dt.date) -> list[Chart]:
    """Those with findings come first."""
    levels = {finding.column: finding.level for finding in reversed(inspection.findings)}
    legend = {"own": str(date) if inspection.compared_days else "share", "past": "earlier days"}
    charts = [_histogram(e, levels.get(e.column, ""), legend) for e in inspection.histograms]
    if charts:
        charts[0].title += " (label)"
    if inspection.compared_days:
        days = days_between(min(inspection.volumes), date)
        counts = [inspection.volumes.get(day, 0) for day in days]
        series = {"past": [*counts[:-1], 0], "own": [0] * (len(days) - 1) + counts[-1:]}
        chart = Chart("Rows a day", f"{counts[-1]:,} read", _SMALL, level=levels.get(None, ""))
        labels = [f"{day:%b} {day.day}" for day in days]
        with_bars(chart, labels, dict(series), is_ordered=True, as_shares=False)
        chart.values = [("day", "rows"), *zip(map(str, days), map(number, counts), strict=True)]
        charts.insert(0, chart)
    return sorted(charts, key=lambda c: (("stop", "warn", "").index(c.level), not c.bars))


def _histogram(histogram: Histogram, level: str, legend: dict[str, str]) -> Chart:
    note = ""
    if histogram.missing is not None and (
        histogram.missing or histogram.missing_earlier or not histogram.labels
    ):
        note = f"{percent(histogram.missing)} missing"
        if histogram.missing_earlier is not None:
            note += f", {percent(histogram.missing_earlier)} earlier"
    chart = Chart(histogram.column, note, _SMALL, level=level, legend=legend)
    series = {"past": histogram.earlier, "own": histogram.own}
    return with_bars(chart, histogram.labels, dict(series), is_ordered=histogram.is_ordered)
