"""Says why an artifact must be made, by comparing its recipe with the last one of its kind."""

from collections.abc import Iterable
from typing import Any

from pipeline_runtime.store import files
from pipeline_runtime.store.fingerprint import Work
from pipeline_runtime.store.store import Store, encode_document, read_document

_SHOWN = 3
# Parts of a recipe that are a map: how one entry is named.
_ENTRIES = {
    "files": "{}",
    "code": "{}",
    "source": "source.{}",
    "columns": "column {}",
    "features": "feature {}",
    "label": "label.{}",
    "split": "split.{}",
    "records": "records.{}",
    "model": "model.{}",
    "training": "training.{}",
    "summaries": "training partition {}",
}
_WHOLES = {
    "algorithm": "Headrace's method",
    "rows": "its typed rows",
    "summary": "its rows, label or split",
    "transform": "the transform",
    "dataset": "the records",
    "model": "the model",
    "warm_start": "the model to start from",
    "order": "the order of the columns",
} | dict.fromkeys(("numbers", "categories", "vocabularies", "others"), "what features need")


def _pointer(store: Store, work: Work) -> str:
    return store.path("latest", work.kind, f"{work.partition or 'run'}.json")


def remember(store: Store, works: Iterable[Work]) -> None:
    for work in works:
        files.write_bytes(_pointer(store, work), encode_document({"recipe": work.recipe}))


def why(store: Store, work: Work) -> str:
    previous = read_document(_pointer(store, work))
    if previous is None:
        return "new"
    changes = list(dict.fromkeys(_changes(previous["recipe"], work.recipe)))
    if not changes:
        return "no longer in the store"
    more = f", and {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else ""
    return ", ".join(changes[:_SHOWN]) + more


def _changes(old: dict[str, Any], new: dict[str, Any]) -> Iterable[str]:
    # Summaries change whenever features do, so they come after the likelier cause.
    for part in sorted({**new, **old}, key=lambda part: part == "summaries"):
        before, after = old.get(part, {}), new.get(part, {})
        if before == after:
            continue
        if not (part in _ENTRIES and isinstance(before, dict) and isinstance(after, dict)):
            yield f"{_WHOLES.get(part, part)} changed"
            continue
        for key in sorted({*before, *after}):
            if before.get(key) != after.get(key):
                verb = "added" if key not in before else "changed" if key in after else "removed"
                yield f"{_ENTRIES[part].format(key)} {verb}"
