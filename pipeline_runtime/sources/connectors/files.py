"""A source of files: a path, a folder or a pattern, on a disk or in an object store."""

import datetime as dt
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipeline_runtime.artifacts.partitions import InputFile, Partition
from pipeline_runtime.errors import SpecError
from pipeline_runtime.sources.connectors import Connector, Day, State, partition_of
from pipeline_runtime.sources.discovery import not_data, patterns
from pipeline_runtime.sources.discovery.patterns import Matches
from pipeline_runtime.sources.discovery.source_cache import SourceCache, has_changed
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.sources.scans import Scan, in_threads
from pipeline_runtime.spec.dates import DATE_FIELD
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store import files

_HOURS = 24


def state_of(file: InputFile) -> State:
    if not has_changed(file):
        return "unchanged"
    return "rewritten" if files.exists(file.path) else "gone"


def _images(
    read_options: ReadOptions, tables: list[InputFile], root: str
) -> dict[str, files.FileInfo]:
    """The files that the tables' cells name."""
    from pipeline_runtime.sources.formats.images import referenced_files  # loads Arrow

    paths = sorted(set(referenced_files(read_options, tables)))
    return {os.path.relpath(path, root): files.stat(path) for path in paths if files.exists(path)}


class Files(Connector):
    def __init__(self, read_options: ReadOptions, source_cache: SourceCache) -> None:
        super().__init__(read_options, source_cache)
        self._path, self._not_tables = self.source.path or "", set[str]()
        self._marker_day: Day = None  # an undated source may have a dated marker

    def _matches(self, day: Day) -> Matches:
        """The day's data files, under the first spelling of its date that has any."""
        spellings, tried = patterns.spellings(self._path, self.own(day)), []
        for pattern in spellings:
            tried.append(each := self._match(pattern, day))
            if each.found:
                not_data.refuse_tables((e.path for e in each.found), self._not_tables)
                return each
        return tried[0]

    def _match(self, pattern: str, day: Day) -> Matches:
        each = patterns.match(pattern, keep_sidecars=self.read_options.has_images)
        if not self.source.ready_marker:
            return each
        name = patterns.fill(self.source.ready_marker, day)

        def is_marker(path: str) -> bool:
            return name == path or path.endswith(f"/{name}")

        found = [entry for entry in each.found if not is_marker(entry.path)]
        skipped = {path: why for path, why in each.skipped.items() if not is_marker(path)}
        return replace(each, found=found, skipped=skipped)

    def _hours(self, matches: Matches) -> dict[int, str]:
        """The folder of each hour that has files."""
        hours = ((patterns.hour_of(self._path, entry.path), entry) for entry in matches.found)
        return {hour: os.path.dirname(entry.path) for hour, entry in hours if hour is not None}

    def _lack(self, matches: Matches, day: Day) -> str | None:
        """The marker that a day with files still waits for."""
        if not self.source.ready_marker:
            return None
        name = patterns.fill(self.source.ready_marker, day)
        is_whole = name.startswith("/") or not files.is_local(name)
        marker = name if is_whole else files.join(matches.root, name)
        hours = self._hours(matches)
        if is_whole or not set(hours.values()) - {matches.root}:
            return None if files.glob(marker) else f"{marker} is not there yet"
        if files.glob(marker):
            return None
        for folder in hours.values():
            if not files.glob(files.join(folder, name)):
                return f"{files.join(folder, name)} is not there yet"
        return None if _HOURS - 1 in hours else f"hour 23 of {matches.pattern} is not there yet"

    def lacks(self, day: dt.date) -> str | None:
        matches = self._matches(day)
        return self._lack(matches, day) if matches.found else f"nothing {matches.nothing()}"

    def is_unfinished(self, day: dt.date) -> bool:
        matches = self._matches(day)
        return bool(matches.found and self._lack(matches, day))

    def partitions(self, days: Sequence[dt.date]) -> dict[dt.date, Partition]:
        self._marker_day = days[-1] if days else None
        return super().partitions(days)

    def find(self, days: Sequence[Day]) -> list[Partition | None]:
        matched = zip(days, in_threads(self._if_ready, days), strict=True)
        ready = {day: matches for day, matches in matched if matches}
        by_pattern = {matches.pattern: matches for matches in ready.values()}
        found = self.source_cache.identify({p: self._named(m) for p, m in by_pattern.items()})
        if self.read_options.has_images:
            scans = [
                Scan(_images, (self.read_options, found[p], m.root), sum(f.size for f in found[p]))
                for p, m in by_pattern.items()
            ]
            named = self.source_cache.scanner.run(scans, dict[str, files.FileInfo])
            topics = [("images", pattern) for pattern in by_pattern]
            images = self.source_cache.identify(dict(zip(topics, named, strict=True)))
            for pattern, own in zip(by_pattern, images.values(), strict=True):
                found[pattern] += [f.model_copy(update={"is_referenced_image": True}) for f in own]
        partitions = {
            d: partition_of(d, found[m.pattern], self._notes(m)) for d, m in ready.items()
        }
        return [partitions.get(day) for day in days]

    def _if_ready(self, day: Day) -> Matches | None:
        matches = self._matches(day or self._marker_day)
        is_ready = matches.found and not self._lack(matches, day or self._marker_day)
        return matches if is_ready else None

    def _notes(self, matches: Matches) -> list[str]:
        hours = self._hours(matches)
        absent = ", ".join(f"{hour:02}" for hour in range(_HOURS) if hours and hour not in hours)
        return matches.notes + ([f"These hours have no files: {absent}."] if absent else [])

    def _named(self, matches: Matches) -> dict[str, files.FileInfo]:
        """Names enter the fingerprint, so they include each folder that gives a column its value.

        A folder that holds the date is left out: the partition's key says the same.
        """
        folders, written = matches.root.split("/"), self._path.split("/")
        for form, part in zip(written, range(len(folders)), strict=False):
            key = names.folder_values(f"{folders[part]}/")
            is_date = self.source.is_dated and (DATE_FIELD.search(form) or "%" in form)
            if key and not is_date and names.candidates(self.read_options.columns, list(key)):
                folders = folders[:part]
                break
        return {entry.path[len("/".join(folders)) :].lstrip("/"): entry for entry in matches.found}

    def peek(self, day: Day) -> Partition:
        if self.source.is_dated and not (day := day or patterns.latest_day(self._path)):
            cause = self._matches(dt.date.today()).nothing(f"{self._path} for any day")
            raise SpecError(f"Nothing {cause}. Check `source.path`.")
        if not (matches := self._matches(day)).found:
            raise SpecError(f"Nothing {matches.nothing()}. Check `source.path`.")
        found = [
            InputFile(path=entry.path, name=name, size=entry.size, digest="", stamp=entry.stamp)
            for name, entry in self._named(matches).items()
        ]
        return partition_of(self.own(day), found, self._notes(matches))

    def require_separate_days(self, days: Sequence[dt.date]) -> None:
        fix = "Name the day in `source.path`, or take each row's day from `source.date_column`."
        first = dt.date(2024, 3, 5)
        if patterns.fill(self._path, first) == patterns.fill(self._path, first + dt.timedelta(1)):
            raise SpecError(f"{self._path} gives the same files for several days. {fix}")
        owners: dict[str, dt.date] = {}
        for day, partition in self.partitions(days).items():
            for file in partition.files:
                if not file.is_referenced_image and owners.setdefault(file.path, day) != day:
                    raise SpecError(f"{file.path} is in both {owners[file.path]} and {day}. {fix}")

    def location(self, day: Day) -> str | None:
        return patterns.fill(self._path, self.own(day))

    def changed(self, inputs: Sequence[InputFile]) -> list[str]:
        return [file.path for file in inputs if has_changed(file)]

    def states(self, partition: Partition, location: str | None) -> Iterator[tuple[str, State]]:
        for file in partition.files:
            yield file.path, state_of(file) if location else "unknown"
        known = {file.path for file in partition.files}
        for entry in self._match(location, partition.date).found if location else ():
            if entry.path not in known:
                yield entry.path, "added"


CONNECTOR = Files
