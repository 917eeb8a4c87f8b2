"""Finds a run's raw files, and knows each by its contents."""

import datetime as dt
import hashlib
import os
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from pipeline_runtime.artifacts.partitions import UNDATED, InputFile, Partition
from pipeline_runtime.dates import DATE_FIELD, fill_date
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.planning.plan import days_needed, window_days
from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files
from pipeline_runtime.store.fingerprint import digest
from pipeline_runtime.store.store import Store, encode_document, read_document

# A file can change again within one tick of the filesystem's clock and keep its stamp. So, as in
# git, a digest is remembered only for a file that had been still for a while.
_STILL_SECONDS = 1.0
_PATTERN = re.compile(r"[*?\[]")


def _root(pattern: str) -> str:
    """The folder that the names of a pattern's files start at."""
    if files.exists(pattern):
        is_file = os.path.isfile(pattern) if files.is_local(pattern) else _is_object(pattern)
        return os.path.dirname(pattern) if is_file else pattern
    root = os.path.dirname(pattern)
    while _PATTERN.search(root) and not files.exists(root):
        root = os.path.dirname(root)
    return root


def _is_object(path: str) -> bool:
    return files.names(path) in ([], [os.path.basename(path)]) and files.stat(path).size > 0


def _is_hidden(name: str) -> bool:
    # Spark marks its own files with `_`, but `_year=2024` is a partition's folder.
    return any(
        part.startswith((".", "~$")) or (part.startswith("_") and "=" not in part)
        for part in name.split("/")
    )


def match(pattern: str) -> list[files.Entry]:
    """The data files that a path or pattern names, sorted. A folder stands for all below it."""
    found = {entry.path: entry for path in files.glob(pattern) for entry in files.walk(path)}
    root = _root(pattern) if found else ""
    return [
        entry
        for path, entry in sorted(found.items())
        if path == pattern or not _is_hidden(path[len(root) :])
    ]


def _marker(spec: Spec, day: dt.date) -> str | None:
    if not (spec.source.ready_marker and spec.source.path):
        return None
    folder = _root(fill_date(spec.source.path, day))
    name = fill_date(spec.source.ready_marker, day)
    return name if name.startswith("/") or not files.is_local(name) else files.join(folder, name)


def _day_files(spec: Spec, day: dt.date) -> list[files.Entry]:
    marker = _marker(spec, day)
    return [each for each in match(fill_date(spec.source.path or "", day)) if each.path != marker]


def awaited(spec: Spec, day: dt.date) -> str | None:
    """What a day's data still lacks, or None when it is ready to be read."""
    if spec.source.is_sql:
        from pipeline_runtime.sources import sql

        has_rows = sql.identify(spec, day if spec.source.is_dated else None)
        return None if has_rows else "the query gives no rows"
    if not _day_files(spec, day):
        return f"nothing matches {fill_date(spec.source.path or '', day)}"
    marker = _marker(spec, day)
    return f"{marker} is not there yet" if marker and not files.glob(marker) else None


def _sha256(path: str) -> str:
    with files.open_read(path) as file:
        hasher = hashlib.sha256()
        while chunk := file.read(4 << 20):
            hasher.update(chunk)
        return hasher.hexdigest()


