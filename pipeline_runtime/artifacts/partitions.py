"""The raw data that a run reads, fixed when the run starts."""

import datetime as dt

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.split import SplitName

UNDATED = "all"
RECENT_DAYS = 28  # enough to show which weekdays have no rows


class Selection(Frozen):
    """Which of a file's or a table's rows an input stands for."""

    day: dt.date | None = None
    lines: tuple[int, int] | None = None  # in a file: the first and the last that are of the day
    other_days: tuple[dt.date, ...] = ()  # days whose rows in the file count as this day's
    file_digest: str = ""
    snapshot: str = ""  # of a table
    columns: tuple[str, ...] = ()  # the columns of a table that the input's digest covers
    values: tuple[str, str] | tuple[int, int] | None = None  # the day's bounds in its date column


class InputFile(Frozen):
    """One file, or one day of a file, a table or a SQL query."""

    path: str
    name: str  # the path below the pattern's fixed part; moving the data does not change it
    size: int
    digest: str  # of the contents
    stamp: str = ""  # `files.FileInfo.stamp` when the digest was taken
    selection: Selection | None = None
    is_referenced_image: bool = False  # a table's cell names it, so it holds no rows itself


class StoredRows(Frozen):
    """The rows that another spec or release read from a day whose raw data has since expired."""

    store: str
    rows: str
    lacking: tuple[str, ...]  # the declared columns that they lack, or hold in another type


class Version(Frozen):
    """One state of an undated table."""

    seen_after: tuple[dt.date, ...]  # rows see it after each of these days, until the next version
    last_night: dt.date  # the newest date whose run found it
    is_new: bool = False  # it differs from the last version that passed its checks


class Partition(Frozen):
    """A day (`key` is its date), an undated source (`all`), or a split given by a path."""

    key: str
    date: dt.date | None = None
    split: SplitName | None = None
    table: str | None = None  # one of `tables`, whose name then begins the key
    files: tuple[InputFile, ...]
    notes: tuple[str, ...] = ()  # warnings from finding it, such as of files that were skipped
    stored: StoredRows | None = None  # what is read in place of `files`
    version: Version | None = None  # of an undated table. An earlier one has `@DIGEST` in `key`
    newest_day: dt.date | None = None  # of the rows of an undated source with `time`
    recent_rows: tuple[tuple[dt.date, int], ...] = ()  # its last days so far, each with its rows

    @property
    def unversioned_key(self) -> str:
        return self.key.partition("@")[0] if self.table else self.key

    @property
    def lacking(self) -> tuple[str, ...]:
        return self.stored.lacking if self.stored else ()
