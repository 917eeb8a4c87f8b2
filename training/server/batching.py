"""Scores requests on one thread. Those that arrive during a call to the model share the next.

A small request that comes alone is scored by the event loop itself, which saves two handovers.
"""

import asyncio
import logging
import queue
import threading
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import tensorflow as tf

from pipeline_runtime.errors import DataError, HeadraceError
from pipeline_runtime.sources.in_memory import require_accepted
from pipeline_runtime.sources.parsing.plain import Values
from training.export.exported import Arrays
from training.server import metrics, protocol
from training.server.request_log import RequestLog
from training.server.versions import Follower, Version

_BATCH_REQUESTS = 256  # waiting requests share a batch, up to this many
_BATCH_BYTES = 256 << 10  # and up to this size
_LONE_BYTES = 2 << 10  # so small a request holds the event loop up for about one call's time

log = logging.getLogger("headrace")


class OtherVersion(HeadraceError):
    """The request named a version that is not the one served."""


@dataclass(slots=True)
class _Waiting:
    body: bytes
    version: int | None
    future: asyncio.Future[bytes]
    outcome: bytes | Exception = b""


@dataclass(slots=True)
class _Read:
    waiting: _Waiting
    request: protocol.Request
    values: Values | None


def _groups(reads: list[_Read], most_rows: int) -> list[list[_Read]]:
    groups: list[list[_Read]] = []
    room = 0
    for read in reads:
        if len(read.request.rows) > room:
            groups.append([])
            room = most_rows
        groups[-1].append(read)
        room -= len(read.request.rows)
    return groups


class Batcher:
    """No request ever waits for others to arrive, so a lone one is as quick as it can be."""

    def __init__(
        self, follower: Follower, request_log: RequestLog | None, *, explains: bool = False
    ) -> None:
        self._follower, self._log, self._explains = follower, request_log, explains
        self._queue: queue.SimpleQueue[_Waiting] = queue.SimpleQueue()
        self._arrived: list[_Waiting] = []  # in this turn of the event loop
        self._unanswered = 0
        self._thread = threading.Thread(target=self._work, name="batcher", daemon=True)
        self._thread.start()

    def score(self, body: bytes, version: int | None) -> asyncio.Future[bytes]:
        loop = asyncio.get_running_loop()
        if not self._arrived:
            loop.call_soon(self._dispatch)
        self._arrived.append(_Waiting(body, version, loop.create_future()))
        self._unanswered += 1
        return self._arrived[-1].future

    def _dispatch(self) -> None:
        arrived, self._arrived = self._arrived, []
        if self._unanswered == 1 and len(arrived[0].body) <= _LONE_BYTES and not self._explains:
            self._answer(arrived)
            return
        for each in arrived:
            self._queue.put(each)

    def _work(self) -> None:
        while True:
            self._answer(self._next_batch())

    def _next_batch(self) -> list[_Waiting]:
        batch = [self._queue.get()]
        size = len(batch[0].body)
        while not self._queue.empty() and len(batch) < _BATCH_REQUESTS and size < _BATCH_BYTES:
            batch.append(self._queue.get())
            size += len(batch[-1].body)
        return batch

    def _answer(self, batch: list[_Waiting]) -> None:
        version = self._follower.current  # read once: one model reads, scores and signs them all
        assert version
        plain: list[_Read] = []
        others: list[_Read] = []
        for waiting in batch:
            try:
                if waiting.version not in (None, version.number):
                    raise OtherVersion(f"Only version {version.number} is served.")
                request = protocol.read_request(waiting.body, version)
                if self._explains:
                    protocol.hold_to_explaining(request, version)
                if values := None if self._explains else version.plain.read(request.rows):
                    protocol.hold_to_horizon(request, values, version)
                (plain if values and request.rows else others).append(
                    _Read(waiting, request, values)
                )
            except Exception as error:
                self._fail(waiting, error)
        for group in _groups(plain, version.most_rows):
            try:
                self._together(group, version)
            except Exception:  # so that only the request that caused it fails
                others += group
        for each in others:
            try:
                self._alone(each, version)
            except Exception as error:
                self._fail(each.waiting, error)

    def _together(self, group: list[_Read], version: Version) -> None:
        values: Any = [each.values for each in group]
        columns = {name: [v for each in values for v in each[name]] for name in values[0]}
        answers, start = version.export.predict_values(columns), 0
        for each, own in zip(group, values, strict=True):
            end = start + len(each.request.rows)
            self._write(each, own, {name: v[start:end] for name, v in answers.items()}, version)
            start = end
        metrics.BATCH_ROWS.observe(start)
        self._deliver([each.waiting for each in group])

    def _alone(self, read: _Read, version: Version) -> None:
        batches = version.reader.read_rows(read.request.rows)
        require_accepted(batches)
        table = pa.concat_tables(batch.table for batch in batches)
        protocol.hold_to_horizon(read.request, table, version)
        export = version.export.explaining if self._explains else version.export
        self._write(read, table, export.predict(table), version)
        metrics.BATCH_ROWS.observe(table.num_rows)
        self._deliver([read.waiting])

    def _write(self, read: _Read, rows: Values | pa.Table, answers: Arrays, by: Version) -> None:
        read.waiting.outcome = protocol.write_answer(read.request, answers, by)
        if self._log:
            self._log.offer(by, rows, read.request.keys, answers, len(read.waiting.body))

    def _fail(self, waiting: _Waiting, error: Exception) -> None:
        if isinstance(error, tf.errors.InvalidArgumentError):
            reason = error.message.strip().splitlines()[-1][:300]
            error = DataError(f"The model refused these rows: {reason}")
        elif not isinstance(error, HeadraceError):
            log.error("A request failed.", exc_info=error)
        waiting.outcome = error.with_traceback(None)  # whose frames would keep the model alive
        self._deliver([waiting])

    def _deliver(self, done: list[_Waiting]) -> None:
        if threading.current_thread() is self._thread:
            done[0].future.get_loop().call_soon_threadsafe(self._settle, done)
        else:
            self._settle(done)

    def _settle(self, done: list[_Waiting]) -> None:
        self._unanswered -= len(done)
        for each in done:
            if each.future.cancelled():
                continue
            if isinstance(each.outcome, bytes):
                each.future.set_result(each.outcome)
            else:
                each.future.set_exception(each.outcome)
