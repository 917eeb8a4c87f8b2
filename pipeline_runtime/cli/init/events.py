"""The draft for `entities`: joins, histories, features and a window that the data can fill."""

import datetime as dt
import importlib.util
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc

from pipeline_runtime.cli.init import choices, naming
from pipeline_runtime.cli.init.choices import Choice
from pipeline_runtime.cli.init.related import PLAIN_TYPES, Related, join_of, stem_of
from pipeline_runtime.cli.init.writing import comment, line, sql_name
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.spec.expressions.parse import columns_in, parse

_SPANS = (7, 28, 90, 365)
_WARM_UP = 60  # days of history that the first cut-off should have
_MOST_CUTOFFS = 104
_MOST_CUTOFFS_OF_FEW = 250  # where each has few rows
_FEW_ENTITIES = 1000
_MOST_AMOUNTS = 8  # of one table
_MOST_COUNTED = 3  # columns whose distinct values are counted
_RARE = 0.1  # negative quantities are returns, if fewer than this share
# What an undated table can say of an entity without giving away its future.
_LASTING = {"gender", "sex", "birth", "born", "nationality", "country", "language", "signup"}


@dataclass(frozen=True)
class Asked:
    """The flags."""

    entity: str
    next: dt.timedelta
    label: str | None = None
    stat: str | None = None
    recommend: str | None = None
    time: str | None = None
    joins: dict[str, str] = field(default_factory=dict)


