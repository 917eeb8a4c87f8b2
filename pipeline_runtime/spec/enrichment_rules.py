"""Gathers a spec's Enrichment, and refuses one that is unsound or lets the label leak."""

import datetime as dt
import difflib
import math
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from pipeline_runtime.spec.columns import SCALARS
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.faults import KeyFault
from pipeline_runtime.spec.history import STATISTIC_TYPES, History
from pipeline_runtime.spec.tables import Join
from pipeline_runtime.spec.tasks import TASKS

if TYPE_CHECKING:
    from pipeline_runtime.spec.pipeline import Spec

Where = tuple[str, ...]

_KEY_TYPES = ("string", "int", "bool", "timestamp")
_MEANING = {"column", "task", "positive", "negative", "above", "delay", "table", "within", "absent"}


def gather(spec: "Spec") -> Enrichment:
    label = spec.label
    for section, names in (("tables", spec.tables), ("history", spec.history)):
        for name in names:
            if not re.fullmatch(r"\w+", name) or (section == "history" and name in spec.tables):
                raise KeyFault(
                    (section, name), "give it a name of its own, of letters, digits and _"
                )
    rules = Enrichment(
        types={name: column.type for name, column in spec.columns.items()},
        timezone=spec.timezone,
        time=spec.time,
        horizon=spec.horizon,
        where=spec.where,
        tables={name: _join(spec, name) for name in spec.tables},
        joined=tuple(_joined(spec)),
        label=type(label)(**{key: getattr(label, key) for key in _MEANING}),
        history=spec.history,
        derive=spec.derive,
    )
    types = dict(rules.types)
    if spec.time:
        _require(types, spec.time, ("time",), ("timestamp",))
    if spec.horizon != dt.timedelta(days=1):
        raise KeyFault(("horizon",), "must be 1d, since rows are trained with yesterday's history")
    if spec.where and (kind := _parsed_type(rules, spec.where, types, ("where",))) != "bool":
        raise KeyFault(("where",), f"must be true or false for a row, as in price > 0, not {kind}")
    for name, join in rules.tables.items():
        _check_table(spec, rules, name, types)
        types |= {f"{name}_{v}": join.columns[v].type for v in join.values if name in rules.joined}
    _check_label(spec, rules, types)
    for name, history in spec.history.items():
        _check_history(spec, rules, ("history", name), history, types)
    _check_names(rules)
    for name, part in spec.split.holdouts.items():
        if part.path and spec.source.is_dated and rules.looks_back:
            raise KeyFault(("split", name), "`path` has no days to look back from. Use `days`")
    return rules


def _join(spec: "Spec", name: str) -> Join:
    """A table that holds the labels, under whatever name, is as late as they are."""
    table, label = spec.tables[name], spec.label
    if label.table:
        holds_labels = table.source == spec.tables.get(label.table, table).source
    else:
        holds_labels = table.source == spec.source and label.column in table.columns
    delay = math.ceil(label.delay / dt.timedelta(days=1)) - table.delay.days
    return table.join.model_copy(
        update={
            "label_delay": max(delay, 0) if holds_labels else 0,
            "has_own_rows": name == label.table and table.source == spec.source,
        }
    )


def _joined(spec: "Spec") -> Iterable[str]:
    """A table of events, which history or the label reads, is joined only if something asks."""
    events = {spec.label.table, *(history.table for history in spec.history.values())}
    used: set[str | None] = {
        *spec.gate.slices,
        *((spec.preprocessing.columns or ()) if spec.preprocessing else ()),
    }
    used |= {column for name, op in spec.features.items() for column in op.columns_of(name)}
    used |= {column for table in spec.tables.values() for column in table.key.values()}
    used |= {c for each in spec.history.values() if not each.table for c in (*each.by, each.of)}
    used |= {word for text in spec.derive.values() for word in re.findall(r"\w+", text)}
    for name, table in spec.tables.items():
        asked = sorted({f"{name}_{value}" for value in table.join.values} & used)
        if name == spec.label.table and (asked := [c for c in asked if c != spec.label.column]):
            raise KeyFault(
                ("tables", name),
                f"the label comes from this table, so {asked[0]!r} would give it away. "
                "`history` with `from` takes what was known before the row's day",
            )
        if asked or name not in events:
            yield name


def _require(types: Mapping[str, str], name: str, where: Where, allowed: Iterable[str]) -> str:
    if name not in types:
        near = difflib.get_close_matches(name, types, 1)
        fix = f"Did you mean {near[0]!r}?" if near else "Declare it in `columns`"
        raise KeyFault(where, f"{name!r} is not a column that can be used here. {fix}")
    if types[name] not in allowed:
        raise KeyFault(where, f"{name!r} is {types[name]}; expected {' or '.join(allowed)}")
    return types[name]