class Finder:
    """Lists partitions, each once. With `remember`, digests are kept in the store for next time."""

    def __init__(self, spec: Spec, store: Store, *, remember: bool = True) -> None:
        self._spec, self._store, self._remember = spec, store, remember
        self._days: dict[dt.date, Partition | None] = {}

    def partitions(self, date: dt.date) -> list[Partition]:
        """All that a run for `date` may read: days in order, then splits given by a path."""
        spec, held_out = self._spec, self._path_splits(date)
        days = days_needed(spec, date) if spec.source.is_dated else [date]
        unseen = [day for day in days if day not in self._days]
        with ThreadPoolExecutor(1 if spec.source.is_sql else os.cpu_count()) as pool:
            self._days.update(zip(unseen, pool.map(self._day, unseen), strict=True))
        # A file that belongs to a held-out split is never also trained on.
        taken = {file.path for partition in held_out for file in partition.files}
        found = {}
        for day in days:
            if (partition := self._days[day]) and (
                kept := tuple(f for f in partition.files if f.path not in taken)
            ):
                found[day] = partition.model_copy(update={"files": kept})
        self._require(date, list(found))
        return [*found.values(), *held_out]

    def _require(self, date: dt.date, present: Sequence[dt.date]) -> None:
        spec = self._spec
        window = window_days(spec, date)
        absent = [day for day in window if day not in present]
        if not absent:
            return
        lack = awaited(spec, absent[-1]) or "its files all belong to a split's `path`"
        if not spec.source.is_dated:
            raise SpecError(f"No data: {lack}. Check `source` in the spec.")
        if len(absent) == len(window):
            span = f"{window[0]} to {date}" if len(window) > 1 else str(date)
            raise DataError(f"No data for {span}: {lack}. Check `source`, or give another --date.")
        if spec.source.missing_days == "fail":
            more = f" and {len(absent) - 1} earlier days" if len(absent) > 1 else ""
            raise DataError(
                f"No data for {absent[-1]}{more}: {lack}. Run again when it has arrived, or set "
                "`source.missing_days: skip` if some days have none."
            )
        for day in absent:
            # `skip` is for days without data. Skipping one that is half written would hide it.
            if _marker(spec, day) and _day_files(spec, day) and awaited(spec, day):
                raise DataError(f"{day} is not ready: {awaited(spec, day)}. Run again when it is.")

    def _day(self, day: dt.date) -> Partition | None:
        source = self._spec.source
        key, date = (day.isoformat(), day) if source.is_dated else (UNDATED, None)
        if source.is_sql:
            from pipeline_runtime.sources import sql

            result = sql.identify(self._spec, date)
            return Partition(key=key, date=date, files=(result,)) if result else None
        marker, entries = _marker(self._spec, day), _day_files(self._spec, day)
        if not entries or (marker and not files.glob(marker)):
            return None
        found = self._identify(fill_date(source.path or "", day), entries)
        return Partition(key=key, date=date, files=found)

    def _path_splits(self, date: dt.date) -> list[Partition]:
        partitions = []
        for name, part in self._spec.split.holdouts.items():
            if part.path:
                pattern = fill_date(part.path, date)
                if not (entries := match(pattern)):
                    kind = DataError if DATE_FIELD.search(part.path) else SpecError
                    raise kind(f"Nothing matches {pattern}. Check `split.{name}.path`.")
                found = self._identify(pattern, entries)
                partitions.append(Partition(key=name, split=name, files=found))
        if len(partitions) == 2:
            first, second = ({file.path for file in each.files} for each in partitions)
            if both := first & second:
                raise SpecError(f"{min(both)} is in both `split.validation` and `split.test`.")
        return partitions

    def _identify(self, pattern: str, entries: list[files.Entry]) -> tuple[InputFile, ...]:
        root = _root(pattern)
        found = self._digests(pattern, {e.path[len(root) :].lstrip("/"): e for e in entries})
        if any(column.type == "image" for column in self._spec.columns.values()):
            from pipeline_runtime.sources.images import referenced_files
            from pipeline_runtime.sources.reading import Reading

            paths = sorted(set(referenced_files(Reading.of(self._spec), found)))
            named = {
                f"image:{os.path.relpath(path, root)}": files.stat(path)
                for path in paths
                if files.exists(path)
            }
            found += self._digests(f"image:{pattern}", named)
        return found

    def _digests(self, pattern: str, entries: dict[str, files.Entry]) -> tuple[InputFile, ...]:
        path = self._store.path("digests", f"{digest(pattern)[:32]}.json")
        known = (read_document(path) or {}).get("files", {})
        still_since = time.time() - _STILL_SECONDS
        found, keep = [], {}
        for name, entry in entries.items():
            stamp, sha256 = known.get(name, (None, None))
            if stamp != entry.stamp:
                sha256 = _sha256(entry.path)
            if entry.changed < still_since:
                keep[name] = [entry.stamp, sha256]
            found.append(
                InputFile(
                    path=entry.path, name=name, size=entry.size, digest=sha256, stamp=entry.stamp
                )
            )
        if self._remember and keep != known:
            files.write_bytes(path, encode_document({"files": keep}))
        return tuple(found)


def find_partitions(
    spec: Spec, date: dt.date, store: Store, *, remember: bool = True
) -> list[Partition]:
    return Finder(spec, store, remember=remember).partitions(date)


def has_changed(file: InputFile) -> bool:
    """Whether a file is no longer what it was when its digest was taken."""
    try:
        return files.stat(file.path).stamp != file.stamp and _sha256(file.path) != file.digest
    except FileNotFoundError:
        return True
