"""Signs of life in the store: who is working, what they need, and what they have claimed.

Claims only save work. Correctness rests on the conditional write of each manifest, so two runs
that both believe they hold a claim still end with one artifact.
"""

import contextlib
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, Self

from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_document
from pipeline_runtime.store.fingerprint import ArtifactRef
from pipeline_runtime.store.store import Store

BEAT_SECONDS = 5.0
SILENCE_SECONDS = 60.0  # a holder that has not beaten for this long is taken to be dead
PATIENCE_SECONDS = 10 * SILENCE_SECONDS  # where the beat and the time come from different clocks


def _machine() -> str:
    """Equal for two processes only if each can see the other's process id."""
    with contextlib.suppress(OSError):
        return f"{socket.gethostname()}/{os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def this_process() -> dict[str, Any]:
    return {"machine": _machine(), "pid": os.getpid()}


def has_exited(process: dict[str, Any]) -> bool:
    """False also where that can't be seen from here."""
    if process["machine"] != _machine():
        return False
    try:
        os.kill(process["pid"], 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False


def _read(path: str) -> dict[str, Any] | None:
    try:
        return read_document(path)
    except HeadraceError:  # left empty by a power cut
        return None


def _held(store: Store, now: float) -> Iterator[dict[str, Any]]:
    for name in files.names(store.path("leases")):
        lease = _read(store.path("leases", name)) if name.endswith(".json") else None
        if lease and not has_exited(lease) and now - lease["beat"] < PATIENCE_SECONDS:
            yield lease


def needed_by_running_jobs(store: Store, now: float) -> set[str]:
    """The fingerprint of every artifact that a live process has said it needs."""
    return {name for lease in _held(store, now) for _kind, name in lease["needs"]}


def runs_at_work(store: Store, now: float) -> set[str]:
    return {run for lease in _held(store, now) if (run := lease.get("run"))}


class Lease:
    """While it is open, a thread keeps telling the store that this process is alive."""

    def __init__(
        self, store: Store, needs: Iterable[ArtifactRef] = (), run: str | None = None
    ) -> None:
        self._store, self._run = store, run
        self._id = uuid.uuid4().hex
        self._needs = [(each.kind, each.fingerprint) for each in needs]
        self._claims: set[str] = set()
        self._heard: dict[str, tuple[float, float]] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def __enter__(self) -> Self:
        self._beat()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._thread.join()
        with contextlib.suppress(OSError):  # what is left behind expires by itself
            self.release()
            files.remove(self._path(self._id))

    def claim(self, ref: ArtifactRef) -> bool:
        """Take the work, unless a live process has."""
        path = self._store.path("claims", f"{ref.kind}-{ref.fingerprint}.json")
        mine = encode_document({"lease": self._id})
        if not files.create(path, mine, sync=False):
            claim = _read(path)
            if claim and self._is_alive(claim["lease"]):
                return False
            files.remove(path)
            if not files.create(path, mine, sync=False):
                return False
        self._claims.add(path)
        return True

    def release(self) -> None:
        while self._claims:
            files.remove(self._claims.pop())

    def _is_alive(self, holder: str) -> bool:
        lease = _read(self._path(holder))
        if lease is None or has_exited(lease):
            return False
        # Silence is timed on our own clock, so that machines need not agree on the time.
        beat, since = self._heard.get(holder, (None, 0.0))
        if beat != lease["beat"]:
            self._heard[holder] = (lease["beat"], time.monotonic())
            return True
        return time.monotonic() - since < SILENCE_SECONDS

    def _path(self, lease: str) -> str:
        return self._store.path("leases", f"{lease}.json")

    def _beat(self) -> None:
        lease = {**this_process(), "beat": time.time(), "run": self._run}
        body = encode_document({**lease, "needs": self._needs})
        files.write_bytes(self._path(self._id), body, sync=False)

    def _keep_beating(self) -> None:
        while not self._closing.wait(BEAT_SECONDS):
            with contextlib.suppress(Exception):  # a missed beat costs duplicate work at worst
                self._beat()
