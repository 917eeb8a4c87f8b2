"""Says why an artifact must be made, by comparing its recipe with the last one of its kind."""

from collections.abc import Iterable
from typing import Any

from pipeline_runtime.artifacts.table import KINDS
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_cached
from pipeline_runtime.store.fingerprint import ArtifactRef
from pipeline_runtime.store.store import Store

_SHOWN = 3


def _pointer(store: Store, ref: ArtifactRef) -> str:
    return store.path("latest", ref.kind, f"{ref.partition or 'run'}.json")


def remember(store: Store, refs: Iterable[ArtifactRef]) -> None:
    for ref in refs:
        files.write_bytes(
            _pointer(store, ref), encode_document({"recipe": ref.stored_recipe}), sync=False
        )


def last_recipe(store: Store, ref: ArtifactRef) -> dict[str, Any] | None:
    """Of the artifact of this kind and partition that was made last."""
    return (read_cached(_pointer(store, ref)) or {}).get("recipe")


def why(store: Store, ref: ArtifactRef) -> str:
    previous = last_recipe(store, ref)
    if previous is None:
        return "new"
    changes = list(dict.fromkeys(_changes(previous, ref)))
    if not changes:
        return "no longer in the store"
    more = f", and {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else ""
    return ", ".join(changes[:_SHOWN]) + more


def _changes(old: dict[str, Any], ref: ArtifactRef) -> Iterable[str]:
    fields = KINDS[ref.kind].recipe.model_fields
    titles = {name: field.title or name for name, field in fields.items()}
    for part, title in {"algorithm": "Headrace's method", **titles}.items():
        before, after = old.get(part, {}), ref.stored_recipe.get(part, {})
        if before == after:
            continue
        if "{}" not in title or None in (before, after):
            yield f"{title.partition('.')[0]} changed" if "{}" in title else f"{title} changed"
            continue
        for key in sorted({*before, *after}):
            if before.get(key) != after.get(key):
                verb = "added" if key not in before else "changed" if key in after else "removed"
                yield f"{title.format(key)} {verb}"
