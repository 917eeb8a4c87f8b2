"""`export`: a model's SavedModel with one night's lookups in it, once it has been verified.

Lookups are data, not weights. So a `model` leaves its own empty, and one model gets many exports.
"""

import datetime as dt
from collections.abc import Iterable

from pydantic import Field

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store.fingerprint import Kind, Recipe
from pipeline_runtime.store.store import Artifact


class ExportRecipe(Recipe):
    model: str = Field(title="the model")
    lookups: str = Field(title="the lookups")

    def made_from(self) -> Iterable[str]:
        return [self.model, self.lookups]


class ExportFacts(Frozen):
    date: dt.date | None  # of its lookups, unless they never change
    keys: dict[str, int]
    rows: int  # that were worked out again by brute force


EXPORT = Kind("export", ExportRecipe, ExportFacts, algorithm=1)
ExportArtifact = Artifact[ExportRecipe, ExportFacts]


def newest_exports(exports: Iterable[ExportArtifact]) -> dict[str, ExportArtifact]:
    """By model."""
    ordered = sorted(exports, key=lambda e: (e.facts.date or dt.date.min, e.manifest.created))
    return {each.recipe.model: each for each in ordered}
