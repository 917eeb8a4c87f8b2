"""The version that answers, and how a newer one in the serving folder takes its place."""

import contextlib
import gc
import logging
import threading
import time
import weakref
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.registry.locating import newest_version
from pipeline_runtime.runner.run import describe
from pipeline_runtime.sources.in_memory import RowReader
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.sources.parsing.plain import PlainReader
from pipeline_runtime.store import files
from training.export.card import CARD
from training.export.exported import open_export
from training.scoring.absent_keys import AbsentKeys
from training.server import descriptions, metrics

_LOCAL_POLL_SECONDS = 0.25
_REMOTE_POLL_SECONDS = 2.0  # each poll is a request to the object store
_LONGEST_WAIT_SECONDS = 60  # before a version that failed is tried again

log = logging.getLogger("headrace")


class Version:
    """One export, checked and warmed, with all that is needed to read its requests."""

    def __init__(self, path: str, number: int, keys: Sequence[str] | None) -> None:
        stack = contextlib.ExitStack()
        weakref.finalize(self, stack.close)  # once the last request that uses it has its answer
        self.export = stack.enter_context(open_export(path, log.warning))
        self.card, self.number = self.export.card, number
        self.id = self.card.short_id
        self.keys = tuple(self.card.parsing.keys if keys is None else keys)
        self.read_options = self.card.read_options(with_time=bool(self.card.lookups_date))
        self.reader, self.plain = RowReader(self.read_options), PlainReader(self.read_options)
        self.absent = AbsentKeys(self.card, self.keys)
        self.signatures = descriptions.signatures(self.export.folder, self.card)
        self.most_rows = descriptions.most_rows(self.card)
        self._warm()

    def _warm(self) -> None:
        columns = {raw.column: arrow_type(raw.declared) for raw in self.card.request_columns}
        empty = pa.table({name: pa.nulls(1, kind) for name, kind in columns.items()})
        for values in self.export.predict(empty).values():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise HeadraceError("It gives no finite score to a row of missing values.")


class Follower:
    """Keeps `current` at a serving folder's highest version. A rollback is a new version too."""

    def __init__(self, folder: str, keys: Sequence[str] | None, *, is_fixed: bool) -> None:
        """With `is_fixed`, `folder` is one export. The first model must load, if there is one."""
        self._folder, self._keys, self._is_fixed = folder, keys, is_fixed
        self.current: Version | None = None
        self._loaded: tuple[int, str] | None = None
        if is_fixed:
            name = folder.rpartition("/")[2]
            self._swap(Version(folder, int(name) if name.isdecimal() else 1, keys))
        elif (number := newest_version(folder)) is not None:
            self._load(number)
        else:
            log.warning(f"{folder} has no model yet. The first that is published will be served.")

    def start(self) -> None:
        if not self._is_fixed:
            threading.Thread(target=self._follow, name="follower", daemon=True).start()

    def _identity(self, number: int) -> tuple[int, str]:
        """A store that is made again reaches the same numbers, with other models."""
        return number, files.stat(files.join(self._folder, str(number), CARD)).stamp

    def _load(self, number: int) -> None:
        identity = self._identity(number)
        self._swap(Version(files.join(self._folder, str(number)), number, self._keys))
        self._loaded = identity

    def _swap(self, version: Version) -> None:
        self.current = version
        metrics.MODEL.clear()
        metrics.MODEL.labels(version.id, version.number, version.card.date).set(1)
        log.info(f"Serving version {version.number}: model {version.id} of {version.card.date}.")

    def _follow(self) -> None:
        pause = _LOCAL_POLL_SECONDS if files.is_local(self._folder) else _REMOTE_POLL_SECONDS
        failed, retry_at, wait, has_swapped = None, 0.0, 1.0, False
        while True:
            time.sleep(pause)
            if has_swapped:
                gc.collect()  # a loaded model is full of cycles
            number, has_swapped = None, False
            try:
                number = newest_version(self._folder)
                if number is None or (number == failed and time.time() < retry_at):
                    continue
                if self._identity(number) == self._loaded:
                    continue
                self._load(number)
                failed, wait, has_swapped = None, 1.0, True
            except Exception as error:
                metrics.LOAD_FAILURES.inc()
                if number != failed or time.time() >= retry_at:
                    wait = min(2 * wait, _LONGEST_WAIT_SECONDS)
                    failed, retry_at = number, time.time() + wait
                    kept = f"Version {self.current.number} goes on" if self.current else "Not ready"
                    what = f"load version {number}" if number else f"list {self._folder}"
                    log.warning(f"{kept}. Can't {what}: {describe(error)}")
