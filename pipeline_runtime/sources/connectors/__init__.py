"""The one interface to every kind of source: files, a SQL query, a table with a log.

A kind is a module of this package, named in `spec.source.Kind`. It has a subclass of `Connector`
called `CONNECTOR`. Unless its inputs are files, it also reads them, as a file format's module does.
"""

import datetime as dt
import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Literal

from pipeline_runtime.artifacts.partitions import UNDATED, InputFile, Partition
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.sources.scans import Scan
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.source import FILES

Day = dt.date | None  # None stands for all of an undated source
State = Literal["unchanged", "rewritten", "gone", "added", "unknown"]


class Connector(ABC):
    """Finds a source's partitions. It looks at each day once, so keep one for one run."""

    def __init__(self, read_options: ReadOptions, source_cache: SourceCache) -> None:
        self.read_options, self.source, self.source_cache = (
            read_options,
            read_options.source,
            source_cache,
        )
        self._known: dict[Day, Partition | None] = {}

    def partitions(self, days: Sequence[dt.date]) -> dict[dt.date, Partition]:
        """Those of the days that are ready. An undated source gives its one partition for each."""
        own = {day: self.own(day) for day in days}
        if unseen := [day for day in dict.fromkeys(own.values()) if day not in self._known]:
            self._known.update(zip(unseen, self.find(unseen), strict=True))
        return {day: found for day in days if (found := self._known[own[day]])}

    def own(self, day: Day) -> Day:
        return day if self.source.is_dated else None

    @abstractmethod
    def find(self, days: Sequence[Day]) -> list[Partition | None]:
        """Each day's partition, its inputs known by their contents. None if it is not ready."""

    @abstractmethod
    def lacks(self, day: dt.date) -> str | None:
        """What the day's data still lacks, or None when it is ready to be read."""

    @abstractmethod
    def peek(self, day: Day) -> Partition:
        """A day's partition, or the latest for None, without the cost of its digests."""

    def is_unfinished(self, day: dt.date) -> bool:
        """Whether the day has some data, but is not ready."""
        return False

    def require_separate_days(self, days: Sequence[dt.date]) -> None:  # noqa: B027
        """Refuse a source that would give the same rows for several days."""

    def location(self, day: Day) -> str | None:
        """The pattern that finds the day's files, if it has files."""
        return None

    def spills(self, file: InputFile, folder: str) -> list[Scan]:
        """Scans that `shuffle` an input which is too large for one worker, and can't be cut."""
        return []

    def changed(self, inputs: Sequence[InputFile]) -> list[str]:
        """The inputs that would no longer read as their digests say.

        None do where the reader itself checks the rows, or reads a snapshot.
        """
        return []

    def states(self, partition: Partition, location: str | None) -> Iterator[tuple[str, State]]:
        """How each input of an earlier run stands today."""
        try:
            (now,) = self.find([partition.date])
        except HeadraceError:  # the source can't be reached from here
            yield from ((file.path, "unknown") for file in partition.files)
            return
        digests = {file.path: file.digest for file in now.files} if now else {}
        for file in partition.files:
            found = digests.pop(file.path, None)
            yield (
                file.path,
                "unchanged" if found == file.digest else "rewritten" if found else "gone",
            )
        yield from ((path, "added") for path in digests)


def partition_of(day: Day, inputs: Sequence[InputFile], notes: Sequence[str] = ()) -> Partition:
    return Partition(key=str(day or UNDATED), date=day, files=tuple(inputs), notes=tuple(notes))


def connect(read_options: ReadOptions, source_cache: SourceCache | None = None) -> Connector:
    kind = read_options.source.kind
    name = "dated_files" if kind == FILES and read_options.source.date_column else kind
    module = importlib.import_module(f"{__name__}.{name}")
    connector: Connector = module.CONNECTOR(read_options, source_cache or SourceCache())
    return connector
