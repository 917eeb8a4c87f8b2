"""All that decides the columns which `tables`, `history`, `derive` and the label make.

It is gathered from the spec into one value without sources. Recipes, Beam's workers and the model
card hold that value, so training and serving work from the same rules.
"""

import datetime as dt
import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.durations import Duration
from pipeline_runtime.spec.entities import Entities
from pipeline_runtime.spec.expressions.tree import Expression
from pipeline_runtime.spec.faults import KeyFault
from pipeline_runtime.spec.history import OF_LABEL, STATISTIC_TYPES, History, Statistic
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.recommend import CANDIDATE_COLUMNS, CATALOG, HAD, WANTED, Recommend
from pipeline_runtime.spec.tables import Join

DAYS_AHEAD = "days_ahead"
# The two histories that `entities` brings. No name in a spec can hold a space.
ACTIVE = "of active entities"  # which keys have a row at a cut-off
NEXT = "of the label"  # it looks forward from the cut-off
_ONE_DAY = dt.timedelta(days=1)

Section = Literal["horizon", "tables", "label", "history", "derive", "candidates"]


def parse_expression(text: str, types: Mapping[str, str], timezone: str) -> Expression:
    read = tuple((name, types[name]) for name in _columns_in(text) if name in types)
    return _parsed(text, read, timezone)


@functools.lru_cache(1024)
def _parsed(text: str, types: tuple[tuple[str, str], ...], timezone: str) -> Expression:
    from pipeline_runtime.spec.expressions.parse import parse  # most specs have no use for sqlglot

    return parse(text, dict(types), timezone, strict=False)  # a spec was held to that as it loaded


def _columns_in(text: str) -> tuple[str, ...]:
    from pipeline_runtime.spec.expressions.parse import columns_in

    return columns_in(text)


class Maker(NamedTuple):
    """An entry of the spec that makes columns."""

    section: Section
    owner: str


@dataclass(frozen=True)
class Made:
    """A made column. `owner` is its key in its `section`, and `reads` the columns that it needs."""

    type: str
    section: Section
    owner: str
    reads: tuple[str, ...]

    @property
    def key(self) -> str:
        """In the spec. All the columns of one table have the same."""
        return f"{self.section}.{self.owner}"


@dataclass(frozen=True)
class Lookup:
    """Columns that the export finds by key: a table's, or those of a group of histories."""

    name: str
    keys: tuple[str, ...]
    columns: tuple[str, ...]


