"""Writes a sample of requests and their scores to the store, from a thread of its own."""

import datetime as dt
import itertools
import json
import logging
import random
import threading
import time
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline_runtime.registry import request_logs
from pipeline_runtime.runner.run import describe
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.sources.parsing.plain import Values
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store
from training.export.exported import Arrays
from training.scoring.answers import answer_columns
from training.server import metrics
from training.server.versions import Version

_EVERY_SECONDS = 60
_FILE_BYTES = 8 << 20  # a file is written once this much waits
_MOST_BYTES = 64 << 20  # that may wait to be written
_ENTRY_BYTES = 2 << 10  # what an entry costs beside its request's body

log = logging.getLogger("headrace")


@dataclass(slots=True)
class _Entry:
    time: float
    version: Version
    rows: Values | pa.Table
    keys: dict[str, list[str]]  # as JSON
    answers: Arrays

    @property
    def count(self) -> int:
        return len(self.answers["prediction"])

    @property
    def local_time(self) -> dt.datetime:
        return dt.datetime.fromtimestamp(self.time, ZoneInfo(self.version.read_options.timezone))

    def values(self, name: str) -> list[Any]:
        column = self.rows[name]
        return column if isinstance(column, list) else column.to_pylist()


def _text(key: str) -> str | None:
    value = json.loads(key, parse_int=str, parse_float=str)
    return None if value is None else str(value).encode(errors="replace").decode()


def _table(entries: list[_Entry], share: float) -> pa.Table:
    version, counts = entries[0].version, [each.count for each in entries]
    total = sum(counts)
    times = np.repeat([int(each.time * 1e6) for each in entries], counts)
    answers = {n: np.concatenate([each.answers[n] for each in entries]) for n in entries[0].answers}
    given = {
        raw.column: pa.array(
            [value for each in entries for value in each.values(raw.column)],
            arrow_type(raw.declared),
        )
        for raw in version.card.request_columns
        if raw.type != "image"
    }
    for name in (name for name in version.keys if name not in given):
        keys = (key for each in entries for key in each.keys.get(name, ["null"] * each.count))
        given[name] = pa.array(list(map(_text, keys)), pa.string())
    return pa.table(
        {
            "requested_at": pa.array(times, pa.timestamp("us", "UTC")),
            "model": pa.repeat(version.id, total),
            "version": pa.repeat(version.number, total),
            "share": pa.repeat(float(share), total),
            **answer_columns(answers, version.card.record_schema.label),
            **{request_logs.column_name(name): values for name, values in given.items()},
        }
    )


class RequestLog:
    """A store that is slow or away costs log rows, which are counted, and never an answer."""

    def __init__(self, store: Store, share: float) -> None:
        self._store, self._share = store, share
        self._entries: list[_Entry] = []
        self._bytes, self._lock = 0, threading.Lock()
        self._due, self._is_closed = threading.Event(), False
        self._writer = threading.Thread(target=self._work, name="request log", daemon=True)
        self._writer.start()

    def offer(
        self,
        version: Version,
        rows: Values | pa.Table,
        keys: dict[str, list[str]],
        answers: Arrays,
        size: int,
    ) -> None:
        entry = _Entry(time.time(), version, rows, keys, answers)
        if not entry.count or random.random() >= self._share:
            return
        with self._lock:
            if self._bytes > _MOST_BYTES:
                metrics.DROPPED_ROWS.inc(entry.count)
                return
            self._entries.append(entry)
            self._bytes += size + _ENTRY_BYTES
            if self._bytes > _FILE_BYTES:
                self._due.set()

    def close(self) -> None:
        """Write what is left."""
        self._is_closed = True
        self._due.set()
        self._writer.join()

    def _work(self) -> None:
        while not self._is_closed:
            self._due.wait(_EVERY_SECONDS)
            self._flush()
        self._flush()

    def _flush(self) -> None:
        with self._lock:
            entries, self._entries, self._bytes = self._entries, [], 0
            if not self._is_closed:
                self._due.clear()
        for _, group in itertools.groupby(entries, lambda e: (e.version, e.local_time.date())):
            self._write(list(group))

    def _write(self, entries: list[_Entry]) -> None:
        count = sum(each.count for each in entries)
        path = request_logs.new_path(self._store, entries[0].local_time)
        try:
            with files.open_write(path, sync=True) as file:
                pq.write_table(_table(entries, self._share), file, compression="zstd")
        except Exception as error:
            metrics.DROPPED_ROWS.inc(count)
            log.warning(f"{count:,} rows of the request log are lost: {describe(error)}")
        else:
            metrics.LOGGED_ROWS.inc(count)
