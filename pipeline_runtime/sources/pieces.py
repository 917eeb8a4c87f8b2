"""The values that readers take and give."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.partitions import InputFile, StoredRows
from pipeline_runtime.artifacts.rows import Guess
from pipeline_runtime.frozen import Frozen

PIECE_BYTES = 16 << 20

Reject = dict[str, Any]  # file, line, column (or None), reason
# What a dot in a number means, before the file's own values are consulted.
Dots = Literal["decimal", "likely", "unsure"]


class Segment(Frozen):
    """Bytes of a temporary file that hold some of a table's rows."""

    path: str
    start: int
    end: int


class Piece(Frozen):
    """One worker's share: whole files, or a part of one."""

    format: str
    files: tuple[InputFile, ...]
    size: int
    start: int = 0  # a byte offset; in Parquet, a row
    end: int | None = None  # None for whole files
    line: int = 1  # of the record at `start`
    stored: StoredRows | None = None  # read in place of files
    segments: tuple[Segment, ...] = ()  # the same, for a part of a table's day
    cut_bytes: int = 0  # if it is a large file that has yet to be cut, into pieces of this size


@dataclass(frozen=True)
class Span:
    """The part of one file that a format is asked for, in chunks of about `chunk_bytes`."""

    file: InputFile
    start: int = 0
    end: int | None = None
    line: int = 1
    chunk_bytes: int = PIECE_BYTES
    segments: tuple[Segment, ...] = ()


@dataclass
class RawBatch:
    """Rows as a format found them: the wanted columns, in whatever Arrow types the file has."""

    columns: dict[str, Any]
    lines: NDArray[np.int64]
    rejects: list[tuple[int, str | None, str]] = field(default_factory=list)  # line, column, why
    warnings: list[str] = field(default_factory=list)
    dots: Dots = "decimal"
    nulls_marked: bool = False  # empty text and `null_values` are null already
    has_lookalikes: bool = False  # loose accents or no-break spaces, in a format that people edit
    guesses: frozenset[Guess] = frozenset()


@dataclass
class Batch:
    """Accepted rows in their declared types, with each one's line, and the rejected ones."""

    file: str
    table: pa.Table
    lines: NDArray[np.int64]
    rejects: list[Reject] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rejected_keys: dict[str, Any] = field(default_factory=dict)  # an array like `rejects` for each
    guesses: frozenset[Guess] = frozenset()


def numbered(first: int, count: int) -> NDArray[np.int64]:
    return np.arange(first, first + count, dtype=np.int64)
