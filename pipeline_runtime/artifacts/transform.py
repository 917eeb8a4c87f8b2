"""`transform`: a standard TFT output, fitted to a window's training rows."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pydantic import Field

from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.user_code import code_digests
from pipeline_runtime.store.fingerprint import ArtifactRef, Kind, Recipe, settings


class VocabularyFile(NamedTuple):
    path: str
    tokens: int


class TransformRecipe(Recipe):
    features: dict[str, Any] = Field(title="feature {}")
    preprocessing: dict[str, Any] | None = None
    code: dict[str, str] | None = Field(default=None, title="{}")
    # Summaries change whenever features do, so they are named after that likelier cause.
    summaries: dict[str, str] = Field(title="training partition {}")

    def made_from(self) -> Iterable[str]:
        return self.summaries.values()


class TransformFacts(Frozen):
    record_schema: Schema = Field(alias="schema")
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


TRANSFORM = Kind("transform", TransformRecipe, TransformFacts, algorithm=1)


def plan_transform(spec: Spec, summaries: Sequence[ArtifactRef]) -> ArtifactRef:
    user, columns = spec.preprocessing, sorted(spec.preprocessing_columns)
    recipe = TransformRecipe(
        summaries={str(each.partition): each.fingerprint for each in summaries},
        features={name: settings(op) for name, op in spec.features.items()},
        preprocessing={"function": user.function, "columns": columns} if user else None,
        code=code_digests(user.file) if user else None,
    )
    return TRANSFORM.ref(recipe)
