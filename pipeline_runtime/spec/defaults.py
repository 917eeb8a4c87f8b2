"""The defaults that depend on other keys, and the patterns in `features`."""

import datetime as dt
import fnmatch
from typing import TYPE_CHECKING, Any

from pipeline_runtime.spec.enrichment import DAYS_AHEAD
from pipeline_runtime.spec.faults import KeyFault
from pipeline_runtime.spec.features import ColumnOp, Op, Scale
from pipeline_runtime.spec.history import History
from pipeline_runtime.spec.recommend import CANDIDATE_COLUMNS, CATALOG, WANTED, Recommend
from pipeline_runtime.spec.split import Holdout

if TYPE_CHECKING:
    from pipeline_runtime.spec.pipeline import Spec

_HELD_OUT = 0.1  # of the time that is trained on, for validation and again for the test
_ENTITY_WINDOW = 365  # days
_LABEL_SPANS = 8  # the fewest in an entity's window: two are held out, and three can't be used
_RANKER = {"learning_rate": 0.1, "num_iterations": 120, "min_data_in_leaf": 200}


def filled(spec: "Spec") -> dict[str, Any]:
    """The keys that `entities`, a longer `horizon` or a table's `time` change, unless given."""
    found: dict[str, Any] = {}
    if spec.entities or spec.horizon > dt.timedelta(days=1):
        found |= _by_time(spec)
    if spec.horizon > dt.timedelta(days=1):
        slices = tuple(dict.fromkeys([DAYS_AHEAD, *spec.gate.slices]))
        found["gate"] = spec.gate.model_copy(update={"slices": slices})
    if spec.entities:
        found["keys"] = spec.keys or spec.entities.by
        found["history"] = {name: _of_entity(spec, each) for name, each in spec.history.items()}
    if spec.entities and spec.label.task == "recommend":
        found |= _recommending(spec, spec.entities.by, found["window"], found["history"])
    if name := time_table(spec):  # when an event happened is no news that old rows must not see
        table = spec.tables[name].model_copy(update={"changes": "corrections"})
        found["tables"] = {name: table} | spec.tables | {name: table}
    return found


def time_table(spec: "Spec") -> str | None:
    """The table that gives the source's rows their `time`, if one does."""
    for name, table in spec.tables.items():
        if spec.time not in spec.columns and spec.time in [f"{name}_{c}" for c in table.columns]:
            return name
    return None


def _by_time(spec: "Spec") -> dict[str, Any]:
    """The newest rows are held out, so the served model goes on to learn from them."""
    window = spec.window
    if spec.entities and spec.label.next and "window" not in spec.model_fields_set:
        window = max(_ENTITY_WINDOW, _LABEL_SPANS * max(spec.label.next, spec.entities.every).days)
    part = Holdout(column=spec.time or "the cut-off", latest=_HELD_OUT)
    if spec.source.is_dated and not spec.entities:
        part = Holdout(days=max(spec.horizon.days, int(window * _HELD_OUT)))
    parts = {
        str(name): part for name in spec.split.holdouts if name not in spec.split.model_fields_set
    }
    found = {"window": window, "split": spec.split.model_copy(update=parts)}
    if "final_fit" not in spec.training.model_fields_set:
        found["training"] = spec.training.model_copy(update={"final_fit": True})
    return found


def _recommending(
    spec: "Spec", entity: tuple[str, ...], window: int, history: dict[str, History]
) -> dict[str, Any]:
    """The ranker's own histories and features come before those of the spec."""
    own = Recommend.of(spec.label, window).histories(entity)
    for name in own.keys() & history.keys():
        raise KeyFault(("history", name), "`task: recommend` makes this one. Rename yours")
    columns = [*CANDIDATE_COLUMNS, *(c for name, each in own.items() for c in each.outputs(name))]
    found: dict[str, Any] = {
        "history": own | history,
        "features": dict.fromkeys(columns, Scale(op="log")) | spec.features,
        "label": spec.label.model_copy(update={"group": entity}),
    }
    if "records" not in spec.model_fields_set:
        found["records"] = spec.records.model_copy(update={"layout": "blocks"})
    model, continues = spec.model, spec.training.incremental or spec.training.warm_start
    if model.kind == "trees" or not (model.model_fields_set or continues):
        # Every entity's candidates are ranked each night, so the forest is small.
        params = _RANKER | (model.params or {})
        keys = {"kind": "trees", "ensemble": model.ensemble or 1, "params": params}
        found["model"] = model.model_copy(update=keys)
    return found


def _of_entity(spec: "Spec", history: History) -> History:
    return history.model_copy(update={"by": history.by or entity_key(spec, history.table)})


def entity_key(spec: "Spec", table: str | None) -> tuple[str, ...]:
    """The entity's columns or, in a table that has only some of them, those."""
    assert spec.entities
    theirs = spec.tables[table].key.values() if table in spec.tables else ()
    return tuple(name for name in spec.entities.by if name in theirs) or spec.entities.by


def expanded_features(spec: "Spec") -> dict[str, Op]:
    """A name with `*` stands for each column that it matches, unless that has its own entry."""
    rules, found = spec.enrichment, dict[str, Op]()
    columns = [
        name
        for name in (*rules.given, *rules.row_made)
        if name not in (spec.label.column, spec.label.weight, WANTED, CATALOG)
    ]
    for name, op in spec.features.items():
        if "*" not in name or name in columns or not isinstance(op, ColumnOp) or op.column:
            found[name] = op
            continue
        pattern = name.replace("[", "[[]")
        if not (matches := [each for each in columns if fnmatch.fnmatchcase(each, pattern)]):
            raise KeyFault(("features", name), "this pattern matches no column")
        found |= {each: op for each in matches if each not in found and each not in spec.features}
    return found
