"""What uvicorn's own protocol lacks: limits on slow clients, and a way to decline an upgrade.

Alone, it waits for ever on a silent client, and drops the body of a request that offers HTTP/2.
Its other protocol, h11, keeps that body, but answers a third fewer requests a second.
"""

import asyncio
import json
from http import HTTPStatus
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from training.server import limits, metrics


class Connection(HttpToolsProtocol):
    body_limit = 0  # bytes past it earn no more time
    _blocked: ClassVar[set["Connection"]] = set()  # whose clients are not taking their answers

    _arrival: asyncio.TimerHandle | None = None
    _unread: asyncio.TimerHandle | None = None
    _began, _received, _in_headers = 0.0, 0, False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._expect()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in filter(None, (self._arrival, self._unread)):
            timer.cancel()
        self._blocked.discard(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self._refuse(400, "This is not an HTTP/1.1 request.")
        except httptools.HttpParserUpgrade as upgrade:
            self._read_again(data[upgrade.args[0] :])
            return
        self._received += len(data)
        if self._in_headers and self._received > limits.HEADER_BYTES:
            self._refuse(431, f"The headers are over {limits.HEADER_BYTES >> 10} KiB.")

    def _read_again(self, rest: bytes) -> None:
        """Without the offer to upgrade, at which the parser stops. Java's client makes one."""
        lines = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        if len(lines) == len(self.headers):
            self._refuse(405, "CONNECT is not served.")
            return
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        self.parser = httptools.HttpRequestParser(self)
        first = b"%s %s HTTP/%s" % (method, self.url, version)
        self.data_received(b"\r\n".join([first, *lines, b"", rest]))

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._expect()
        self._in_headers = True

    def on_headers_complete(self) -> None:
        self._in_headers = False
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        super().on_message_complete()
        if self._arrival:
            self._arrival.cancel()
        if self.cycle.response_complete:  # refused before its end, so uvicorn's idle timer is off
            self._arrival = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread = self.loop.call_later(limits.UNREAD_SECONDS, self.transport.abort)
        self._blocked.add(self)
        unread = sum(each.transport.get_write_buffer_size() for each in self._blocked)
        if unread > limits.UNREAD_BYTES and len(self._blocked) > 1:
            self.transport.abort()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._blocked.discard(self)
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
