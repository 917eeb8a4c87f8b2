"""What a model's clients would notice if another took its place."""

from collections.abc import Callable, Iterable, Mapping

from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.registry.exports import card_of, schema_of
from pipeline_runtime.store.documents import DamagedDocument
from pipeline_runtime.store.store import Store

_NAMED = 5
_WIDENED = ("int", "float")  # what callers already send still fits


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _NAMED} more" if len(ordered) > _NAMED else ""
    return ", ".join(ordered[:_NAMED]) + more


def _sentences(found: Mapping[str, Iterable[str]]) -> list[str]:
    return [words.format(_listed(names)) for words, names in found.items() if names]


def _types(schema: Schema) -> dict[str, str]:
    return {raw.column: raw.type for raw in schema.needed_columns}


def new_inputs(old: Schema, new: Schema) -> list[str]:
    """A sentence for each thing that the old model's callers do not send."""
    before, after = _types(old), _types(new)
    retyped = [
        f"{column} as {kind}"
        for column, kind in after.items()
        if before.get(column, kind) != kind and (before[column], kind) != _WIDENED
    ]
    added = after.keys() - before.keys()
    return _sentences({"It takes new inputs: {}.": added, "It now takes {}.": retyped})


def client_changes(old: Schema, new: Schema) -> list[str]:
    """A sentence for each difference in what the two take and give."""
    before, after = _types(old), _types(new)
    widened = [f"{c} as {after[c]}" for c in after if (before.get(c), after[c]) == _WIDENED]
    tensors = {raw.column: raw.dtype for raw in old.request_columns if "float" in raw.dtype}
    resized = [
        f"{raw.column} as {raw.dtype}"
        for raw in new.request_columns
        if raw.type == before.get(raw.column) and tensors.get(raw.column, raw.dtype) != raw.dtype
    ]
    was, now = set(old.label.classes), set(new.label.classes)
    found = {
        "It no longer takes {}.": before.keys() - after.keys(),
        "It now takes {}.": widened,
        "The SavedModel's own signatures now take {}.": resized,
        "Its task is now {}.": {new.label.task} - {old.label.task},
        "It no longer gives the quantiles {}.": [
            str(level) for level in old.label.quantiles if level not in new.label.quantiles
        ],
        "It has new classes: {}.": now - was if was else (),
        "It no longer has the classes {}.": was - now if now else (),
    }
    changes = new_inputs(old, new) + _sentences(found)
    if was and now and was != now:
        changes.append("The columns of `probability` follow `classes`, so they have changed.")
    if old.label.quantiles and set(old.label.quantiles) < set(new.label.quantiles):
        changes.append("The SavedModel's own `quantiles` has more columns.")
    return changes


def between(
    store: Store,
    old: str | None,
    new: str,
    compare: Callable[[Schema, Schema], list[str]] = client_changes,
) -> list[str]:
    """Of two models in the store. Nothing is known of one whose files have gone."""
    before, after = schema_of(store, old) if old else None, schema_of(store, new)
    return compare(before, after) if before and after else []


def _now_required(store: Store, old: str | None, new: str) -> list[str]:
    """The columns that a request could leave out, and must now send."""
    before, after = card_of(store, old) if old else None, card_of(store, new)
    if not (before and after) or after.get("sometimes_missing") is None:
        return []
    kept = set(before.get("sometimes_missing") or ()) & set(after["inputs"])
    words = "Requests can no longer leave out {}, which its training rows always had: send null."
    return _sentences({words: kept - set(after["sometimes_missing"])})


def warning(store: Store, old: str | None, new: str) -> str | None:
    """For a switch that has been made, and must not seem to have failed."""
    try:
        changes = between(store, old, new) + _now_required(store, old, new)
    except DamagedDocument as error:
        return str(error)
    return f"Check the clients of the live model. {' '.join(changes)}" if changes else None
