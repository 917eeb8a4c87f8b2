"""A source with its columns: the part of a spec that finding and reading raw data takes."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.pipeline import Spec
from pipeline_runtime.spec.source import FILES, Source


class Spelling(Frozen):
    """How a string column's training rows wrote the values that programs write in several ways."""

    true: str | None = None
    false: str | None = None
    whole_numbers: Literal["int", "float"] | None = None  # 10115, or 10115.0


class ReadOptions(Frozen):
    """All that decides how a source is read. Columns that are not `wanted` may be absent."""

    source: Source
    columns: dict[str, Column]
    timezone: str = "UTC"
    wanted: tuple[str, ...] = ()
    folder: str = "."  # the spec's, where paths to databases and images may start
    label: str | None = None  # a file without a header may leave this column out
    optional: tuple[str, ...] = ()  # wanted columns that a file may lack; they are then missing
    keys: tuple[str, ...] = ()  # wanted columns that are also given for rejected rows
    as_cells: tuple[str, ...] = ()  # columns treated as delimited text's are, in any format
    spellings: dict[str, Spelling] | None = None  # a model's, where rows are read to be scored
    own_keys: dict[str, dict[str, Any]] = {}  # noqa: RUF012  a column's, in place of the source's

    def model_post_init(self, context: Any) -> None:
        if not self.wanted:
            object.__setattr__(self, "wanted", tuple(self.columns))

    @classmethod
    def of(cls, spec: Spec, wanted: Iterable[str] | None = None) -> Self:
        return cls(
            source=spec.source,
            columns=spec.columns,
            timezone=spec.timezone,
            wanted=tuple(wanted or ()),
            folder=spec.folder,
            label=spec.label.column,
        )

    @classmethod
    def of_partition(cls, spec: Spec, table: str | None) -> Self:
        """Of one of the spec's `tables`, or of its own source for None."""
        if table is None:
            return cls.of(spec)
        source, columns = spec.tables[table].source, spec.tables[table].columns
        return cls(source=source, columns=columns, timezone=spec.timezone, folder=spec.folder)

    @property
    def has_images(self) -> bool:
        return any(column.type == "image" for column in self.columns.values())

    def with_source(self, **keys: Any) -> Self:
        return self.model_copy(update={"source": self.source.model_copy(update=keys)})

    def of_column(self, name: str) -> Self:
        """A column that callers send from a table is written as that table writes it."""
        if not (keys := self.own_keys.get(name)):
            return self
        return self.with_source(**{**keys, "null_values": tuple(keys["null_values"])})

    def at(self, path: str, **keys: Any) -> Self:
        """The same reading, of all the rows of other files."""
        origin = ("url", "query", "catalog", "table", "date_column", "ready_marker")
        own = self.source.format if self.source.kind == FILES else None
        return self.with_source(**{**dict.fromkeys(origin), "format": own, "path": path, **keys})

    def as_text(self, names: Iterable[str]) -> Self:
        """The same reading, with these columns left as they are written."""
        text = dict.fromkeys(names, Column(type="string"))
        return self.model_copy(update={"columns": {**self.columns, **text}})
