"""All that decides the columns which `tables`, `history`, `derive` and `label.from` make.

It is gathered from the spec into one value without sources. Recipes, Beam's workers and the model
card hold that value, so training and serving work from the same rules.
"""

import datetime as dt
import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Self

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.durations import Duration
from pipeline_runtime.spec.expressions.tree import Expression
from pipeline_runtime.spec.history import OF_LABEL, STATISTIC_TYPES, History
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.tables import Join


def parse_expression(text: str, types: Mapping[str, str], timezone: str) -> Expression:
    return _parsed(text, tuple(types.items()), timezone)


@functools.lru_cache(1024)
def _parsed(text: str, types: tuple[tuple[str, str], ...], timezone: str) -> Expression:
    from pipeline_runtime.spec.expressions.parse import parse  # most specs have no use for sqlglot

    return parse(text, dict(types), timezone, strict=False)  # a spec was held to that as it loaded


@dataclass(frozen=True)
class Made:
    """A made column. `owner` is its key in its `section`, and `reads` the columns that it needs."""

    type: str
    section: Literal["tables", "label", "history", "derive"]
    owner: str
    reads: tuple[str, ...]


@dataclass(frozen=True)
class Lookup:
    """Columns that the export finds by key: a table's, or a history's."""

    name: str
    keys: tuple[str, ...]
    columns: tuple[str, ...]


