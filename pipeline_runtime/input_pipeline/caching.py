"""Shards on the trainer's own disk: a scratch folder, and copies from an object store."""

import contextlib
import fcntl
import glob
import os
import shutil
import tempfile
import threading
import time
import weakref
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from pipeline_runtime.artifacts.dataset import Shard
from pipeline_runtime.input_pipeline.shards import damaged
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store, checksum

_PREFIX = "headrace-cache-"
_GRACE_SECONDS = 60  # between making a folder and locking it
_DOWNLOADS = 8


def _release(path: str, lock: int) -> None:
    shutil.rmtree(path, ignore_errors=True)
    os.close(lock)


def _remove_if_abandoned(path: str) -> None:
    lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if time.time() - os.fstat(lock).st_mtime > _GRACE_SECONDS:
            shutil.rmtree(path)
    finally:
        os.close(lock)


class Scratch:
    """A folder that only this process reads, so no one meets what another left half written.

    It is locked while its process lives. The next one removes the folders of those that died.
    """

    def __init__(self, parent: str | None) -> None:
        parent = parent or tempfile.gettempdir()
        os.makedirs(parent, exist_ok=True)
        for other in glob.glob(os.path.join(glob.escape(parent), f"{_PREFIX}*")):
            with contextlib.suppress(OSError):
                _remove_if_abandoned(other)
        self.path = tempfile.mkdtemp(prefix=_PREFIX, dir=parent)
        lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
        self._release = weakref.finalize(self, _release, self.path, lock)

    def remove(self) -> None:
        self._release()


class Copies:
    """Local copies of remote shards, within `limit` bytes. Those being read are never dropped."""

    def __init__(self, store: Store, scratch: Scratch, limit: float) -> None:
        self._store, self._scratch, self._limit = store, scratch, limit
        self._lock = threading.RLock()  # the collector may end a lease while it is held
        self._held: dict[Shard, Future[str]] = {}  # the least recently used first
        self._readers: Counter[Shard] = Counter()
        self._threads = ThreadPoolExecutor(_DOWNLOADS)
        self.error: BaseException | None = None  # TensorFlow keeps only an error's text

    @contextlib.contextmanager
    def lease(self, shard: Shard, upcoming: Shard | None = None) -> Iterator[str]:
        """The shard's local path. `upcoming` is fetched meanwhile, if there is room."""
        with self._lock:
            self._readers[shard] += 1
            copy = self._held.pop(shard, None)
            if copy is None:
                self._make_room(shard)
                copy = self._threads.submit(self._fetch, shard)
            self._held[shard] = copy
            if upcoming and upcoming not in self._held and self._make_room(upcoming):
                self._held[upcoming] = self._threads.submit(self._fetch, upcoming)
        try:
            if error := copy.exception():
                self.error = error
                with self._lock:
                    self._held.pop(shard, None)
            yield copy.result()
        finally:
            with self._lock:
                self._readers[shard] -= 1

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _path(self, shard: Shard) -> str:
        return os.path.join(self._scratch.path, shard.path.replace("/", "-")[-200:] + ".copy")

    def _make_room(self, wanted: Shard) -> bool:
        excess = wanted.size + sum(shard.size for shard in self._held) - self._limit
        for shard, copy in list(self._held.items()):
            if excess > 0 and not self._readers[shard] and copy.done():
                files.remove(self._path(shard))
                del self._held[shard]
                excess -= shard.size
        return excess <= 0

    def _fetch(self, shard: Shard) -> str:
        local = self._path(shard)
        try:
            files.download(self._store.path(shard.path), local)
        except FileNotFoundError:
            raise damaged(self._store, [(shard, "is missing")]) from None
        if checksum(local) != shard.crc32:
            raise damaged(self._store, [(shard, "has another checksum")])
        return local
