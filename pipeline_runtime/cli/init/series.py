"""The draft for a forecast: each series' level and season, and what is known of the day ahead."""

import datetime as dt
import importlib.util
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.cli.init import choices, leaks
from pipeline_runtime.cli.init.columns import Columns
from pipeline_runtime.cli.init.inputs import Input
from pipeline_runtime.cli.init.related import PLAIN_TYPES, Related
from pipeline_runtime.cli.init.writing import comment, line, sql_name
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.spec.enrichment import DAYS_AHEAD

_SEASON = 28  # days, for the mean of a weekday
_SPARSE = 1 / 3  # of the labels are zero
_MOST_DAYS = 3 * 365  # of a dated source
_A_YEAR_AND_MORE = 450  # days, to learn a yearly season from


class Series:
    def __init__(
        self, found: Input, label: str, keys: Sequence[str], horizon: dt.timedelta, time: str | None
    ) -> None:
        sample, self._horizon = found.sample(label), horizon.days
        self._table = Related(
            "", found, Columns(sample, None, keys), "header" not in sample.settings
        )
        self._label, self._typed = sample.label, self._table.columns.every
        self._keys = [self._column("--series", each, ("int", "string", "bool")) for each in keys]
        self._column("--label", self._label, ("int", "float"))
        times = [self._column("--time", time, ("timestamp",))] if time else self._table.times
        if len(times) != 1:
            options = " or ".join(times) or "No column"
            raise SpecError(f"{options} could say which day a row is about. Say which with --time.")
        self._time, self.warnings = times[0], self._table.columns.warnings
        ends = [each.date() for each in pc.min_max(self._typed[self._time].values).as_py().values()]
        days = list(found.origin.days) or ends
        self._days, self.last = (days[-1] - days[0]).days + 1, days[-1]
        if self._days < (needed := _SEASON + 4 * self._horizon):
            raise DataError(
                f"The series cover {self._days} days, which is too little for --horizon "
                f"{self._horizon}d. That needs {needed}: history, and days to train and test on."
            )
        self._require_one_row_a_day()

    def _column(self, flag: str, name: str, types: Sequence[str]) -> str:
        found = self._table.find(name)
        if not found or self._typed[found].type not in types:
            fitting = (
                ", ".join(n for n, each in self._typed.items() if each.type in types) or "none"
            )
            raise SpecError(
                f"{flag} {name!r} is no column of type {' or '.join(types)}. Those are: {fitting}."
            )
        return found

    def _require_one_row_a_day(self) -> None:
        rows = pa.table({name: self._typed[name].values for name in (*self._keys, self._time)})
        if len(rows.group_by(rows.column_names).aggregate([])) < 0.9 * len(rows):
            raise DataError(
                f"Many rows share their {', '.join(rows.column_names)}, so they are not one series "
                "each. Add a column to --series, or for raw events use --entity with --next."
            )

    def _known_ahead(self) -> tuple[list[str], list[str]]:
        """The other columns that are used, and their features."""
        used, lines, target = [], [], self._typed[self._label].values
        for name, column in self._table.columns.typed.items():
            if name in (self._label, self._time) or column.type not in PLAIN_TYPES:
                continue
            is_key = name in self._keys
            op, why = choices.features(name, column, 1, is_key and column.type == "int")[""]
            leak = None if is_key else leaks.given_away(column.values, target, True)
            if leak and leak.is_leak:
                lines.append(comment(line(name, op, "left out: it may give the label away"), 1))
            elif op["op"] != "text":
                used.append(name)
                lines.append(line(name, op, why if is_key else "taken as known ahead", 1))
        if ahead := [name for name in used if name not in self._keys]:
            self.warnings.append(
                f"{', '.join(ahead)} must be known {self._horizon} days ahead, since requests send "
                "them. Remove any that is only known on the day, such as the weather."
            )
        return used, lines

    def lines(self) -> list[str]:
        """All that follows `name`."""
        time, keys, values = sql_name(self._time), self._keys, self._typed[self._label].values
        used, known_ahead = self._known_ahead()

        def free(name: str) -> str:
            return free(f"{name}_") if any(each.startswith(name) for each in used) else name

        weekday = free("day_of_week")
        level, latest, season, usual = map(free, ("level", "latest", "season", "usual"))
        derive = {
            weekday: f"EXTRACT(DOW FROM {time})",
            free("day_of_month"): f"EXTRACT(DAY FROM {time})",
        }
        if self._days >= _A_YEAR_AND_MORE:
            derive[free("day_of_year")] = f"EXTRACT(DOY FROM {time})"
        own = {"by": keys, "of": "label"}
        history = {
            level: own | {"stats": ["mean"], "over": ["7d", "28d", "91d"]},
            latest: own | {"stats": ["last", "decayed_mean", "std"], "over": ["14d"]},
            season: own
            | {"by": [*keys, weekday], "stats": ["last", "mean", "min", "max"], "over": ["28d"]},
            usual: own | {"by": [*keys, weekday], "stats": ["mean"], "over": ["91d"]},
        }
        # The median of a series that is often zero says little, so such series get their mean.
        is_sparse = pc.min(values).as_py() >= 0 and pc.mean(pc.equal(values, 0)).as_py() > _SPARSE
        loss, op = ("tweedie", {"op": "log"}) if is_sparse else ("absolute", {"op": "zscore"})
        label = {"column": self._label, "task": "regression", "loss": loss, "quantiles": [0.1, 0.9]}
        why = "the mean" if is_sparse else "the median (squared or tweedie give the mean)"
        is_dated = bool(self._table.input.origin.days)
        model = "trees" if importlib.util.find_spec("lightgbm") else "mlp"
        return [
            *("source:", *self._table.input.source_lines()),
            *("columns:", *self._table.declared([*used, *keys, self._time, self._label], 1)),
            line("time", self._time, "the day that a row is about"),
            line("horizon", f"{self._horizon}d", "each row is trained at one of these distances"),
            *([line("window", min(self._days, _MOST_DAYS), "days")] if is_dated else []),
            *("derive:", *(line(name, text, depth=1) for name, text in derive.items())),
            *("history:", *(line(name, each, depth=1) for name, each in history.items())),
            "features:",
            *(line(f"{name}_*", op, depth=1) for name in history),
            *(
                line(name, {"op": "zscore"}, depth=1)
                for name in (*derive, DAYS_AHEAD)
                if name != DAYS_AHEAD or self._horizon > 1
            ),
            *known_ahead,
            line("label", label, f"{why}, with an 80% interval"),
            line("model", {"kind": model}),
        ]
