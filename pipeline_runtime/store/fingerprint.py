"""Names an artifact by what determines its contents."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.secrets import redact


class ArtifactRef(Frozen):
    """One artifact that a run needs, whether or not it is in the store yet."""

    kind: str
    fingerprint: str
    recipe: dict[str, Any]
    partition: str | None = None

    @property
    def stored_recipe(self) -> dict[str, Any]:
        """A source's query is the one part of a recipe that a secret may be filled into."""
        source = self.recipe.get("source")
        if isinstance(source, dict) and source.get("query"):
            return self.recipe | {"source": source | {"query": redact(source["query"])}}
        return self.recipe


class Recipe(Frozen):
    """All that determines an artifact's contents.

    A field's `title` is what `headrace plan` calls it when it has changed. For a map, `{}` stands
    for the entry that has.
    """

    def made_from(self) -> Iterable[str]:
        """The artifacts that gc keeps for as long as it keeps this one."""
        return ()

    def subject(self) -> str | None:
        """The artifact that this one is about. gc keeps this one for as long as that."""
        return None


R = TypeVar("R", bound=Recipe)
F = TypeVar("F", bound=Frozen)


@dataclass(frozen=True)
class Kind(Generic[R, F]):
    """A kind of artifact. `facts` is what its manifest says of its contents."""

    name: str
    recipe: type[R]
    facts: type[F]
    algorithm: int  # raise it whenever the same recipe would now give other contents

    def ref(self, recipe: R, partition: str | None = None) -> ArtifactRef:
        body = {"algorithm": self.algorithm, **settings(recipe)}
        fingerprint = digest([self.name, body])
        return ArtifactRef(
            kind=self.name, fingerprint=fingerprint, recipe=body, partition=partition
        )

    def recipe_of(self, ref: ArtifactRef) -> R:
        return self.recipe.model_validate(ref.recipe)


def digest(value: Any) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def settings(section: Frozen, *, without: set[str] | None = None) -> dict[str, Any]:
    """A value as it enters a recipe.

    Defaults are left out, so a release that adds a key keeps every stored artifact valid. A
    release that changes a default must raise the kind's `algorithm`.
    """
    return section.model_dump(mode="json", exclude_defaults=True, exclude=without)
