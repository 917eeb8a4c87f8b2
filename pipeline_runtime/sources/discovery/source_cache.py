"""What the store remembers of raw inputs, so that an unchanged one is not read again."""

import hashlib
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.sources.scans import Scan, Scanner, in_threads
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_cached
from pipeline_runtime.store.fingerprint import digest
from pipeline_runtime.store.store import Store

# A file can change again within one tick of the filesystem's clock and keep its stamp. So, as in
# git, a digest is remembered only for a file that had been still for a while.
_STILL_SECONDS = 1.0
_BYTES_PER_SCAN = 16 << 20
_BYTES_PER_OPEN = 16 << 10  # what opening a file is worth, so that a scan has at most 1,024


def _sha256(path: str) -> str:
    with files.open_read(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _sha256_of_each(paths: list[str]) -> dict[str, str]:
    return {path: _sha256(path) for path in paths}


def _hashing(sizes: Mapping[str, int]) -> list[Scan]:
    scans, paths, size = [], [], 0
    for number, path in enumerate(sizes, 1):
        paths.append(path)
        size += sizes[path] + _BYTES_PER_OPEN
        if size >= _BYTES_PER_SCAN or number == len(sizes):
            scans.append(Scan(_sha256_of_each, (paths,), size))
            paths, size = [], 0
    return scans


def has_changed(file: InputFile) -> bool:
    """Whether a file is no longer what it was when its digest was taken."""
    try:
        return files.stat(file.path).stamp != file.stamp and _sha256(file.path) != file.digest
    except FileNotFoundError:
        return True


@dataclass(frozen=True)
class SourceCache:
    """Without a store it remembers nothing. Without `remember` it only reads the store."""

    store: Store | None = None
    remember: bool = True
    scanner: Scanner = field(default_factory=Scanner)  # for what it does not know yet

    def _path(self, topic: object) -> str:
        assert self.store
        return self.store.path("digests", f"{digest(topic)[:32]}.json")

    def recall(self, topic: object) -> dict[str, Any]:
        body = read_cached(self._path(topic)) if self.store else None
        return dict((body or {}).get("files", {}))

    def keep(self, topic: object, entries: dict[str, Any]) -> None:
        if self.store and self.remember:
            files.write_bytes(self._path(topic), encode_document({"files": entries}))

    def identify(
        self, matched: Mapping[Hashable, Mapping[str, files.FileInfo]]
    ) -> dict[Hashable, list[InputFile]]:
        """The files that each pattern found, by name, each with the digest of its contents."""
        still_since = time.time() - _STILL_SECONDS
        known = dict(zip(matched, in_threads(self.recall, matched), strict=True))
        digests, new = {}, {}
        for pattern, entries in matched.items():
            for name, entry in entries.items():
                stamp, digests[entry.path] = known[pattern].get(name, (None, ""))
                if stamp != entry.stamp:
                    new[entry.path] = entry.size
        for each in self.scanner.run(_hashing(new), dict[str, str]):
            digests |= each

        def identified(pattern: Hashable) -> list[InputFile]:
            entries = matched[pattern].items()
            still = {n: [e.stamp, digests[e.path]] for n, e in entries if e.changed < still_since}
            if still != known[pattern]:
                self.keep(pattern, still)
            return [
                InputFile(path=e.path, name=n, size=e.size, digest=digests[e.path], stamp=e.stamp)
                for n, e in entries
            ]

        return dict(zip(matched, in_threads(identified, matched), strict=True))
