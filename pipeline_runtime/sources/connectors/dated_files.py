"""Files whose rows take their day from a column, such as one large export."""

import datetime as dt
import functools
from collections.abc import Iterator, Sequence

from pipeline_runtime.artifacts.partitions import InputFile, Partition
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.errors import SpecError
from pipeline_runtime.planning.point_in_time import ONE_DAY
from pipeline_runtime.sources import days
from pipeline_runtime.sources.connectors import Connector, Day, partition_of
from pipeline_runtime.sources.connectors.files import Files
from pipeline_runtime.sources.discovery import day_index, other_days, patterns
from pipeline_runtime.sources.discovery.day_index import Index
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store.fingerprint import digest, settings


class DatedFiles(Connector):
    def __init__(self, read_options: ReadOptions, source_cache: SourceCache) -> None:
        super().__init__(read_options, source_cache)
        # The path may have a date of its own, as a file for each month does.
        self._files = Files(read_options.with_source(date_column=None), source_cache)
        self._index = functools.cache(self._recalled_index)
        self._listed: dict[str, Partition | None] = {}  # by pattern and marker

    def _recalled_index(self, file: InputFile, kind: str, images: str) -> Index:
        key = digest([file.digest, images, settings(self.read_options), ROWS.algorithm])
        if known := self.source_cache.recall(["days", file.path]).get(key):
            return Index.model_validate(known)
        index = day_index.build(self.read_options, file, kind)
        self.source_cache.keep(["days", file.path], {key: index.model_dump(mode="json")})
        return index

    def _indexes(self, whole: Partition) -> list[tuple[InputFile, Index]]:
        images = digest([f.digest for f in whole.files if f.is_referenced_image])
        return [
            (f, self._index(f, kind, images))
            for f, kind in readers.of_files(self.read_options, whole.files)
        ]

    def _notes(self, file: InputFile, index: Index) -> Iterator[str]:
        if index.dayless:
            read = index.dayless + sum(entry.rows for entry in index.by_day.values())
            yield days.dayless_note(
                self.read_options, file.name, index.dayless, read, index.first_dayless
            )

    def _whole(self, day: dt.date) -> Partition | None:
        """The files whose path is for this day."""
        key = f"{self._files.location(day)} {patterns.fill(self.source.ready_marker or '', day)}"
        if key not in self._listed:
            self._listed[key] = (
                Files(self._files.read_options, self.source_cache).partitions([day]).get(day)
            )
        return self._listed[key]

    def find(self, days: Sequence[Day]) -> list[Partition | None]:
        wholes = {day: self._whole(day) for day in filter(None, days)}
        return [whole and self._selected(whole, day) for day, whole in wholes.items()]

    def _are_in_one_path(self, day: dt.date, other: dt.date) -> bool:
        return self._files.location(day) == self._files.location(other)

    def _other_days(self, indexes: other_days.Indexes, day: dt.date) -> list[dt.date]:
        """Rows that a dated path is not for are read on the nearest day that it is for."""
        if self.source.other_days == "skip":
            return []
        is_first, is_last = (not self._are_in_one_path(day, day + n * ONE_DAY) for n in (-1, 1))
        if is_first and self.source.other_days is None:
            earlier = self._whole(day - ONE_DAY)
            other_days.refuse_repeats(indexes, self._indexes(earlier) if earlier else [], day)
        held = {each for _, index in indexes for each in index.by_day}
        return [each for each in held if (is_first and each < day) or (is_last and each > day)]

    def _selected(self, whole: Partition, day: dt.date) -> Partition | None:
        indexes = self._indexes(whole)
        notes = [note for file, index in indexes for note in self._notes(file, index)]
        others = self._other_days(indexes, day)
        own = [rows for file, index in indexes if (rows := index.select(file, day, others))]
        return partition_of(day, own, [*whole.notes, *notes]) if own else None

    def _latest(self, whole: Partition) -> Day:
        days = (day for _, index in self._indexes(whole) for day in index.by_day)
        own = (day for day in days if not whole.date or self._are_in_one_path(day, whole.date))
        return max(own, default=whole.date)

    def lacks(self, day: dt.date) -> str | None:
        if (lack := self._files.lacks(day)) or self.find([day])[0]:
            return lack
        latest = self._latest(self._files.partitions([day])[day])
        return f"no row has that day in {self.source.date_column!r}; the latest is {latest}"

    def is_unfinished(self, day: dt.date) -> bool:
        return self._files.is_unfinished(day)

    def peek(self, day: Day) -> Partition:
        whole = self._files.peek(day)
        if not ((day := day or self._latest(whole)) and (found := self._selected(whole, day))):
            raise SpecError(
                f"No row has {day or 'a day'} in {self.source.date_column!r}; the latest is "
                f"{self._latest(whole)}. Check `source.date_column`, or give another --date."
            )
        return found

    def changed(self, inputs: Sequence[InputFile]) -> list[str]:
        return self._files.changed(
            [
                file.model_copy(update={"digest": file.selection.file_digest})
                if file.selection
                else file
                for file in inputs
            ]
        )


CONNECTOR = DatedFiles