class Enrichment(Frozen):
    types: dict[str, str]  # of the source's own columns
    timezone: str
    time: str | None = None
    horizon: Duration = dt.timedelta(days=1)
    where: str | None = None
    tables: dict[str, Join] = {}  # noqa: RUF012
    joined: tuple[str, ...] = ()  # the tables that add columns; others serve history or the label
    label: Label | None = None
    history: dict[str, History] = {}  # noqa: RUF012
    derive: dict[str, str] = {}  # noqa: RUF012

    def making(self) -> Iterator[tuple[str, Made]]:
        """Each made column in the order of its making."""
        types = dict(self.types)
        for name, made in self._making(types):
            yield name, made
            types[name] = made.type

    def _making(self, types: Mapping[str, str]) -> Iterator[tuple[str, Made]]:
        for name in self.joined:
            join = self.tables[name]
            is_timed = join.time and (join.serve == "request" or join.max_age is not None)
            reads = (*join.key.values(), *([self.time] if is_timed and self.time else []))
            for value in join.values:
                yield f"{name}_{value}", Made(join.columns[value].type, "tables", name, reads)
        if (label := self.label) and label.table:
            join, its = self.tables[label.table], label.table_column
            kind = join.columns[its].type if its else "int"
            yield label.column, Made(kind, "label", "from", tuple(join.key.values()))
        for name, history in self.history.items():
            own = self.tables[history.table].columns if history.table else None
            of = own[history.of].type if own and history.of else types.get(history.of or "")
            of = "float" if self.is_of_target(history) else of
            for column, (statistic, _) in history.outputs(name).items():
                kind = STATISTIC_TYPES[statistic].gives or of or "float"
                reads = tuple(self.keys_of(history).values())
                yield column, Made(kind, "history", name, reads)
        for name, text in self.derive.items():
            expression = parse_expression(text, types, self.timezone)
            yield name, Made(expression.root.type, "derive", name, expression.columns)

    @functools.cached_property
    def made(self) -> dict[str, Made]:
        return dict(self.making())

    @functools.cached_property
    def all_types(self) -> dict[str, str]:
        return self.types | {name: made.type for name, made in self.made.items()}

    @property
    def filter(self) -> Expression | None:
        return parse_expression(self.where, self.types, self.timezone) if self.where else None

    @property
    def derived(self) -> dict[str, Expression]:
        return {
            n: parse_expression(t, self.all_types, self.timezone) for n, t in self.derive.items()
        }

    def keys_of(self, history: History) -> dict[str, str]:
        """Each key's name in the rows that feed the history, and in the row that is given it."""
        key = self.tables[history.table].key if history.table else {}
        theirs = {ours: its for its, ours in key.items() if ours not in key}
        names = [theirs.get(name, name) for name in history.by or key]
        return {name: key.get(name, name) for name in names}

    def is_of_target(self, history: History) -> bool:
        """`of: label` is what is predicted, such as 0 or 1, and not the raw column."""
        return history.of == OF_LABEL and not history.table

    def is_of_label(self, history: History) -> bool:
        column = self.label.column if self.label else None
        return not history.table and history.of is not None and history.of in (OF_LABEL, column)

    @property
    def looks_back(self) -> bool:
        """Whether a row's columns depend on which day it belongs to."""
        return bool(self.history or any(t.time or t.is_dated for t in self.tables.values()))

    @property
    def label_wait(self) -> dt.timedelta:
        """From a row's time until the label's table holds all that `within` takes in."""
        if not (self.label and self.label.table and self.label.within):
            return dt.timedelta()
        return self.label.within + self.tables[self.label.table].delay

    @property
    def label_delay(self) -> int:
        """Day X's labels are known when the day this many days later ends."""
        if self.label is None:
            return 0
        return math.ceil(max(self.label.delay, self.label_wait) / dt.timedelta(days=1))

    def shift(self, history: History) -> int:
        """How many days before the row's own the history ends, beyond yesterday."""
        if history.table:
            return self.tables[history.table].label_delay
        return self.label_delay if self.is_of_label(history) else 0

    def feeds(self, history: History) -> list[str]:
        """The columns of our own rows that the history is made of."""
        of = self.label.column if self.label and self.is_of_label(history) else history.of
        return [] if history.table else [*history.by, *filter(None, [of])]

    def upstream(self, names: Iterable[str], *, at_serving: bool = False) -> set[str]:
        """These columns, and all that they are made from.

        At serving, history is looked up, and callers send the columns of `serve: request`.
        """
        found, pending = set[str](), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                if (made := self.made.get(name)) and not (at_serving and self.is_sent(name)):
                    pending += made.reads
                    if made.section == "history" and not at_serving:
                        pending += self.feeds(self.history[made.owner])
        return found

    def is_sent(self, name: str) -> bool:
        made = self.made.get(name)
        return not made or (made.section == "tables" and self.tables[made.owner].serve == "request")

    def request_columns(self, inputs: Iterable[str]) -> list[str]:
        """What callers send for a model with these inputs."""
        return sorted(filter(self.is_sent, self.upstream(inputs, at_serving=True)))

    def lookups(self, inputs: Iterable[str]) -> list[Lookup]:
        """What the export of a model with these inputs looks up, in the order of the joins."""
        needed, found = self.upstream(inputs, at_serving=True), []
        for name in (*self.joined, *self.history):
            own = [c for c, m in self.made.items() if m.owner == name and m.section != "derive"]
            if wanted := [c for c in own if c in needed and not self.is_sent(c)]:
                join = self.tables.get(name)
                keys = join.key if join else self.keys_of(self.history[name])
                if join and self.expires(join):
                    wanted = list(dict.fromkeys([*wanted, f"{name}_{join.time}"]))
                found.append(Lookup(name, tuple(keys.values()), tuple(wanted)))
        return found

    def is_snapshot_join(self, name: str) -> bool:
        """Whether each day of the table replaces the last. Other dated tables hold events."""
        return self.tables[name].is_snapshots and name in self.joined

    def counts_events(self, name: str) -> bool:
        """Whether a history, or the label, is made of the table's rows."""
        has_labels = self.label is not None and self.label.table == name
        return has_labels or any(each.table == name for each in self.history.values())

    def reaches_lookups_or_labels(self, name: str) -> bool:
        """Callers send the columns of any other table, so a fault in it changes nothing served."""
        return self.counts_events(name) or self.tables[name].serve == "lookup"

    def columns_read(self, name: str, inputs: Iterable[str]) -> list[str]:
        """The columns of a table that the label, or a model with these inputs, depends on."""
        join, needed = self.tables[name], self.upstream(inputs)
        read = {*join.key, join.time, *(v for v in join.values if f"{name}_{v}" in needed)}
        for history in (each for each in self.history.values() if each.table == name):
            read |= {*self.keys_of(history), history.of}
        if self.label and self.label.table == name:
            read.add(self.label.table_column)
        return [each for each in join.columns if each in read]

    def expires(self, join: Join) -> bool:
        """Whether a looked-up row's age is held against the time of the row that asks."""
        return bool(join.time and join.max_age is not None and self.time)

    def only(self, names: Iterable[str]) -> Self:
        """The rules behind these columns. A change to any other leaves this value as it is."""
        needed = self.upstream(names)
        owners = {(m.section, m.owner) for name, m in self.made.items() if name in needed}
        history = {n: each for n, each in self.history.items() if ("history", n) in owners}
        has_label = self.label is not None and self.label.column in needed
        label = self.label if has_label else None
        joined = tuple(name for name in self.joined if ("tables", name) in owners)
        tables = {*joined, *(each.table for each in history.values()), label and label.table}
        needed |= {*(self.filter.columns if self.filter else ()), *filter(None, [self.time])}
        return type(self)(
            types={name: kind for name, kind in self.types.items() if name in needed},
            timezone=self.timezone,
            time=self.time,
            horizon=self.horizon,
            where=self.where,
            tables={name: join for name, join in self.tables.items() if name in tables},
            joined=joined,
            label=label,
            history=history,
            derive={name: text for name, text in self.derive.items() if ("derive", name) in owners},
        )
