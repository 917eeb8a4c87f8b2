"""The dashboard's charts, whose horizontal axis is a span of days."""

import collections
import datetime as dt
import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence

from pipeline_runtime.monitoring.checks.measures import number
from pipeline_runtime.monitoring.report.charts import (
    LEFT,
    RIGHT,
    TOP,
    Axis,
    Bar,
    Chart,
    Line,
    compact,
)
from pipeline_runtime.registry.gate import figure
from pipeline_runtime.spec.dates import days_between

Series = Mapping[dt.date, float | None]
Marks = Sequence[tuple[dt.date, str, str]]  # each with its style and its title, oldest first

_MOST_POINTS = 120  # a longer span is drawn as the means of several days
_HEIGHT = 176
_TICKS = 4
_MARK_STEP = 3  # between the marks of one date


class Timeline:
    def __init__(self, first: dt.date, last: dt.date, least_step: int = 1) -> None:
        self._first, self._last = first, last
        days = (last - first).days + 1
        self.step = least_step * math.ceil(days / least_step / _MOST_POINTS)
        self._slot = (RIGHT - LEFT) / math.ceil(days / self.step)

    def _place(self, day: dt.date) -> int:
        return (day - self._first).days // self.step

    def _x(self, place: int) -> float:
        return round(LEFT + self._slot * (place + 0.5), 1)

    def _means(self, series: Series) -> dict[int, float]:
        groups = collections.defaultdict(list)
        for day, value in sorted(series.items()):
            if value is not None and math.isfinite(value) and self._first <= day <= self._last:
                groups[self._place(day)].append(value)
        return {place: statistics.fmean(values) for place, values in groups.items()}

    def _ticks(self) -> Iterator[tuple[float, str]]:
        days = days_between(self._first, self._last)
        every = math.ceil(len(days) / _TICKS)
        every = self.step * math.ceil(every / self.step)
        for day in days[(every - 1) // 2 // self.step * self.step :: every]:
            label = f"{day:%b %Y}" if len(days) > 300 else f"{day:%b} {day.day}"
            yield self._x(self._place(day)), label

    def _day(self, place: int) -> dt.date:
        return self._first + dt.timedelta(days=place * self.step)

    def _values(
        self, chart: Chart, means: Mapping[str, dict[int, float]], shown: Callable[[float], str]
    ) -> list[tuple[str, ...]]:
        """Newest first. `means` are by style."""
        drawn = {chart.legend.get(s, chart.note): each for s, each in means.items() if each}
        places = sorted({place for each in drawn.values() for place in each}, reverse=True)
        rows = [
            (str(self._day(at)), *(shown(e[at]) if at in e else "" for e in drawn.values()))
            for at in places
        ]
        return [("day" if self.step == 1 else f"{self.step} days from", *drawn), *rows]

    def _marks(self, chart: Chart, marks: Marks) -> Iterator[Bar]:
        """A place has one mark for all its publishes, and one for each change by a person."""
        by_place = collections.defaultdict(list)
        for day, style, title in marks:
            if self._first <= day <= self._last:
                by_place[self._place(day)].append((style, title))
        for place, own in by_place.items():
            x = self._x(place) - 0.75
            for style, title in [each for each in own if each[0] == "published"][-1:]:
                yield Bar(style, x, chart.bottom - 5, 1.5, 5, title)
            for order, (style, title) in enumerate(e for e in own if e[0] != "published"):
                yield Bar(style, x + order * _MARK_STEP, TOP, 1.5, chart.bottom - TOP - 6, title)

    def _frame(self, chart: Chart, values: Sequence[float], least_step: float = 0) -> Axis:
        chart.height = _HEIGHT
        y = Axis(values, chart.bottom, TOP, steps=4, least_step=least_step)
        chart.x_ticks = list(self._ticks())
        chart.y_ticks = [(y(value), compact(value)) for value in y.values]
        return y

    def lines(
        self, chart: Chart, line: Series, dots: Mapping[str, Series], marks: Marks
    ) -> Chart | None:
        """`line` is broken where days are missing. `dots` are by style."""
        own, others = self._means(line), {style: self._means(e) for style, e in dots.items()}
        values = [value for each in (own, *others.values()) for value in each.values()]
        if not values:
            return None
        margin = 0.02 * (abs(values[0]) or 1) if min(values) == max(values) else 0
        y = self._frame(chart, [min(values) - margin, max(values) + margin])
        chart.bars += self._marks(chart, marks)
        chart.values = self._values(chart, {"own": own, **others}, figure)
        chart.legend = {s: name for s, name in chart.legend.items() if others.get(s, own)}
        runs: list[list[tuple[float, float]]] = []
        for place, value in own.items():
            runs += [] if place - 1 in own else [[]]
            runs[-1].append((self._x(place), y(value)))
        for points in runs:
            text = " ".join(f"{a},{b}" for a, b in points)
            chart.lines.append(Line("own", text, points if len(points) == 1 else []))
        for style, means in others.items():
            chart.lines.append(Line(style, "", [(self._x(p), y(v)) for p, v in means.items()]))
        return chart

    def forecast(self, chart: Chart, days: Mapping[dt.date, Sequence[float]]) -> Chart:
        """Each day has what happened, the forecast, and perhaps the ends of its interval."""
        y = self._frame(chart, [value for values in days.values() for value in values])
        placed = {self._x(self._place(day)): list(map(y, values)) for day, values in days.items()}
        width = round(min(self._slot * 0.82, 28), 1)
        for x, (_, _, *ends) in placed.items():
            if ends:
                height = max(round(ends[0] - ends[1], 1), 1)
                chart.bars.append(Bar("band", round(x - width / 2, 1), ends[1], width, height, ""))
        chart.lines.append(Line("own", " ".join(f"{x},{e[1]}" for x, e in placed.items()), []))
        chart.lines.append(Line("other", "", [(x, each[0]) for x, each in placed.items()]))
        rows = [(str(day), *map(figure, values)) for day, values in days.items()]
        chart.values = [("day", "actual", "forecast", "from", "to")[: len(rows[0])], *rows]
        return chart

    def bars(self, chart: Chart, layers: Mapping[str, Series]) -> Chart | None:
        """`layers` are by style, and are stacked."""
        means = {style: self._means(each) for style, each in layers.items()}
        totals: dict[int, float] = collections.defaultdict(float)
        stacked = []
        for style, heights in means.items():
            for place, height in heights.items():
                stacked.append((style, place, totals[place], height))
                totals[place] += height
        if not totals:
            return None
        y = self._frame(chart, [0, *totals.values()], least_step=1)
        chart.values = self._values(chart, means, lambda value: number(value, 3))
        width = round(min(self._slot * 0.82, 28), 1)
        for style, place, base, height in stacked:
            if (size := round(y(base) - y(base + height), 1)) > 0:
                title = (
                    f"{self._day(place)}: {compact(height)} {chart.legend.get(style, '')}".strip()
                )
                x = round(self._x(place) - width / 2, 1)
                chart.bars.append(Bar(style, x, y(base + height), width, size, title))
        return chart
