"""What a model's clients would notice if another took its place."""

from collections.abc import Iterable

from pipeline_runtime.records.schema import Schema
from pipeline_runtime.registry.exports import schema_of
from pipeline_runtime.store.documents import DamagedDocument
from pipeline_runtime.store.store import Store

_NAMED = 5


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _NAMED} more" if len(ordered) > _NAMED else ""
    return ", ".join(ordered[:_NAMED]) + more


def client_changes(old: Schema, new: Schema) -> list[str]:
    """A sentence for each difference in what the two take and give."""
    before, after = ({raw.column: raw.type for raw in each.request_columns} for each in (old, new))
    retyped = [f"{c} as {after[c]}" for c in after if before.get(c, after[c]) != after[c]]
    was, now = set(old.label.classes), set(new.label.classes)
    found = {
        "It takes new inputs: {}.": after.keys() - before.keys(),
        "It no longer takes {}.": before.keys() - after.keys(),
        "It now takes {}.": retyped,
        "Its task is now {}.": {new.label.task} - {old.label.task},
        "It has new classes: {}.": now - was if was else (),
        "It no longer has the classes {}.": was - now if now else (),
    }
    changes = [words.format(_listed(names)) for words, names in found.items() if names]
    if was and now and was != now:
        changes.append("The columns of `probability` follow `classes`, so they have changed.")
    return changes


def between(store: Store, old: str | None, new: str) -> list[str]:
    """Of two models in the store. Nothing is known of one whose files have gone."""
    before, after = schema_of(store, old) if old else None, schema_of(store, new)
    return client_changes(before, after) if before and after else []


def warning(store: Store, old: str | None, new: str) -> str | None:
    """For a switch that has been made, and must not seem to have failed."""
    try:
        changes = between(store, old, new)
    except DamagedDocument as error:
        return str(error)
    return f"Check the clients of the live model. {' '.join(changes)}" if changes else None
