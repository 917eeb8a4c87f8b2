"""The raw data that a run reads, fixed when the run starts."""

import datetime as dt

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.split import SplitName

UNDATED = "all"


class InputFile(Frozen):
    """One file, or one day of a SQL query."""

    path: str
    name: str  # the path below the pattern's fixed part; moving the data does not change it
    size: int
    digest: str  # of the contents
    stamp: str = ""  # `files.Entry.stamp` when the digest was taken


class Partition(Frozen):
    """A day (`key` is its date), an undated source (`all`), or a split given by a path."""

    key: str
    date: dt.date | None = None
    split: SplitName | None = None
    files: tuple[InputFile, ...]
