"""Gives each request a deadline to arrive. uvicorn alone waits for ever on a silent client."""

import asyncio
import json
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from training.server import limits, metrics


class Connection(HttpToolsProtocol):
    body_limit = 0  # bytes past it earn no more time

    _arrival: asyncio.TimerHandle | None = None
    _unread: asyncio.TimerHandle | None = None
    _began, _received, _in_headers = 0.0, 0, False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._expect()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in filter(None, (self._arrival, self._unread)):
            timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._received += len(data)
        if self._in_headers and self._received > limits.HEADER_BYTES:
            self._refuse(431, f"The headers are over {limits.HEADER_BYTES >> 10} KiB.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._expect()
        self._in_headers = True

    def on_headers_complete(self) -> None:
        self._in_headers = False
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if self._arrival:
            self._arrival.cancel()
        if self.cycle.response_complete:  # refused before its end, so uvicorn's idle timer is off
            self._arrival = self.loop.call_later(limits.IDLE_SECONDS, self.transport.close)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread = self.loop.call_later(limits.UNREAD_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._unread:
            self._unread.cancel()

    def _expect(self) -> None:
        if self._arrival:
            self._arrival.cancel()
        self._began, self._received = self.loop.time(), 0
        self._arrival = self.loop.call_later(limits.ARRIVAL_SECONDS, self._look)

    def _look(self) -> None:
        earned = min(self._received, self.body_limit) / limits.SLOWEST_RATE
        left = self._began + limits.ARRIVAL_SECONDS + earned - self.loop.time()
        if left > 0.1:
            self._arrival = self.loop.call_later(left, self._look)
        elif self._in_headers or (self.cycle and not self.cycle.response_started):
            self._refuse(408, f"The request took over {limits.ARRIVAL_SECONDS} seconds to arrive.")
        else:
            self.transport.close()

    def _refuse(self, code: int, message: str) -> None:
        if self.transport.is_closing():
            return
        body = json.dumps({"error": message})
        head = f"HTTP/1.1 {code} {HTTPStatus(code).phrase}\r\ncontent-type: application/json"
        text = f"{head}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n{body}"
        metrics.REQUESTS.labels(code).inc()
        self.transport.write(text.encode())
        self.transport.close()
