"""Gathers a spec's Enrichment, and refuses one that is unsound or lets the label leak."""

import datetime as dt
import difflib
import math
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from pipeline_runtime.spec.columns import SCALARS
from pipeline_runtime.spec.defaults import entity_key, time_table
from pipeline_runtime.spec.enrichment import ACTIVE, NEXT, Enrichment, Maker, where_of
from pipeline_runtime.spec.faults import KeyFault
from pipeline_runtime.spec.history import MOST_DAYS, STATISTIC_TYPES, History
from pipeline_runtime.spec.recommend import ENTITY_ITEMS, HAD, WANTED, Recommend
from pipeline_runtime.spec.tables import Join
from pipeline_runtime.spec.tasks import TASKS

if TYPE_CHECKING:
    from pipeline_runtime.spec.pipeline import Spec

Where = tuple[str, ...]

_KEY_TYPES = ("string", "int", "bool", "timestamp")
_MEANING = {"column", "task", "positive", "negative", "above", "delay", "table", "within", "absent"}
_ONE_DAY = dt.timedelta(days=1)


def gather(spec: "Spec") -> Enrichment:
    for section, names in (("tables", spec.tables), ("history", spec.history)):
        for name in names:
            if not re.fullmatch(r"\w+", name) or (section == "history" and name in spec.tables):
                raise KeyFault(
                    (section, name), "give it a name of its own, of letters, digits and _"
                )
    _check_entities(spec)
    label = {key: getattr(spec.label, key) for key in _MEANING}
    if spec.label.next:  # its table is that of a history, and is not joined
        label |= {"table": None} | {key: getattr(spec.label, key) for key in ("next", "of", "stat")}
    rules = Enrichment(
        types={name: column.type for name, column in spec.columns.items()},
        timezone=spec.timezone,
        time=spec.time,
        horizon=spec.horizon,
        entities=spec.entities,
        recommend=Recommend.of(spec.label, spec.window) if spec.label.task == "recommend" else None,
        where=spec.where,
        tables={name: _join(spec, name) for name in spec.tables},
        joined=tuple(_joined(spec)),
        label=type(spec.label)(**label),
        history=spec.history | _of_entities(spec),
        derive=spec.derive,
    )
    _check_sources(spec, rules)
    _check_names(rules)
    _check_made(spec, rules)
    _check_time(spec, rules)
    if spec.horizon > _ONE_DAY:
        keys = rules.upstream(key for group in rules.groups for key in rules.group_keys(group))
        return rules.changed(series=tuple(sorted(keys & spec.columns.keys() - {spec.time})))
    return rules


def _check_entities(spec: "Spec") -> None:
    if not spec.entities:
        if spec.label.next:
            raise KeyFault(("label", "next"), "needs `entities`: whose next events these are")
        return
    if not spec.label.next:
        raise KeyFault(("label",), "with `entities`, give `next`: the span that the label covers")
    if spec.horizon != _ONE_DAY:
        raise KeyFault(("horizon",), "is for rows that have a label. Entities use `label.next`")
    if spec.label.task == "recommend":
        made = (f"{name}_{each}" for name, table in spec.tables.items() for each in table.columns)
        if spec.label.of not in {*spec.columns, *spec.derive, *made} - {*spec.entities.by}:
            raise KeyFault(("label", "of"), "give the column that names the item")
        if (own := spec.columns.get(spec.label.of or "")) and own.type not in ("string", "int"):
            raise KeyFault(("label", "of"), f"an item is a string or an int, not {own.type}")
    if spec.label.weight:
        raise KeyFault(("label", "weight"), "an entity's row has no column to be weighted by")
    for name in (name for name, table in spec.tables.items() if table.serve == "request"):
        raise KeyFault(("tables", name, "serve"), "a request for an entity holds only its key")


def _of_entities(spec: "Spec") -> dict[str, History]:
    entities, label = spec.entities, spec.label
    if not (entities and label.next):
        return {}
    looks_ahead = History(
        by=entity_key(spec, label.table),
        of=label.of,
        where=label.where,
        stats=(label.statistic,),
        over=(label.next,),
        table=label.table,
    )
    active = History(by=entities.by, stats=("count",), over=(entities.active,))
    found = {ACTIVE: active, NEXT: looks_ahead}
    if label.where and not label.repeats:
        found[HAD] = spec.history[ENTITY_ITEMS].model_copy(update={"where": label.where})
    return found


