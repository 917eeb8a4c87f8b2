"""The geometry of line and bar charts. `chart.html` draws it as SVG.

No script runs in a report, and a plotting library would take longer to import than an unchanged
run takes in all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline_runtime.monitoring.checks.histograms import round_step
from pipeline_runtime.monitoring.checks.measures import number

Points = Sequence[tuple[float, float]]

WIDTH = 340  # of a chart
LEFT = 44  # where its plot begins
RIGHT = 330  # where its plot ends
TOP = 8
_LABEL_ROOM = 44  # characters along the whole axis
_TILTED_ROOM = 11
_POINTS_LISTED = 40  # of one curve, in the table of its values


@dataclass(frozen=True)
class Line:
    style: str
    points: str
    dots: list[tuple[float, float]]


@dataclass(frozen=True)
class Bar:
    style: str
    x: float
    y: float
    width: float
    height: float
    title: str


@dataclass
class Chart:
    title: str
    note: str = ""
    height: int = 210
    x_title: str = ""
    is_tilted: bool = False  # of the labels below it
    level: str = ""  # of the worst finding about it
    legend: dict[str, str] = field(default_factory=dict)  # by style
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    # What is drawn, as a table whose first row is its heading, for those who can't point or see.
    values: list[tuple[str, ...]] = field(default_factory=list)

    @property
    def bottom(self) -> int:
        return self.height - 20 - (16 if self.x_title else 0) - (26 if self.is_tilted else 0)


def compact(value: float) -> str:
    for size, suffix in ((1e15, None), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{suffix}" if suffix else f"{value:.2g}"
    return f"{value + 0.0:.4g}"


class Axis:
    """Maps values to positions, between round ends."""

    def __init__(
        self,
        values: Sequence[float],
        start: float,
        end: float,
        *,
        steps: int,
        least_step: float = 0,
    ) -> None:
        low, high = min(values), max(values)
        step = round_step(max((high - low or abs(high) or 1) / steps, least_step, 1e-12))
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        self.values = [n * step for n in range(first, max(last, first + 1) + 1)]
        self._start, self._end = start, end

    def __call__(self, value: float) -> float:
        share = (value - self.values[0]) / ((self.values[-1] - self.values[0]) or 1)
        return round(self._start + share * (self._end - self._start), 1)


def _listed(chart: Chart, series: dict[str, Points]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("", chart.x_title, chart.note)]
    for style, points in series.items():
        every = math.ceil(len(points) / _POINTS_LISTED)
        kept = dict.fromkeys(map(tuple, [*points[::every], points[-1]]))
        rows += [(chart.legend.get(style, ""), number(x, 4), number(y, 4)) for x, y in kept]
    return rows


def with_lines(
    chart: Chart, series: dict[str, Points], *, diagonal: bool = False, whole_x: bool = False
) -> Chart | None:
    """`series` is by style. None if there is nothing to draw."""
    series = {style: [p for p in each if math.isfinite(sum(p))] for style, each in series.items()}
    series = {style: points for style, points in series.items() if points}
    if not series:
        return None
    chart.values = _listed(chart, series)
    xs, ys = ([p[at] for points in series.values() for p in points] for at in (0, 1))
    x = Axis(xs + ys if diagonal else xs, LEFT, RIGHT, steps=5, least_step=whole_x)
    y = Axis(xs + ys if diagonal else ys, chart.bottom, TOP, steps=5)
    if diagonal:
        series = {"guide": [(end, end) for end in (x.values[0], x.values[-1])], **series}
    for style, points in series.items():
        placed = [(x(a), y(b)) for a, b in points]
        dots = placed if len(placed) <= 20 and style != "guide" else []
        chart.lines.append(Line(style, " ".join(f"{a},{b}" for a, b in placed), dots))
    chart.legend = {style: name for style, name in chart.legend.items() if style in series}
    chart.x_ticks = [(x(value), compact(value)) for value in x.values]
    chart.y_ticks = [(y(value), compact(value)) for value in y.values]
    return chart


def with_bars(
    chart: Chart,
    labels: Sequence[str],
    series: dict[str, Sequence[float]],
    *,
    is_ordered: bool,
    as_shares: bool = True,
) -> Chart:
    """Later series are drawn narrower, in front. A height of 0 draws nothing."""
    series = {style: heights for style, heights in series.items() if heights}
    chart.legend = {style: name for style, name in chart.legend.items() if style in series}
    if not (labels and series):
        return chart
    shown = "{:.1%}".format if as_shares else lambda height: number(height, 4)
    names = [chart.legend.get(style, chart.note) for style in series]
    columns = [[shown(height) for height in heights] for heights in series.values()]
    chart.values = [(chart.x_title, *names), *zip(labels, *columns, strict=True)]
    chart.is_tilted = not is_ordered and len(labels) * (max(map(len, labels)) + 1) > _LABEL_ROOM
    y = Axis([0, *(h for each in series.values() for h in each)], chart.bottom, TOP, steps=4)
    chart.y_ticks = [(y(v), f"{v * 100:.3g}%" if as_shares else compact(v)) for v in y.values]
    slot = (RIGHT - LEFT) / len(labels)
    middles = [round(LEFT + slot * (at + 0.5), 1) for at in range(len(labels))]
    for layer, (style, heights) in enumerate(series.items()):
        width = round(min(slot, 70) * (0.5 if layer and as_shares else 0.88), 1)
        for label, middle, height in zip(labels, middles, heights, strict=True):
            title = f"{label}: {shown(height)} {chart.legend.get(style, '')}".strip()
            top, size = min(y(height), y(0)), round(abs(y(0) - y(height)), 1)
            if height:
                chart.bars.append(Bar(style, round(middle - width / 2, 1), top, width, size, title))
    # Ordered labels are thinned, and names are shortened. A bar's title has its whole label.
    every = math.ceil(len(labels) * (max(map(len, labels)) + 3) / _LABEL_ROOM) if is_ordered else 1
    room = _TILTED_ROOM if chart.is_tilted else _LABEL_ROOM
    for at in range(every // 2, len(labels), every):
        label = labels[at] if len(labels[at]) <= room else f"{labels[at][: room - 1]}…"
        chart.x_ticks.append((middles[at], label))
    return chart
