"""`source`: where raw data is, and how it is written."""

import codecs
from typing import Literal, Self

from pydantic import NonNegativeFloat, SecretStr, field_validator, model_validator

from pipeline_runtime.dates import DATE_FIELD
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.date_formats import NUMBERED, date_pattern
from pipeline_runtime.spec.paths import SpecPath

# Keys that choose the data or judge it, and don't change how a given file is read.
NOT_PARSING = {"path", "url", "ready_marker", "missing_days", "max_rejected"}


class Source(Frozen):
    path: SpecPath | None = None
    format: Literal["csv", "parquet", "jsonl", "tfrecord", "images", "sql"] | None = None
    url: SecretStr | None = None
    query: str | None = None
    header: bool = True
    delimiter: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    null_values: tuple[str, ...] = ("NULL", "\\N")
    trim: bool = True
    ready_marker: str | None = None
    missing_days: Literal["fail", "skip"] = "fail"
    max_rejected: NonNegativeFloat | None = None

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

    @field_validator("null_values", mode="before")
    @classmethod
    def _one_word_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.is_sql and (self.url is None or self.query is None or self.path is not None):
            raise ValueError("a SQL source needs `url` and `query`, and no `path`")
        if not self.is_sql and self.path is None:
            raise ValueError("give `path`, or `url` and `query` for SQL")
        return self

    @property
    def is_sql(self) -> bool:
        return self.format == "sql" or self.url is not None or self.query is not None

    @property
    def is_dated(self) -> bool:
        if self.query is not None:
            return ":start" in self.query or ":end" in self.query
        return bool(DATE_FIELD.search(self.path or ""))

    def allowed_rejects(self, read: int) -> int:
        """How many of a partition's `read` rows may be rejected."""
        if self.max_rejected is None:
            return max(0, min(max(5, read // 1000), (read - 1) // 2))
        return int(self.max_rejected if self.max_rejected >= 1 else self.max_rejected * read)
