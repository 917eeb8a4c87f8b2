"""`source.date_column`: which day each row belongs to, and a digest of a day's rows."""

import datetime as dt
import hashlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.artifacts.row_hashes import Hashes, hash_rows
from pipeline_runtime.errors import DataError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.sources.parsing.conventions import Conventions
from pipeline_runtime.sources.parsing.outcome import whole
from pipeline_runtime.sources.parsing.rows import typed
from pipeline_runtime.sources.pieces import Batch, RawBatch
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.read_options import ReadOptions

Ordinals = NDArray[np.int64]
_EPOCH = dt.date(1970, 1, 1).toordinal()
_ONE_DAY = 86_400 * 10**6


def with_dates(read_options: ReadOptions) -> ReadOptions:
    """The same reading, which also takes the date column, whether or not that is declared."""
    name = str(read_options.source.date_column)
    columns = {
        **read_options.columns,
        name: read_options.columns.get(name, Column(type="timestamp")),
    }
    wanted = tuple(dict.fromkeys((*read_options.wanted, name)))
    return read_options.model_copy(update={"columns": columns, "wanted": wanted})


def dates_alone(read_options: ReadOptions) -> ReadOptions:
    name = str(read_options.source.date_column)
    columns = {**read_options.columns, name: Column(type="timestamp", required=True)}
    return read_options.model_copy(update={"columns": columns, "wanted": (name,)})


def local_days(instants: Any, timezone: str) -> Ordinals:
    micros = whole(instants).cast(pa.int64()).to_numpy()
    utc, at = np.unique(micros // _ONE_DAY + _EPOCH, return_inverse=True)
    if timezone == "UTC":
        return utc[at]  # type: ignore[no-any-return]

    def starts(days: Ordinals) -> Any:
        days = np.clip(days, 2, dt.date.max.toordinal() - 1)
        each = (dt.datetime.fromordinal(day).replace(tzinfo=ZoneInfo(timezone)) for day in days)
        return np.array([int(start.timestamp()) * 10**6 for start in each], np.int64)[at]

    found = utc[at] + (micros >= starts(utc + 1)) - (micros < starts(utc))
    return np.clip(found, 1, dt.date.max.toordinal())  # type: ignore[no-any-return]


def days_of(
    read_options: ReadOptions, conventions: Conventions, raw: RawBatch, file: InputFile
) -> tuple[Ordinals, Batch]:
    """The ordinal of each row's day, or 0. The batch's rejects are the rows that have no day."""
    lost = [each for each in raw.rejects if each[1] in (None, read_options.source.date_column)]
    dates = typed(dates_alone(read_options), conventions, replace(raw, rejects=lost), file)
    found = np.zeros(len(raw.lines), np.int64)
    found[np.isin(raw.lines, dates.lines)] = local_days(
        dates.table.column(0), read_options.timezone
    )
    return found, dates


def rows_where(raw: RawBatch, kept: NDArray[np.bool_]) -> RawBatch:
    lines = raw.lines[kept]
    own = np.isin([each[0] for each in raw.rejects], lines)
    return replace(
        raw,
        columns={name: column.filter(kept) for name, column in raw.columns.items()},
        lines=lines,
        rejects=[each for each, is_own in zip(raw.rejects, own, strict=True) if is_own],
    )


def _hashable(column: Any) -> list[Any]:
    column, kind = whole(column), column.type
    if pa.types.is_struct(kind):
        return [each for field in column.flatten() for each in _hashable(field)]
    if pa.types.is_list(kind):
        parts = _hashable(column.values)
        return [pa.ListArray.from_arrays(column.offsets, p, mask=column.is_null()) for p in parts]
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    if is_number or pa.types.is_timestamp(kind) or kind in (pa.string(), pa.binary()):
        return [column]
    try:
        return [column.cast(pa.binary() if pa.types.is_fixed_size_binary(kind) else pa.string())]
    except pa.ArrowException:  # no column takes the type, and reading will say so
        return [pa.nulls(len(column), pa.int64())]


def row_hashes(columns: Iterable[Any]) -> Hashes:
    return hash_rows([each for column in columns for each in _hashable(column)])


class Tally(Frozen):
    """A digest of rows that does not depend on their order, so that workers' shares add up."""

    rows: int = 0
    sums: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, hashes: Hashes) -> "Tally":
        mixed = hashes * (hashes >> np.uint64(31))
        return cls(rows=len(hashes), sums=(int(hashes.sum()), int(mixed.sum())))

    def __add__(self, other: "Tally") -> "Tally":
        first, second = ((a + b) % 2**64 for a, b in zip(self.sums, other.sums, strict=True))
        return Tally(rows=self.rows + other.rows, sums=(first, second))

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.rows} {list(self.sums)}".encode()).hexdigest()


def dayless_note(read_options: ReadOptions, name: str, count: int, read: int, first: str) -> str:
    """Rows that belong to no day are in no partition, so they are held to the limit here."""
    rows = "1 row" if count == 1 else f"{count:,} rows"
    message = (
        f"{rows} of {name} can't be given a day from {read_options.source.date_column!r}{first}"
    )
    if count > read_options.source.allowed_rejects(read):
        raise DataError(
            f"{message}. Check `source.date_column` and `source.date_format`, or raise "
            "`source.max_rejected`."
        )
    return f"{message}. No run reads them."
