"""Names an artifact by what determines its contents."""

import hashlib
import json
from typing import Any

from pipeline_runtime.frozen import Frozen


class Work(Frozen):
    """One artifact that a run needs. `recipe` is all that determines its contents."""

    kind: str
    fingerprint: str
    recipe: dict[str, Any]
    partition: str | None = None


def digest(value: Any) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def work(kind: str, recipe: dict[str, Any], partition: str | None = None) -> Work:
    return Work(kind=kind, fingerprint=digest([kind, recipe]), recipe=recipe, partition=partition)


def settings(section: Frozen, *, without: set[str] | None = None) -> dict[str, Any]:
    """A part of the spec as it enters a recipe.

    Defaults are left out, so a release that adds a key keeps every stored artifact valid. A
    release that changes a default must raise the algorithm version in the recipe.
    """
    return section.model_dump(mode="json", exclude_defaults=True, exclude=without)
