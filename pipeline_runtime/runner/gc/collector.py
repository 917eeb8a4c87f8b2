"""Finds and removes what a store no longer needs. The registry itself is never removed."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pipeline_runtime.artifacts.table import KINDS
from pipeline_runtime.registry import entries, request_logs, serving_folder
from pipeline_runtime.runner.gc.needs import PATIENCE_SECONDS, Needs, last_change
from pipeline_runtime.store import files
from pipeline_runtime.store.leases import SILENCE_SECONDS
from pipeline_runtime.store.store import MANIFEST, Store

_DAY = 86_400
_DEAD_SECONDS = 10 * SILENCE_SECONDS


@dataclass(frozen=True)
class Garbage:
    kind: str
    path: str
    size: int


def _garbage(kind: str, path: str) -> Garbage:
    return Garbage(kind, path, sum(entry.size for entry in files.walk(path)))


def collect(
    store: Store, *, older_than: float, keep: int, dry_run: bool, spared: Iterable[str] = ()
) -> Iterator[Garbage]:
    """Remove each piece of garbage, unless `dry_run`, and yield it.

    `older_than` is in days, and `keep` counts the rollback targets that are spared at any age.
    So are the `spared` artifacts.
    """
    # Without its history, the live model would look unused.
    if not dry_run:
        serving_folder.recover_history(store)
    return _Collector(store, older_than, keep, dry_run, spared).everything()


class _Collector:
    def __init__(
        self, store: Store, older_than: float, keep: int, dry_run: bool, spared: Iterable[str]
    ) -> None:
        self._store, self._keep, self._dry_run = store, keep, dry_run
        self._began = time.time()
        self._cutoff = self._began - older_than * _DAY
        self._stored = {
            each.fingerprint: each for kind in KINDS.values() for each in store.artifacts(kind)
        }
        self._needs = Needs(store, self._stored, self._cutoff, keep, spared)

    def everything(self) -> Iterator[Garbage]:
        # Each goes before what it was made from, so a killed gc leaves no dangling reference.
        for kind in reversed(KINDS):
            for fingerprint in files.names(self._store.path(kind)):
                yield from self._artifact(kind, fingerprint)
        yield from self._runs()
        yield from self._request_logs()
        yield from self._leftovers()
        for number in serving_folder.versions(self._store)[: -self._keep - 1]:
            found = _garbage("serving version", serving_folder.version_path(self._store, number))
            if not self._dry_run:
                serving_folder.remove_version(self._store, number)
            yield found

    def _remove(self, kind: str, path: str) -> Garbage:
        found = _garbage(kind, path)
        if not self._dry_run:
            files.remove(path)
        return found

    def _is_needed(self, fingerprint: str, by: set[str]) -> bool:
        if fingerprint not in by:
            self._needs.refresh()
        return fingerprint in by

    def _artifact(self, kind: str, fingerprint: str) -> Iterator[Garbage]:
        home, stored = self._store.path(kind, fingerprint), self._stored.get(fingerprint)
        manifest = stored.manifest if stored else None
        for name in files.names(home):
            path = files.join(home, name)
            if (
                name in (MANIFEST, manifest and manifest.attempt)
                or last_change(path) >= self._began
            ):
                continue
            # The manifest is read last, as its writer may have finished a moment ago.
            if not self._is_needed(fingerprint, self._needs.in_work):
                committed = self._store.find(KINDS[kind], fingerprint)
                if not (committed and committed.manifest.attempt == name):
                    yield self._remove("abandoned attempt", path)
        if manifest and not self._is_needed(fingerprint, self._needs.artifacts):
            size = _garbage(kind, files.join(home, MANIFEST)).size
            if not self._dry_run:
                self._store.discard(kind, fingerprint)
            size += self._remove(kind, files.join(home, manifest.attempt)).size
            yield Garbage(kind, home, size)
        if files.is_local(home) and not self._dry_run and fingerprint not in self._needs.in_work:
            with contextlib.suppress(OSError):  # the folder stays if it still holds files
                os.rmdir(home)

    def _runs(self) -> Iterator[Garbage]:
        # The report of a model's run stays as long as the model.
        kept = {e.run for e in entries.every(self._store) if e.model in self._needs.artifacts}
        for name in files.names(self._store.path("runs")):
            path = self._store.path("runs", name)
            is_old = name not in kept and last_change(path) < self._cutoff
            if is_old and not self._is_needed(name, self._needs.open_runs):
                yield self._remove("run", path)

    def _request_logs(self) -> Iterator[Garbage]:
        for day in request_logs.days(self._store):
            path = request_logs.folder(self._store, day)
            if last_change(path) < self._cutoff:
                yield self._remove("request log", path)

    def _leftovers(self) -> Iterator[Garbage]:
        store, needs = self._store, self._needs
        needs.refresh()
        for name in files.names(store.path("checkpoints")):
            path = store.path("checkpoints", name)
            is_spent = name in self._stored or (
                name not in needs.artifacts and last_change(path) < self._cutoff
            )
            if is_spent and name not in needs.in_work:
                yield self._remove("checkpoint", path)
        # Scratch files name no owner, so while any job runs only the very old ones go.
        idle_since = max(self._cutoff, self._began - _DAY)
        idle_since = self._began - PATIENCE_SECONDS if needs.in_work else idle_since
        serving = serving_folder.folder(store)
        scratch = [store.path("scratch", name) for name in files.names(store.path("scratch"))]
        staged = [files.join(serving, n) for n in files.names(serving) if n.startswith(".serving")]
        for path in (*scratch, *staged):
            if last_change(path) < idle_since:
                yield self._remove("scratch", path)
        for entry in files.walk(store.path("claims")):
            is_wanted = any(fingerprint in entry.path for fingerprint in needs.in_work)
            is_idle = not needs.in_work or entry.changed < self._began - _DAY
            if is_idle and not is_wanted and entry.changed < self._began:
                yield self._remove("claim", entry.path)
        for entry in files.walk(store.path("leases")):
            if entry.changed < self._began - _DEAD_SECONDS:
                yield self._remove("lease", entry.path)
