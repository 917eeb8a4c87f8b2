"""The model card: what an export takes and gives, and where it came from."""

import datetime as dt
import os
from typing import Any

from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.errors import SpecError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.records.schema import Schema
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_document

CARD = os.path.join("assets.extra", "model_card.json")


class Card(Frozen):
    name: str
    date: dt.date
    kind: str
    inputs: dict[str, str]  # each raw column's name in `serving_default`
    classes: tuple[str, ...]  # in the order of `probability`
    metrics: dict[str, Any]
    device: str | None = None  # that trained it
    dataset: str
    transform: str
    partitions: tuple[str, ...]
    rows: RowCounts
    spec: str
    versions: dict[str, str]
    record_schema: Schema
    final_fit: bool = False  # if so, `metrics` are from before it trained on the held-out rows

    def write(self, folder: str) -> None:
        files.write_bytes(files.join(folder, CARD), encode_document(self))

    @classmethod
    def read(cls, folder: str) -> "Card":
        body = read_document(files.join(folder, CARD))
        if body is None:
            raise SpecError(
                f"{folder} is not a model that Headrace exported: it has no {CARD}. "
                "Give the folder that holds saved_model.pb."
            )
        return cls.model_validate(body)
