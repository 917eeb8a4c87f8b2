"""Files whose rows take their day from a column, such as one large export."""

import datetime as dt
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
from pipeline_runtime.store.documents import as_json
from pipeline_runtime.store.fingerprint import digest, settings


class DatedFiles(Connector):
    def __init__(self, read_options: ReadOptions, source_cache: SourceCache) -> None:
        super().__init__(read_options, source_cache)
        # The path may have a date of its own, as a file for each month does.
        self._files = Files(read_options.with_source(date_column=None), source_cache)
        self._index: dict[str, Index] = {}  # by what determines it
        self._listed: dict[str, Partition | None] = {}  # by pattern and marker

    def _index_keys(self, whole: Partition) -> dict[InputFile, str]:
        images = digest([f.digest for f in whole.files if f.is_referenced_image])
        reading = [images, settings(self.read_options), ROWS.algorithm]
        found = (file for file, _ in readers.of_files(self.read_options, whole.files))
        return {file: digest([file.path, file.digest, *reading]) for file in found}

    def _load_indexes(self, keys: dict[InputFile, str]) -> None:
        for file, key in keys.items():
            if key not in self._index and (
                known := self.source_cache.recall(["days", file.path]).get(key)
            ):
                self._index[key] = Index.model_validate(known)
        if new := [file for file, key in keys.items() if key not in self._index]:
            for file, index in day_index.build(
                self.read_options, new, self.source_cache.scanner
            ).items():
                self._index[keys[file]] = index
                self.source_cache.keep(["days", file.path], {keys[file]: as_json(index)})

    def _indexes(self, whole: Partition) -> list[tuple[InputFile, Index]]:
        self._load_indexes(keys := self._index_keys(whole))
        return [(file, self._index[key]) for file, key in keys.items()]

    def _notes(self, file: InputFile, index: Index) -> Iterator[str]:
        if index.dayless:
            read = index.dayless + sum(entry.rows for entry in index.by_day.values())
            yield days.dayless_note(
                self.read_options, file.name, index.dayless, read, index.first_dayless
            )

    def _wholes(self, days: Sequence[dt.date]) -> dict[dt.date, Partition | None]:
        """The files whose path is for each day."""
        marker = self.source.ready_marker or ""
        keys = {day: f"{self._files.location(day)} {patterns.fill(marker, day)}" for day in days}
        new = {key: day for day, key in keys.items() if key not in self._listed}
        # An undated path's connector looks for one marker, that of the last day that it is given.
        for some in (
            [[*new.values()]] if self._files.source.is_dated else [[day] for day in new.values()]
        ):
            found = Files(self._files.read_options, self.source_cache).partitions(some)
            self._listed |= {keys[day]: found.get(day) for day in some}
        return {day: self._listed[key] for day, key in keys.items()}

    def find(self, days: Sequence[Day]) -> list[Partition | None]:
        wholes = self._wholes([*filter(None, days)])
        keys = map(self._index_keys, dict.fromkeys(filter(None, wholes.values())))
        self._load_indexes({file: key for each in keys for file, key in each.items()})
        return [whole and self._selected(whole, day) for day, whole in wholes.items()]

    def _are_in_one_path(self, day: dt.date, other: dt.date) -> bool:
        return self._files.location(day) == self._files.location(other)

    def _other_days(self, indexes: other_days.Indexes, day: dt.date) -> list[dt.date]:
        """Rows that a dated path is not for are read on the nearest day that it is for."""
        if self.source.other_days == "skip":
            return []
        is_first, is_last = (not self._are_in_one_path(day, day + n * ONE_DAY) for n in (-1, 1))
        if is_first and self.source.other_days is None:
            (earlier,) = self._wholes([day - ONE_DAY]).values()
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
