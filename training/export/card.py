"""The model card: what an export takes and gives, and where it came from."""

import datetime as dt
import os
from typing import Any

from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.artifacts.tfrecords.schema import RawInput, Schema
from pipeline_runtime.errors import SpecError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.registry.entries import short
from pipeline_runtime.registry.exports import origin_of
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.source import Source
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_document
from pipeline_runtime.store.fingerprint import digest
from training.export.parsing import Parsing

CARD = os.path.join("assets.extra", "model_card.json")


class Card(Frozen):
    id: str  # the model's fingerprint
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
    parsing: Parsing  # how the values that callers send are read
    lookups_date: dt.date | None = None  # they are as of the midnight that ends this day
    lookups: str | None = None  # the artifact that they were filled from
    final_fit: bool = False  # if so, `metrics` are from before it trained on the held-out rows
    # The columns that a request may leave out. None in an export of release 0.1.
    sometimes_missing: tuple[str, ...] | None = None

    @property
    def short_id(self) -> str:
        """As `headrace models` shows it."""
        return short(self.id)

    @property
    def request_columns(self) -> tuple[RawInput, ...]:
        """The columns that callers send."""
        return self.record_schema.request_columns

    @property
    def never_missing(self) -> list[str]:
        """The columns that every request must name, as far as the card says."""
        if self.sometimes_missing is None:
            return []
        needed = (raw.column for raw in self.record_schema.needed_columns)
        return [name for name in needed if name not in self.sometimes_missing]

    @property
    def time_column(self) -> str | None:
        """The column that says which day a row is of, if the model looks anything up."""
        rules = self.record_schema.enrichment
        return rules.time if rules and self.record_schema.lookups else None

    def read_options(self, layout: Source | None = None, *, with_time: bool = True) -> ReadOptions:
        """Reads the columns that callers send, and a row's time if it has one."""
        read_options = self.parsing.read_options(self.request_columns, layout)
        time = self.time_column if with_time else None
        if time is None or time in read_options.wanted:
            return read_options
        update = {
            "columns": read_options.columns | {time: Column(type="timestamp")},
            "wanted": (*read_options.wanted, time),
            "optional": (time,),
        }
        return read_options.model_copy(update=update)

    def declared(self, spec: Spec) -> set[str]:
        """The columns that have a type, here or in today's spec."""
        return {*spec.columns, *(raw.column for raw in self.request_columns)}

    def write(self, folder: str) -> None:
        files.write_bytes(files.join(folder, CARD), encode_document(self))

    @classmethod
    def read(cls, folder: str, origin: str | None = None) -> "Card":
        """`origin` is where the export lies, if `folder` is only a local copy of it."""
        body = read_document(files.join(folder, CARD))
        if body is None:
            raise SpecError(
                f"{folder} is not a model that Headrace exported: it has no {CARD}. "
                "Give the folder that holds saved_model.pb."
            )
        return cls.model_validate(_upgraded(body, origin or folder))


def _upgraded(body: dict[str, Any], path: str) -> dict[str, Any]:
    """A card of the first release, with the keys that later ones have."""
    if not body.get("id"):  # it is known only while the export lies in its store
        stored = origin_of(path)
        body["id"] = stored[1].fingerprint if stored else digest([body["dataset"], body["spec"]])
    if not body.get("parsing"):
        body["parsing"] = Parsing.from_spec_text(body["spec"])
    return body