class Enrichment(Frozen):
    types: dict[str, str]  # of the source's own columns
    timezone: str
    time: str | None = None
    horizon: Duration = _ONE_DAY
    series: tuple[str, ...] = ()  # with a longer horizon, a row's `days_ahead` is drawn by these
    entities: Entities | None = None
    recommend: Recommend | None = None
    where: str | None = None
    tables: dict[str, Join] = {}  # noqa: RUF012
    joined: tuple[str, ...] = ()  # the tables that add columns; others serve history or the label
    label: Label | None = None
    history: dict[str, History] = {}  # noqa: RUF012
    derive: dict[str, str] = {}  # noqa: RUF012

    def changed(self, **keys: Any) -> Self:
        """Unlike `model_copy`, it keeps nothing that was worked out from the old values."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | keys)

    # Which columns are made, and in what order

    def names(self) -> Iterator[tuple[str, Maker]]:
        if self.horizon > _ONE_DAY:
            yield DAYS_AHEAD, Maker("horizon", "")
        yield from ((name, Maker("candidates", "")) for name in self._of_candidates)
        for name in self.joined:
            yield from ((f"{name}_{v}", Maker("tables", name)) for v in self.tables[name].values)
        if self.label and self.label.table:
            yield self.label.column, Maker("label", "from")
        for name in self.history:
            yield from ((column, Maker("history", name)) for column in self.outputs(name))
        yield from ((name, Maker("derive", name)) for name in self.derive)

    @property
    def _of_candidates(self) -> dict[str, str]:
        """The types of the columns that come with a recommendation's candidates."""
        if not self.recommend:
            return {}
        labels = (self.label.column, WANTED, CATALOG) if self.label else ()
        return dict.fromkeys(CANDIDATE_COLUMNS, "float") | dict.fromkeys(labels, "int")

    @functools.cached_property
    def _makers(self) -> dict[str, Maker]:
        return dict(self.names())

    def outputs(self, name: str) -> dict[str, tuple[Statistic, int]]:
        """The columns that a history makes, each with its statistic and its number of days."""
        history = self.history[name]
        if name == NEXT and self.label and not self.recommend:
            return {self.label.column: (history.stats[0], history.days)}
        return {} if name in (ACTIVE, NEXT, HAD) else history.outputs(name)

    def _reads(self, maker: Maker) -> tuple[str, ...]:
        """The columns of a row from which its own values are made."""
        time = [self.time] if self.time else []
        if maker.section == "tables":
            join = self.tables[maker.owner]
            is_timed = join.time and (join.serve == "request" or join.max_age is not None)
            return (*join.key.values(), *(time if is_timed else []))
        if maker.section == "history":
            return tuple(self.keys_of(self.history[maker.owner]).values())
        if maker.section == "derive":
            return _columns_in(self.derive[maker.owner])
        if self.label and self.label.table and maker.section == "label":
            return tuple(self.tables[self.label.table].key.values())
        return tuple(time) if maker.section == "horizon" else ()

    def order(self) -> list[Maker]:
        """Each maker after those whose columns it needs."""
        done: dict[Maker, None] = {}

        def visit(maker: Maker, path: tuple[str, ...]) -> None:
            feeds = self.feeds(self.history[maker.owner]) if maker.section == "history" else []
            for name in (*self._reads(maker), *feeds):
                if name in path:
                    cycle = " needs ".join([*path[path.index(name) :], name])
                    raise KeyFault(where_of(maker), f"these columns form a cycle: {cycle}")
                if (other := self._makers.get(name)) and other not in done:
                    visit(other, (*path, name))
            done[maker] = None

        for name, maker in self._makers.items():
            if maker not in done:
                visit(maker, (name,))
        return list(done)

    def made_by(self, maker: Maker, types: Mapping[str, str]) -> dict[str, Made]:
        """`types` has the columns that are made before it."""
        section, name = maker
        if section == "tables":
            join = self.tables[name]
            kinds = {f"{name}_{value}": join.columns[value].type for value in join.values}
        elif section == "history":
            history = self.history[name]
            of = self.type_of(history, types)
            outputs = self.outputs(name).items()
            kinds = {
                column: STATISTIC_TYPES[each].gives.format(of) for column, (each, _) in outputs
            }
        elif section == "derive":
            kinds = {name: parse_expression(self.derive[name], types, self.timezone).root.type}
        elif section == "label" and self.label and self.label.table:
            its, join = self.label.table_column, self.tables[self.label.table]
            kinds = {self.label.column: join.columns[its].type if its else "int"}
        else:
            kinds = {DAYS_AHEAD: "int"} if section == "horizon" else self._of_candidates
        reads = self._reads(maker)
        return {column: Made(kind, section, name, reads) for column, kind in kinds.items()}

    @functools.cached_property
    def made(self) -> dict[str, Made]:
        """In the order of their making."""
        types, found = dict(self.types), dict[str, Made]()
        for maker in self.order():
            found |= (own := self.made_by(maker, types))
            types |= {name: each.type for name, each in own.items()}
        return found

    @functools.cached_property
    def all_types(self) -> dict[str, str]:
        return self.types | {name: made.type for name, made in self.made.items()}

    @property
    def entity_columns(self) -> tuple[str, ...]:
        """An entity's key, and its cut-off."""
        return (*self.entities.by, *filter(None, [self.time])) if self.entities else ()

    @functools.cached_property
    def given(self) -> tuple[str, ...]:
        """The columns that a row has to begin with."""
        if self.recommend:
            return (*self.entity_columns, self.recommend.item, *self._of_candidates)
        return self.entity_columns or tuple(self.types)

    @functools.cached_property
    def row_made(self) -> dict[str, Made]:
        """The columns that are made for a row. With `entities`, the others are made for events."""
        present, found = set(self.given), {}
        for name, made in self.made.items():
            if name not in present and present.issuperset(made.reads):
                found[name] = made
                present.add(name)
        return found

    def owners(self, section: Section) -> list[str]:
        """The tables, or the histories, that give a row columns."""
        return list(dict.fromkeys(e.owner for e in self.row_made.values() if e.section == section))

    def table_of(self, made: Made) -> str | None:
        """The table in which a row finds this column, if it is joined or is the label."""
        if made.section == "label" and self.label:
            return self.label.table
        return made.owner if made.section == "tables" else None

    @property
    def filter(self) -> Expression | None:
        return parse_expression(self.where, self.types, self.timezone) if self.where else None

    def derived(self, name: str) -> Expression:
        return parse_expression(self.derive[name], self.all_types, self.timezone)

    # History

    def keys_of(self, history: History) -> dict[str, str]:
        """Each key's name in the rows that feed the history, and in the row that is given it."""
        key = self.tables[history.table].key if history.table else {}
        theirs = {ours: its for its, ours in key.items() if ours not in key}
        names = [theirs.get(name, name) for name in history.by or key]
        return {name: key.get(name, name) for name in names}

    def types_seen(self, history: History, types: Mapping[str, str]) -> Mapping[str, str]:
        """The columns that its `of` and `where` may read, given the types of our own."""
        if history.table:
            return {name: each.type for name, each in self.tables[history.table].columns.items()}
        return {OF_LABEL: "float", **types} if self._has_row_labels else types

    def type_of(self, history: History, types: Mapping[str, str]) -> str:
        seen = self.types_seen(history, types)
        if history.of is None or self.is_of_target(history):
            return "float"
        return seen.get(history.of) or parse_expression(history.of, seen, self.timezone).root.type

    @property
    def _has_row_labels(self) -> bool:
        """Whether the source's rows have a label. Events have none."""
        return self.label is not None and not self.label.next

    def is_of_target(self, history: History) -> bool:
        """`of: label` is what is predicted, such as 0 or 1, and not the raw column."""
        return history.of == OF_LABEL and not history.table and self._has_row_labels

    def columns_of(self, history: History) -> list[str]:
        """Those that it reads, in our own rows or in its table's."""
        known = self.tables[history.table].columns if history.table else self.types | self._makers
        read = [*self.keys_of(history), *(_columns_in(history.where) if history.where else ())]
        if history.of and not self.is_of_target(history):
            read += [history.of] if history.of in known else _columns_in(history.of)
        is_unnamed = OF_LABEL in read and OF_LABEL not in known and not history.table
        if self.label and self._has_row_labels and (is_unnamed or self.is_of_target(history)):
            return [*(name for name in read if name in known), self.label.column]
        return read

    def feeds(self, history: History) -> list[str]:
        """The columns of our own rows that the history is made of."""
        return [] if history.table else self.columns_of(history)

    def is_of_label(self, history: History) -> bool:
        return self.label is not None and self.label.column in self.upstream(self.feeds(history))

    @functools.cached_property
    def groups(self) -> dict[str, list[str]]:
        """The histories that share their states and their lookup: those of one key and source.

        One that must wait for late labels can't share with one that does not.
        """
        found: dict[str, list[str]] = {}
        for name, history in self.history.items():
            group = f"by {', '.join(self.keys_of(history))}"
            if name == NEXT:
                group = NEXT
            elif history.table:
                group = f"from {history.table} {group}"
            elif (
                self.label and (self.label.delay or self.label.table) and self.is_of_label(history)
            ):
                group = f"of labels {group}"
            found.setdefault(group, []).append(name)
        return found

    def group_of(self, name: str) -> str:
        return next(group for group, names in self.groups.items() if name in names)

    def group_keys(self, group: str) -> tuple[str, ...]:
        """As the row that is given the history names them."""
        return tuple(self.keys_of(self.history[self.groups[group][0]]).values())

    # Time

    @property
    def looks_back(self) -> bool:
        """Whether a row's columns depend on which day it belongs to."""
        has_dated_table = any(each.time or each.is_dated for each in self.tables.values())
        return bool(self.history or self.entities or has_dated_table)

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
        if self.label.next:
            table = self.history[NEXT].table if NEXT in self.history else None
            wait = max(self.label.delay, self.tables[table].delay if table else dt.timedelta())
            return self.label.next.days - 1 + math.ceil(wait / _ONE_DAY)
        return math.ceil(max(self.label.delay, self.label_wait) / _ONE_DAY)

    def shift(self, name: str) -> int:
        """How many days before the row's own a history ends, beyond yesterday."""
        history = self.history[name]
        if name == NEXT:
            return -history.days
        if history.table:
            return self.tables[history.table].label_delay
        return self.label_delay if self.is_of_label(history) else 0

    def expires(self, join: Join) -> bool:
        """Whether a looked-up row's age is held against the time of the row that asks."""
        return bool(join.time and join.max_age is not None and self.time)

    # What a model needs

    def upstream(self, names: Iterable[str], *, at_serving: bool = False) -> set[str]:
        """These columns, and all that they are made from.

        At serving, history is looked up, and callers send the columns of `serve: request`.
        """
        found, pending = set[str](), list(names)
        while pending:
            if (name := pending.pop()) in found:
                continue
            found.add(name)
            if at_serving and (self.is_sent(name) or name in self.given):
                continue
            if maker := self._makers.get(name):
                pending += self._reads(maker)
                if maker.section == "history" and not at_serving:
                    pending += self.feeds(self.history[maker.owner])
        return found

    def is_sent(self, name: str) -> bool:
        if self.entities:
            return name in self.given and name != self.time
        maker = self._makers.get(name)
        return not maker or (
            maker.section == "tables" and self.tables[maker.owner].serve == "request"
        )

    def request_columns(self, inputs: Iterable[str]) -> list[str]:
        """What callers send for a model with these inputs."""
        return sorted(filter(self.is_sent, self.upstream(inputs, at_serving=True)))

    def lookups(self, inputs: Iterable[str], *, are_shared: bool = True) -> list[Lookup]:
        """What the export of a model with these inputs looks up.

        Unless they `are_shared`, each history has its own, as in the exports of release 0.1.
        """
        needed, columns = self.upstream(inputs, at_serving=True), dict[str, list[str]]()
        for column, made in self.row_made.items():
            if column not in needed or self.is_sent(column):
                continue
            if made.section == "history" and are_shared:
                columns.setdefault(self.group_of(made.owner), []).append(column)
            elif made.section in ("tables", "history"):
                columns.setdefault(made.owner, []).append(column)
        found = []
        for name, wanted in columns.items():
            join, keys = self.tables.get(name), self.made[wanted[0]].reads
            if join and self.expires(join):
                wanted = list(dict.fromkeys([*wanted, f"{name}_{join.time}"]))
            found.append(Lookup(name, tuple(join.key.values()) if join else keys, tuple(wanted)))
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
        join, needed = self.tables[name], self.upstream([*inputs, *self.given])
        read = {*join.key, join.time, *(v for v in join.values if f"{name}_{v}" in needed)}
        for history in (each for each in self.history.values() if each.table == name):
            read.update(self.columns_of(history))
        if self.label and self.label.table == name:
            read.add(self.label.table_column)
        return [each for each in join.columns if each in read]

    def only(self, names: Iterable[str]) -> Self:
        """The rules behind these columns. A change to any other leaves this value as it is."""
        always = [*(self.filter.columns if self.filter else ()), *filter(None, [self.time])]
        item = [self.recommend.item] if self.recommend else []
        needed = self.upstream([*names, *self.entity_columns, *item])
        has_label = self.label is not None and self.label.column in needed
        needed |= self.upstream([*always, *self.series])
        makers = {maker for name, maker in self._makers.items() if name in needed}
        history = {n: each for n, each in self.history.items() if ("history", n) in makers}
        label = self.label if has_label else None
        joined = tuple(name for name in self.joined if ("tables", name) in makers)
        tables = {*joined, *(each.table for each in history.values()), label and label.table}
        return self.changed(
            types={name: kind for name, kind in self.types.items() if name in needed},
            tables={name: join for name, join in self.tables.items() if name in tables},
            joined=joined,
            label=label,
            history=history,
            derive={name: text for name, text in self.derive.items() if ("derive", name) in makers},
        )


def where_of(maker: Maker) -> tuple[str, ...]:
    """Its key in the spec."""
    named = {ACTIVE: ("entities",), NEXT: ("label",), HAD: ("label",)}
    if not maker.owner:
        return ("horizon",) if maker.section == "horizon" else ("label", "task")
    return named.get(maker.owner, maker)


def span_key(history: str) -> str:
    """The key that says how far back a history is needed."""
    return {ACTIVE: "`entities.active`", NEXT: "`window`", HAD: "`window`"}.get(
        history, f"`history.{history}.over`"
    )