def _join(spec: "Spec", name: str) -> Join:
    """A table that holds the labels, under whatever name, is as late as they are."""
    table, label = spec.tables[name], spec.label
    if label.next:
        return table.join
    if label.table:
        holds_labels = table.source == spec.tables.get(label.table, table).source
    else:
        holds_labels = table.source == spec.source and label.column in table.columns
    delay = math.ceil(label.delay / _ONE_DAY) - table.delay.days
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
    own = [each for each in (spec.history | _of_entities(spec)).values() if not each.table]
    used |= {name for each in own for name in (*each.by, each.of)}
    texts = [*spec.derive.values(), *(text for each in own for text in (each.of, each.where))]
    used |= {word for text in texts for word in re.findall(r"\w+", text or "")}
    for name, table in spec.tables.items():
        asked = sorted({f"{name}_{value}" for value in table.join.values} & used)
        gives_labels = name == spec.label.table and not spec.label.next
        if gives_labels and (asked := [c for c in asked if c != spec.label.column]):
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


def _check_sources(spec: "Spec", rules: Enrichment) -> None:
    """What can be said before any made column's type is known."""
    for name, join in rules.tables.items():
        if join.is_dated and not spec.source.is_dated:
            raise KeyFault(("tables", name, "source"), "a dated table needs a dated `source`")
        needs_time = join.serve == "request" or not spec.source.is_dated
        if name in rules.joined and join.time and needs_time and not spec.time:
            message = "needs the spec's own `time`: when each row happened"
            raise KeyFault(("tables", name, "time"), message)
    if spec.label.table and spec.label.table not in rules.tables:
        raise KeyFault(("label", "from"), f"{spec.label.table!r} is not in `tables`")
    for name, history in rules.history.items():
        where = where_of(Maker("history", name))
        if not (history.by or history.table):
            raise KeyFault(where, "give `by`: the columns whose history this is")
        if not (spec.source.is_dated or spec.time):
            raise KeyFault(where, "needs a dated `source`, or `time`")
        if history.table and history.table not in rules.tables:
            raise KeyFault((*where, "from"), f"{history.table!r} is not in `tables`")
        if history.table and not ((join := rules.tables[history.table]).time or join.is_dated):
            raise KeyFault((*where, "from"), "the table needs `time`, or a dated source")
    for name, part in spec.split.holdouts.items():
        if part.path and (spec.entities or (spec.source.is_dated and rules.looks_back)):
            raise KeyFault(("split", name), "`path` has no days to look back from. Use `days`")
    if spec.label.delay and not (spec.source.is_dated or spec.time):
        raise KeyFault(("label", "delay"), "needs a dated `source`, or `time`")


def _check_names(rules: Enrichment) -> None:
    taken = set(rules.types)
    for name, maker in rules.names():
        if name in taken:
            fix = "Give the label another `column`" if maker.owner == NEXT else "Rename one"
            message = f"makes the column {name!r}, and that name is taken. {fix}"
            raise KeyFault(where_of(maker), message)
        taken.add(name)


def _check_made(spec: "Spec", rules: Enrichment) -> None:
    """Each entry, with the types of the columns that are made before it."""
    types = dict(rules.types)
    if spec.where:
        _require_condition(rules, spec.where, types, ("where",))
    for maker in rules.order():
        if maker.section == "tables":
            _check_table(spec, rules, maker.owner, types)
        elif maker.section == "label":
            _check_label_table(spec, rules, types)
        elif maker.section == "history":
            _check_history(spec, rules, maker.owner, types)
        elif maker.section == "derive":
            _parsed_type(rules, rules.derive[maker.owner], types, maker)
        types |= {name: made.type for name, made in rules.made_by(maker, types).items()}
    for name in rules.tables.keys() - set(rules.joined):
        _check_table(spec, rules, name, types)
    for name in rules.history.keys() & {ACTIVE, NEXT}:  # they may make no column
        _check_history(spec, rules, name, types)