def _parsed_type(rules: Enrichment, text: str, types: Mapping[str, str], where: Where) -> str:
    from pipeline_runtime.spec.expressions.parse import parse  # most specs have no use for sqlglot

    try:
        expression = parse(text, types, rules.timezone)
    except ValueError as error:
        raise KeyFault(where, str(error)) from None
    if not expression.columns:
        raise KeyFault(where, "the expression reads no column")
    return expression.root.type


def _check_key(
    spec: "Spec", types: Mapping[str, str], ours: str, theirs: str | None, where: Where
) -> None:
    """`theirs` is the type that it is matched with."""
    if ours == spec.label.column:
        raise KeyFault(where, f"{ours!r} is the label, so it can't be a key")
    if (kind := _require(types, ours, where, _KEY_TYPES)) != (theirs or kind):
        raise KeyFault(
            where, f"{ours!r} is {kind} here and {theirs} in the table. Declare both alike"
        )


def _check_table(spec: "Spec", rules: Enrichment, name: str, types: Mapping[str, str]) -> None:
    join, where = rules.tables[name], ("tables", name)
    for its, ours in join.key.items():
        _check_key(spec, types, ours, join.columns[its].type, (*where, "key"))
    if join.is_dated and not spec.source.is_dated:
        raise KeyFault((*where, "source"), "a dated table needs a dated `source`")
    needs_time = join.serve == "request" or not spec.source.is_dated
    if name in rules.joined and join.time and needs_time and not spec.time:
        raise KeyFault((*where, "time"), "needs the spec's own `time`: when each row happened")


def _check_label(spec: "Spec", rules: Enrichment, types: dict[str, str]) -> None:
    label, where = spec.label, ("label", "from")
    if label.table:
        if label.table not in rules.tables:
            raise KeyFault(where, f"{label.table!r} is not in `tables`")
        join = rules.tables[label.table]
        own = {name: column.type for name, column in join.columns.items()}
        types[label.column] = "int"
        if label.table_column:
            types[label.column] = _require(own, label.table_column, ("label", "column"), SCALARS)
        if join.is_snapshots or (label.within and not (join.time and spec.time)):
            raise KeyFault(where, "needs `time`, both in the table and for the spec's own rows")
        if join.time and not label.within:
            raise KeyFault(where, "needs `within`: how long after a row's time its label may come")
    if label.delay and not (spec.source.is_dated or spec.time):
        raise KeyFault(("label", "delay"), "needs a dated `source`, or `time`")
    has_history = any(not history.table for history in spec.history.values())
    if rules.label_delay and has_history and rules.filter and label.column in rules.filter.columns:
        raise KeyFault(
            ("where",),
            "reads the label, which `history` must not depend on before `label.delay` has passed. "
            "Rows without a label are left out of training in any case",
        )


def _check_history(
    spec: "Spec", rules: Enrichment, where: Where, history: History, types: Mapping[str, str]
) -> None:
    if not (spec.source.is_dated or spec.time):
        raise KeyFault(where, "needs a dated `source`, or `time`")
    own = types
    if history.table:
        if (join := rules.tables.get(history.table)) is None:
            raise KeyFault((*where, "from"), f"{history.table!r} is not in `tables`")
        if not (join.time or join.is_dated):
            raise KeyFault((*where, "from"), "the table needs `time`, or a dated source")
        own = {name: column.type for name, column in join.columns.items()}
    for its, ours in rules.keys_of(history).items():
        theirs = _require(own, its, (*where, "by"), _KEY_TYPES)
        _check_key(spec, types, ours, theirs, (*where, "by"))
    if rules.is_of_target(history):
        if not TASKS[spec.label.task].is_number:
            raise KeyFault((*where, "of"), f"a {spec.label.task} label is no number to sum up")
    elif history.of:
        for statistic in history.stats:
            _require(own, history.of, (*where, "of"), STATISTIC_TYPES[statistic].takes)


def _check_names(rules: Enrichment) -> None:
    types = dict(rules.types)

    def add(name: str, kind: str, where: Where) -> None:
        if name in types:
            raise KeyFault(where, f"makes the column {name!r}, and that name is taken. Rename one")
        types[name] = kind

    for name, made in rules.model_copy(update={"derive": {}}).making():
        add(name, made.type, (made.section, made.owner))
    for name, text in rules.derive.items():
        add(name, _parsed_type(rules, text, types, ("derive", name)), ("derive", name))


def require_no_leak(spec: "Spec", name: str, where: Where) -> None:
    """Refuse an input that is made from the row's own label."""
    rules, label = spec.enrichment, spec.label
    if name not in rules.made:
        return
    copies = {
        f"{key}_{label.table_column or label.column}"
        for key, table in spec.tables.items()
        if table.source == (spec.tables[label.table] if label.table else spec).source
    }
    pending = [name]
    while pending:
        if (each := pending.pop()) == label.column or each in copies:
            raise KeyFault(
                where,
                f"{name!r} is made from the label, so it can't be a feature. `history` with "
                "`of: label` takes the labels that were known before the row's day",
            )
        pending += rules.made[each].reads if each in rules.made else ()
