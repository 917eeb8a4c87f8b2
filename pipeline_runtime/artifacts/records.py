"""`records`: a partition's features, as TFRecord shards."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.split import Role, SplitName
from pipeline_runtime.store.fingerprint import ArtifactRef, Kind, Recipe, settings


class RecordsRecipe(Recipe):
    summary: str = Field(title="its rows, label or split")
    transform: str = Field(title="the transform")
    records: dict[str, Any] = Field(title="records.{}")
    is_sampled: bool = Field(default=False, title="its role")  # a held-out day keeps every row

    def made_from(self) -> Iterable[str]:
        return [self.summary, self.transform]


class ShardFile(Frozen):
    name: str
    part: SplitName
    rows: int
    probe: str  # a file with a sample of the raw rows behind it


class RecordsFacts(Frozen):
    shards: tuple[ShardFile, ...]


RECORDS = Kind("records", RecordsRecipe, RecordsFacts, algorithm=1)


def plan_records(
    spec: Spec, summary: ArtifactRef, transform: ArtifactRef, role: Role
) -> ArtifactRef:
    recipe = RecordsRecipe(
        summary=summary.fingerprint,
        transform=transform.fingerprint,
        records=settings(spec.records),
        is_sampled=role == "train" and spec.sample.negatives < 1,
    )
    return RECORDS.ref(recipe, summary.partition)