class Events:
    def __init__(self, tables: Sequence[Related], asked: Asked) -> None:
        self._asked, self.warnings = asked, list[str]()
        self.main = main = self._main(tables)
        self._entity = str(main.find(asked.entity))
        others = [each for each in tables if each is not main]
        for name in asked.joins.keys() - {each.name for each in others}:
            raise SpecError(f"--join: there is no table {name!r} beside {main.name}.")
        self._streams = {t: time for t in others if (time := self._time_of_stream(t))}
        self._joins = {
            each: join
            for each in others
            if each not in self._streams and (join := join_of(main, each, asked.joins))
        }
        # What the spec uses of each table, and the columns that events have.
        self._used: dict[Related, set[str]] = {main: {self._entity}}
        self._typed = dict(main.columns.every)
        for table in self._joins:
            self._typed |= {f"{table.name}_{n}": each for n, each in table.columns.every.items()}
        self._time = self._choose_time()
        self.first, self.last = self._span()
        self._history: dict[str, Choice] = {}
        self._features: list[str] = []

    def _main(self, tables: Sequence[Related]) -> Related:
        asked = self._asked
        with_entity = [t for t in tables if (name := t.find(asked.entity)) and not t.is_key(name)]
        if not with_entity:
            shown = ", ".join(dict.fromkeys(n for each in tables for n in each.columns.names))
            raise SpecError(
                f"--entity {asked.entity!r} is not a column whose values repeat. The data has: "
                f"{shown[:600]}."
            )
        wanted = [*columns_in(asked.label or "1"), *filter(None, [asked.recommend])]
        main = max(
            with_entity, key=lambda each: (sum(map(bool, map(each.find, wanted))), each.size)
        )
        if len(with_entity) > 1:
            self.warnings.append(f"Rows and labels are made from the events in {main.name}.")
        return main

    def _time_of_stream(self, table: Related) -> str | None:
        """The time of another table of the entity's events. A dated one needs a dated source."""
        key = table.find(self._entity)
        if (
            not key
            or table.is_key(key)
            or (table.input.origin.days and not self.main.input.origin.days)
        ):
            return None
        times = [each for each in table.times if each == self._asked.time] or table.times
        if (
            len(times) > 1
            or table.columns.every[key].type != self.main.columns.every[self._entity].type
        ):
            self.warnings.append(
                f"{table.name} is left out: its time, or its key's type, is unclear."
            )
            return None
        return next(iter(times), None)

    def _use(self, name: str) -> str:
        """Declare a column of the events, which may be joined to them."""
        if name in self.main.columns.every:
            self._used[self.main].add(name)
        for table, (key, ours) in self._joins.items():
            if name not in self.main.columns.every and name.startswith(f"{table.name}_"):
                self._used.setdefault(table, {key}).add(name.removeprefix(f"{table.name}_"))
                self._used[self.main].add(ours)
        return name

    def _choose_time(self) -> str | None:
        main, asked = self.main, self._asked.time
        joined = [
            f"{table.name}_{name}"
            for table, (_, ours) in self._joins.items()
            for name in table.times
            if ours != self._entity and not main.input.origin.days
        ]
        times = [main.find(asked) or asked] if asked else main.times or joined
        if asked and getattr(self._typed.get(times[0]), "type", None) != "timestamp":
            options = ", ".join([*main.times, *joined]) or "none"
            raise SpecError(f"--time {asked!r} is not a column of times. Those are: {options}.")
        if len(times) > 1:
            raise SpecError(
                f"{' or '.join(times)} could say when an event happened. Say which, as in "
                f"--time {times[0]}."
            )
        if not (times or main.input.origin.days):
            raise SpecError(f"No column of {main.name} says when an event happened. Give --time.")
        return self._use(times[0]) if times else None

    def _span(self) -> tuple[dt.date, dt.date]:
        if days := list(self.main.input.origin.days):
            return days[0], days[-1]
        ends = pc.min_max(self._typed[str(self._time)].values).as_py()
        return ends["min"].date(), min(ends["max"].date(), dt.date.today())

    def _schedule(self) -> list[str]:
        days, ahead = (self.last - self.first).days + 1, self._asked.next.days
        entities = pc.count_distinct(self._typed[self._entity].values).as_py()
        most = _MOST_CUTOFFS_OF_FEW if entities < _FEW_ENTITIES else _MOST_CUTOFFS
        every = min(ahead, 7) if days < 7 * most else ahead
        # Training, validation and the test each take a label's span, and history comes before.
        needed = 3 * math.ceil(ahead / every) * every + 2 * every
        if days < needed:
            raise DataError(
                f"The events cover {days} days, from {self.first}, which is too little for --next "
                f"{ahead}d. That needs {needed} days: three spans of labels, one after another. "
                "Give more data, or a shorter --next."
            )
        window = min(days - min(_WARM_UP, (days - needed) // 2), most * every)
        keys = {"by": [self._entity], "every": f"{every}d", "active": f"{max(90, 3 * ahead)}d"}
        if self._time and window > 2 * 365 and not self._asked.recommend:
            month = {"op": "calendar", "column": self._time, "part": "month"}
            self._features.append(line("cutoff_month", month, "the season", 1))
        return [
            line("entities", keys, "a row for each active one, at each cut-off"),
            line("window", window, f"days of cut-offs; the events begin on {self.first}"),
        ]

    def _add_history(self, name: str, keys: dict[str, Any], why: str, spans: Sequence[int]) -> None:
        name = stem_of(name)
        while any(
            f"{each}_".startswith(f"{name}_") or name.startswith(f"{each}_")
            for each in self._history
        ) or any(name == each.name for each in self._used):
            name = f"{name}{len(self._history)}"
        self._history[name] = Choice(keys | {"over": [f"{each}d" for each in spans]}, why)
        for statistic in keys["stats"]:
            self._features.append(line(f"{name}_{statistic}_*", {"op": "log"}, depth=1))

    def _add_stream(self, table: Related, spans: Sequence[int]) -> None:
        """Windows of counts and means pay most. Extremes and deviations add little."""
        own = {} if table is self.main else {"from": table.name}
        prefix, used = f"{table.name}_" if own else "", self._used.setdefault(table, set())
        self._add_history(
            f"{prefix}events", own | {"stats": ["count", "active_days"]}, "how often", spans
        )
        since = own | {"stats": ["days_since", "days_since_first"]}
        self._add_history(f"{prefix}recency", since, "how lately, and for how long", spans[-1:])
        columns = {n: c for n, c in table.columns.typed.items() if n != table.find(self._entity)}
        amounts = [
            n
            for n, c in columns.items()
            if c.type in ("int", "float", "bool") and not naming.is_category(n)
        ]
        amounts = [name for name in amounts if not naming.is_number_of(name)][:_MOST_AMOUNTS]
        for name in amounts:
            self._add_history(
                f"{prefix}{name}", own | {"of": name, "stats": ["mean"]}, "", spans[1:] or spans
            )
        quantity, price = (
            naming.first_with(amounts, each) for each in (naming.QUANTITIES, naming.PRICES)
        )
        spend = (
            f"{sql_name(quantity)} * {sql_name(price)}"
            if quantity and price
            else naming.first_with(amounts, naming.TOTALS)
        )
        if spend:
            self._add_history(
                f"{prefix}spend", own | {"of": spend, "stats": ["sum"]}, "how much", spans
            )
        kinds = [
            n
            for n, c in columns.items()
            if c.type == "string" or (c.type == "int" and n not in amounts)
        ]
        distinct = {name: pc.count_distinct(columns[name].values).as_py() for name in kinds}
        counted = sorted((n for n in kinds if naming.is_category(n)), key=lambda n: -distinct[n])[
            :_MOST_COUNTED
        ]
        for name in counted:
            self._add_history(
                f"{prefix}{name}",
                own | {"of": name, "stats": ["distinct"]},
                "how varied",
                spans[-2:],
            )
        used.update(amounts, counted)

    def _label(self, spans: Sequence[int]) -> Choice:
        asked, keys = self._asked, {"next": f"{self._asked.next.days}d"}
        if asked.recommend:
            item = self.main.find(asked.recommend) or asked.recommend
            if item not in self._typed:
                raise SpecError(f"--recommend {item!r} is not a column of {self.main.name}.")
            why = "repeats: false leaves out what it has had"
            return Choice({**keys, "of": self._use(item), "task": "recommend", "k": 10}, why)
        if not asked.label:
            if asked.stat:
                return Choice({**keys, "stat": asked.stat, "task": "regression"})
            return Choice({**keys, "task": "binary"}, "1 if it has any event")
        text = sql_name(name) if (name := self.main.find(asked.label)) else asked.label
        try:
            expression = parse(text, {name: each.type for name, each in self._typed.items()}, "UTC")
        except ValueError as error:
            raise SpecError(f"--label: {error}") from None
        kind, _ = expression.root.type, [self._use(each) for each in expression.columns]
        if kind in ("int", "float", "bool"):
            self._add_history(
                "label_so_far",
                {"of": text, "stats": ["mean", "sum"]},
                "the label's own past",
                spans,
            )
        if kind == "bool" and not asked.stat:
            return Choice({**keys, "where": text, "task": "binary"}, "1 if it has such an event")
        if kind == "bool" and asked.stat in ("max", "min", "last"):
            keys |= {"of": f"CAST({text} AS BIGINT)", "stat": asked.stat, "task": "binary"}
            return Choice(keys, "one that has no event has no label")
        stat = asked.stat or ("last" if kind == "string" else "sum")
        is_class = kind == "string" and stat == "last"
        return Choice(
            {**keys, "of": text, "stat": stat, "task": "multiclass" if is_class else "regression"}
        )

    def _add_attributes(self, table: Related) -> None:
        """Of the entity or the item. Today's file may hold what came after a past cut-off."""
        for name, column in table.columns.typed.items():
            made = f"{table.name}_{name}"
            if name == self._joins[table][0] or column.type not in PLAIN_TYPES:
                continue
            op, why = choices.features(name, column, 1, False)[""]
            if op["op"] == "text":
                continue
            if self._joins[table][1] == self._entity and _LASTING.isdisjoint(naming.words(name)):
                self._features.append(
                    comment(line(made, op, "if it can't change; declare it too"), 1)
                )
            else:
                self._features.append(line(self._use(made), op, why, 1))

    def _where(self) -> Iterator[str]:
        typed = self.main.columns.typed
        name = naming.first_with(
            (n for n, c in typed.items() if c.type in ("int", "float")), naming.QUANTITIES
        )
        if name and 0 < pc.mean(pc.less(typed[name].values, 0)).as_py() < _RARE:
            yield line("where", f"{sql_name(self._use(name))} > 0", "the rest look like returns")

    def _tables(self) -> Iterator[str]:
        for table, used in list(self._used.items())[1:]:
            key, ours = self._joins.get(table) or (str(table.find(self._entity)), self._entity)
            time = self._streams.get(table)
            yield from (
                line(table.name, None, depth=1),
                "    source:",
                *table.input.source_lines(3),
            )
            yield from ("    columns:", *table.declared({*used, key, *filter(None, [time])}, 3))
            yield line("key", {key: ours}, "its column: ours", 2)
            yield from [line("time", time, depth=2)] if time else ()

    def lines(self) -> list[str]:
        """All that follows `name`."""
        schedule, where, days = self._schedule(), [*self._where()], (self.last - self.first).days
        spans = [each for at, each in enumerate(_SPANS) if not at or _SPANS[at - 1] < days]
        label = self._label(spans)
        if not self._asked.recommend:
            for table in (self.main, *self._streams):
                self._add_stream(table, spans)
        for table, (_, ours) in self._joins.items():
            if ours in (self._entity, label.value.get("of") if self._asked.recommend else None):
                self._add_attributes(table)
        tables = [*self._tables()]
        history = [line(name, *entry, 1) for name, entry in self._history.items()]
        model = "trees" if importlib.util.find_spec("lightgbm") else "mlp"
        return [
            *("source:", *self.main.input.source_lines()),
            *("columns:", *self.main.declared(self._used[self.main], 1)),
            *([line("time", self._time, "when each event happened")] if self._time else []),
            *where,
            *schedule,
            *(["tables:", *tables] if tables else []),
            *(["history:", *history] if history else []),
            *(["features:", *self._features] if self._features else []),
            line("label", *label),
            line("model", {"kind": model}),
            comment('score: {output: "scores/{date}"} would score every active entity each night.'),
        ]
