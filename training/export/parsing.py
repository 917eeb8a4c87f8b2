"""How a model's raw values are read: as they were in training, whatever the spec says today."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import pydantic

from pipeline_runtime.artifacts.tfrecords.schema import RawInput
from pipeline_runtime.errors import SpecError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.loader import written_keys
from pipeline_runtime.spec.read_options import ReadOptions, Spelling
from pipeline_runtime.spec.score import VALUE_KEYS
from pipeline_runtime.spec.source import FILES, Source

_ANYWHERE = Source.model_construct(path="")


def _is_delimited(source: Source, file_names: Iterable[str]) -> bool:
    if source.kind != FILES:
        return False
    names = list(file_names) or [source.path or ""]
    found = {source.format or readers.by_name(name) or "csv" for name in names}
    return found <= {"csv", "excel"}


def _sent_from_tables(spec: Spec) -> Iterator[tuple[str, Column, dict[str, Any]]]:
    """Each column of a `serve: request` table, with its rules and the table's keys for values."""
    for name, table in spec.tables.items():
        keys = table.source.model_dump(mode="json", include=set(VALUE_KEYS), exclude_none=True)
        for own in table.join.values if table.serve == "request" else ():
            # A row that has no match in the table is missing all its columns.
            column = table.columns[own].model_copy(update={"required": False})
            yield f"{name}_{own}", column, keys


class Parsing(Frozen):
    timezone: str = "UTC"
    source: dict[str, Any] = {}  # noqa: RUF012
    columns: dict[str, Column]
    # Whether the training files were delimited text or workbooks, whose readers trim cells. Text
    # from anywhere else is then trimmed too.
    delimited: bool = False
    keys: tuple[str, ...] = ()
    spellings: dict[str, Spelling] = {}  # noqa: RUF012
    # By column, what a `serve: request` table says of its values in place of `source`.
    table_keys: dict[str, dict[str, Any]] = {}  # noqa: RUF012

    @classmethod
    def of(
        cls, spec: Spec, file_names: Iterable[str], spellings: dict[str, Spelling] | None = None
    ) -> Self:
        sent = list(_sent_from_tables(spec))
        return cls(
            timezone=spec.timezone,
            source=spec.source.model_dump(mode="json", include=set(VALUE_KEYS)),
            columns=spec.columns | {name: column for name, column, _ in sent},
            delimited=_is_delimited(spec.source, file_names),
            keys=spec.keys,
            spellings=spellings or {},
            table_keys={name: keys for name, _, keys in sent},
        )

    @classmethod
    def from_spec_text(cls, text: str) -> Self:
        """For a card of the first release, which holds only the text of its spec."""
        written = written_keys(text)
        try:
            source = Source.model_validate(written["source"], context={"folder": "/"})
            parsing = cls(
                timezone=written.get("timezone", "UTC"),
                source=source.model_dump(mode="json", include=set(VALUE_KEYS)),
                columns=written["columns"],
                delimited=_is_delimited(source, ()),
            )
            unset = "${" in parsing.model_dump_json()
        except pydantic.ValidationError:
            unset = True
        if unset:
            raise SpecError(
                "The spec in this model's card takes `timezone`, `columns` or a key of `source` "
                "from a variable. Export the variables that were set when it was trained."
            )
        return parsing

    def read_options(self, inputs: Sequence[RawInput], layout: Source | None = None) -> ReadOptions:
        """Reads `inputs` from files that are laid out as `layout` says."""
        values = Source.model_validate({"path": "-", **self.source}, context={"folder": "/"})
        return ReadOptions(
            source=(layout or _ANYWHERE).model_copy(
                update={key: getattr(values, key) for key in VALUE_KEYS}
            ),
            columns=self.columns
            | {raw.column: raw.declared for raw in inputs if raw.column not in self.columns},
            timezone=self.timezone,
            wanted=tuple(raw.column for raw in inputs),
            as_cells=tuple(raw.column for raw in inputs if self.delimited and raw.type != "image"),
            spellings=self.spellings,
            own_keys={r.column: keys for r in inputs if (keys := self.table_keys.get(r.column))},
        )

    def differences(self, spec: Spec, inputs: Sequence[RawInput]) -> list[str]:
        """The keys that `spec` has changed since."""
        now = self.of(spec, ())
        changed = ["timezone"] if now.timezone != self.timezone else []
        changed += [f"source.{k}" for k in VALUE_KEYS if now.source[k] != self.source.get(k)]
        return changed + [
            f"columns.{raw.column}"
            for raw in inputs
            if (today := now.columns.get(raw.column))
            and today != self.columns.get(raw.column, today)
        ]
