"""Holds files to the sizes and checksums that were recorded for them."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pipeline_runtime.store import files
from pipeline_runtime.store.store import StoredFile, checksum


@dataclass(frozen=True)
class Fault:
    folder: str
    file: StoredFile
    how: str

    @property
    def path(self) -> str:
        return files.join(self.folder, self.file.name)

    def __str__(self) -> str:
        return f"{self.path} {self.how}"


def faults(
    folder: str,
    listed: Iterable[StoredFile],
    read: Callable[[files.FileInfo], bool] = lambda entry: True,
) -> list[Fault]:
    """The listed files that are not as they were written. `read` picks those to checksum."""
    present = {entry.path[len(folder) :].lstrip("/"): entry for entry in files.walk(folder)}

    def how(file: StoredFile) -> str | None:
        with contextlib.suppress(KeyError, FileNotFoundError):
            entry = present[file.name]
            if entry.size != file.size:
                return f"has {entry.size:,} bytes, not {file.size:,}"
            has_changed = read(entry) and checksum(entry.path) != file.crc32
            return "has changed since it was written" if has_changed else None
        return "is missing"

    return [Fault(folder, file, found) for file in listed if (found := how(file))]


def good_copy(file: StoredFile, folders: Sequence[str]) -> str | None:
    """The path of this very file in one of the folders."""
    for path in (files.join(folder, file.name) for folder in folders):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if files.stat(path).size == file.size and checksum(path) == file.crc32:
                return path
    return None
