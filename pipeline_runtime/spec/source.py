"""`source`: where raw data is, and how it is written."""

import codecs
import datetime as dt
from typing import Literal, Self, get_args

from pydantic import Field, NonNegativeFloat, SecretStr, field_validator, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.date_formats import ANY_EPOCH, NUMBERED, date_pattern
from pipeline_runtime.spec.dates import DATE_FIELD
from pipeline_runtime.spec.paths import SpecPath
from pipeline_runtime.spec.queries import BOUND, code_of

# Keys that choose the data or judge it, and don't change how a given file is read.
NOT_PARSING = {
    "path",
    "url",
    "ready_marker",
    "missing_days",
    "max_rejected",
    "catalog",
    "table",
    "exclude",
    "other_days",
    "missing_in_expired_days",
}

FileFormat = Literal[
    "csv", "parquet", "jsonl", "tfrecord", "images", "excel", "arrow", "orc", "avro"
]
# The kinds of source that are not files. Each is the module of its name in `sources.connectors`.
Kind = Literal["sql", "delta", "iceberg"]
FILES = "files"


class Source(Frozen):
    path: SpecPath | None = None
    """A file, folder or pattern, local or a URI. `{date}` makes each day a partition."""
    format: Literal[FileFormat, Kind] | None = None
    """Found by name, then by contents. `delta` and `iceberg` must be given."""
    url: SecretStr | None = None
    """A SQLAlchemy URL, in place of `path`."""
    query: str | None = None
    """The SQL to run. `:start` and `:end` bound the day."""
    catalog: str | dict[str, SecretStr] | None = None
    """An Iceberg catalog's properties, or its name in `.pyiceberg.yaml`."""
    table: str | None = None
    """The table's name in that catalog."""
    date_column: str | None = None
    """The column that gives each row its day."""
    other_days: Literal["keep", "skip"] | None = None
    """What to do with rows of days that a dated path is not for."""
    sheet: str | None = None
    """A workbook's sheet. By default, the visible one that has the columns."""
    header: bool = True
    """If false, `columns` lists every column in order."""
    delimiter: str | None = None
    """One ASCII character, or `tab`. By default it is detected."""
    escape: Literal["backslash", "none"] | None = None
    """Whether a backslash escapes the next character."""
    encoding: str | None = None
    """A Python codec. UTF-8 by default. A byte order mark overrides it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. By default it is detected."""
    date_format: str | None = None
    """As in `%d/%m/%Y`, or `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns`, `epoch` or `excel`."""
    latest_year: int | None = Field(default=None, ge=100, le=9999)
    """The latest year that two digits can stand for."""
    null_values: tuple[str, ...] = ("NULL", "\\N")
    """Text that means missing, in every column. Numbers and ISO dates match by value."""
    trim: bool = True
    """Strip spaces from CSV cells, join accents (NFC), and read the code `10115.0` as `10115`."""
    ready_marker: str | None = None
    """A file, such as `_SUCCESS`, without which a day is not read."""
    missing_days: Literal["fail", "skip"] = "fail"
    """Whether a window may have days without data."""
    exclude: tuple[dt.date, ...] = ()
    """Days to leave out for good."""
    missing_in_expired_days: tuple[str, ...] = ()
    """Columns that days whose raw files have expired may lack."""
    max_rejected: NonNegativeFloat | None = None
    """A count or share per partition. By default the larger of 5 and 0.1%, and under half."""

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = "\t" if value in ("tab", "\\t") else value
        if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n\0'):
            raise ValueError('use one ASCII character, such as ";" or "\\t"')
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(codecs.lookup(value or "utf-8").name)
        except (LookupError, ValueError):
            raise ValueError(f"{value!r} is unknown; use a name such as utf-8 or cp1252") from None
        return value

    @field_validator("date_format")
    @classmethod
    def _usable_format(cls, value: str | None) -> str | None:
        if value is not None and value not in NUMBERED:
            date_pattern(value)
        return value

    @field_validator("null_values", "missing_in_expired_days", mode="before")
    @classmethod
    def _one_word_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.kind == "sql" and (self.url is None or self.query is None or self.path is not None):
            raise ValueError("a SQL source needs `url` and `query`, and no `path`")
        if (self.catalog or self.table) and (self.kind != "iceberg" or self.path or not self.table):
            raise ValueError("a catalog needs `format: iceberg` and `table`, and no `path`")
        if self.kind != "sql" and self.path is None and self.table is None:
            raise ValueError("give `path`, or `url` and `query` for SQL")
        if self.kind != "sql" and (self.url or self.query):
            raise ValueError(f"`url` and `query` are for SQL, not for `format: {self.format}`")
        if self.kind == "sql" and (self.date_column or self.date_format == ANY_EPOCH):
            raise ValueError(
                "a query takes its day from :start and :end, so it has no `date_column`, and its "
                "`date_format` must name a unit, as epoch_s does"
            )
        if self.kind in ("delta", "iceberg") and (
            self.ready_marker or DATE_FIELD.search(self.path or "")
        ):
            raise ValueError(
                "a table has no {date} in its `path` and no `ready_marker`: give the table's own "
                "folder, and take days from `date_column`"
            )
        return self

    @property
    def kind(self) -> str:
        if self.format in get_args(Kind):
            return str(self.format)
        return FILES if self.url is None and self.query is None else "sql"

    @property
    def is_dated(self) -> bool:
        if self.query is not None:
            return bool(BOUND.search(code_of(self.query)))
        return bool(self.date_column or DATE_FIELD.search(self.path or ""))

    def allowed_rejects(self, read: int) -> int:
        """How many of a partition's `read` rows may be rejected."""
        if self.max_rejected is None:
            return max(0, min(max(5, read // 1000), (read - 1) // 2))
        return int(self.max_rejected if self.max_rejected >= 1 else self.max_rejected * read)