def _check_time(spec: "Spec", rules: Enrichment) -> None:
    if name := time_table(spec):
        join = rules.tables[name]
        if not spec.entities or spec.source.is_dated:
            message = "can be a table's column only with `entities`, and an undated `source`"
            raise KeyFault(("time",), message)
        if join.is_dated or join.time or not rules.types.keys() >= set(join.key.values()):
            raise KeyFault(
                ("time",),
                f"the table {name} must be undated, have no `time` of its own, and be joined by "
                "columns of the source",
            )
    if spec.time:
        _require(rules.all_types if name else rules.types, spec.time, ("time",), ("timestamp",))
    if spec.horizon.seconds or not 1 <= spec.horizon.days <= MOST_DAYS:
        raise KeyFault(("horizon",), f"give whole days from 1d to {MOST_DAYS}d")
    if spec.horizon > _ONE_DAY and not spec.time:
        raise KeyFault(("horizon",), "needs `time`: the day that each row is about")
    has_history = any(not history.table for history in spec.history.values())
    reads_label = rules.filter is not None and spec.label.column in rules.filter.columns
    if rules.label_delay and has_history and reads_label:
        raise KeyFault(
            ("where",),
            "reads the label, which `history` must not depend on before `label.delay` has passed. "
            "Rows without a label are left out of training in any case",
        )


def _require_condition(
    rules: Enrichment, text: str, types: Mapping[str, str], where: Where
) -> None:
    if (kind := _parsed_type(rules, text, types, where)) != "bool":
        raise KeyFault(where, f"must be true or false for a row, as in price > 0, not {kind}")


def _require_no_history(rules: Enrichment, names: Iterable[str], where: Where) -> None:
    """Events get their joins and derived columns before any history is known."""
    read = rules.upstream(names)
    for name, maker in rules.names():
        if name in read and maker.section in ("history", "horizon"):
            message = f"depends on {name!r}. Only `derive` and `features` can read that column"
            raise KeyFault(where, message)


def _check_table(spec: "Spec", rules: Enrichment, name: str, types: Mapping[str, str]) -> None:
    join, where = rules.tables[name], ("tables", name, "key")
    _require_no_history(rules, join.key.values(), where)
    for its, ours in join.key.items():
        _check_key(spec, types, ours, join.columns[its].type, where)


def _check_label_table(spec: "Spec", rules: Enrichment, types: Mapping[str, str]) -> None:
    label, where = spec.label, ("label", "from")
    join = rules.tables[str(label.table)]
    if label.table_column:
        own = {name: column.type for name, column in join.columns.items()}
        _require(own, label.table_column, ("label", "column"), SCALARS)
    if join.is_snapshots or (label.within and not (join.time and spec.time)):
        raise KeyFault(where, "needs `time`, both in the table and for the spec's own rows")
    if join.time and not label.within:
        raise KeyFault(where, "needs `within`: how long after a row's time its label may come")


def _check_history(spec: "Spec", rules: Enrichment, name: str, types: Mapping[str, str]) -> None:
    history, where = rules.history[name], where_of(Maker("history", name))
    _require_no_history(rules, rules.feeds(history), where)
    seen = rules.types_seen(history, types)
    for its, ours in rules.keys_of(history).items():
        at = ("entities", "by") if name == NEXT and not history.table else (*where, "by")
        _check_key(spec, types, ours, _require(seen, its, at, _KEY_TYPES), at)
    if history.where:
        _require_condition(rules, history.where, seen, (*where, "where"))
    if history.of is None:
        return
    if rules.is_of_target(history) and not TASKS[spec.label.task].is_number:
        raise KeyFault((*where, "of"), f"a {spec.label.task} label is no number to sum up")
    if history.of not in seen:
        _parsed_type(rules, history.of, seen, (*where, "of"))
    kinds = {history.of: rules.type_of(history, types)}
    for statistic in history.stats:
        _require(kinds, history.of, (*where, "of"), STATISTIC_TYPES[statistic].takes)


def require_on_row(spec: "Spec", name: str, where: Where) -> None:
    """Refuse a column that only events have."""
    rules = spec.enrichment
    if name not in rules.given and name not in rules.row_made:
        raise KeyFault(
            where,
            f"{name!r} belongs to single events, and an entity's row has only its key. Sum it up "
            f"in `history`, as in {{of: {name}, stats: [last], over: [90d]}}",
        )


def require_no_leak(spec: "Spec", name: str, where: Where) -> None:
    """Refuse an input that is made from the row's own label."""
    rules, label = spec.enrichment, spec.label
    if name not in rules.made:
        return
    copies = {
        f"{key}_{label.table_column or label.column}"
        for key, table in spec.tables.items()
        if table.source == (spec.tables[label.table] if label.table else spec).source
        if not label.next
    } | ({WANTED} if rules.recommend else set())
    pending = [name]
    while pending:
        if (each := pending.pop()) == label.column or each in copies:
            raise KeyFault(
                where,
                f"{name!r} is made from the label, so it can't be a feature. `history` with "
                "`of: label` takes the labels that were known before the row's day",
            )
        pending += rules.made[each].reads if each in rules.made else ()
