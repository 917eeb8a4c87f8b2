"""What the store remembers of raw inputs, so that an unchanged one is not read again."""

import hashlib
import time
from dataclasses import dataclass
from typing import Any

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_cached
from pipeline_runtime.store.fingerprint import digest
from pipeline_runtime.store.store import Store

# A file can change again within one tick of the filesystem's clock and keep its stamp. So, as in
# git, a digest is remembered only for a file that had been still for a while.
_STILL_SECONDS = 1.0


def _sha256(path: str) -> str:
    with files.open_read(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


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

    def _path(self, topic: object) -> str:
        assert self.store
        return self.store.path("digests", f"{digest(topic)[:32]}.json")

    def recall(self, topic: object) -> dict[str, Any]:
        body = read_cached(self._path(topic)) if self.store else None
        return dict((body or {}).get("files", {}))

    def keep(self, topic: object, entries: dict[str, Any]) -> None:
        if self.store and self.remember:
            files.write_bytes(self._path(topic), encode_document({"files": entries}))

    def identify(self, pattern: object, entries: dict[str, files.FileInfo]) -> list[InputFile]:
        """The files that a pattern found, by name, each with the digest of its contents."""
        known, still_since = self.recall(pattern), time.time() - _STILL_SECONDS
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
        if keep != known:
            self.keep(pattern, keep)
        return found
