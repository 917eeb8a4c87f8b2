"""Puts a server together, and runs it until SIGTERM."""

import gc
import logging
import signal
import socket
import sys
from collections.abc import Sequence

import uvicorn

from pipeline_runtime.store.store import Store
from training.server import limits
from training.server.app import build_app
from training.server.batching import Batcher
from training.server.connections import Connection
from training.server.request_log import RequestLog
from training.server.versions import Follower

log = logging.getLogger("headrace")


def serve(
    listener: socket.socket,
    folder: str,
    *,
    is_fixed: bool,
    name: str | None,
    keys: Sequence[str] | None,
    token: str,
    allowed: limits.Limits,
    log_store: Store | None,
    log_share: float,
) -> None:
    """`listener` is bound, and begins to take connections once the model is warm."""
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    gc.freeze()  # TensorFlow's imports, which every full collection would walk
    sys.setswitchinterval(0.001)  # or loading a version holds each request up several times
    follower = Follower(folder, keys, is_fixed=is_fixed)
    request_log = RequestLog(log_store, log_share) if log_store else None
    Connection.body_limit = allowed.body_bytes
    config = uvicorn.Config(
        build_app(name, follower, Batcher(follower, request_log), allowed, token),
        http=Connection,
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=allowed.idle_seconds,
        timeout_graceful_shutdown=limits.DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again when it has drained, and that is a clean end.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    follower.start()
    listener.listen(config.backlog)
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if ":" in host else host
    name = name or (follower.current.card.name if follower.current else "NAME")
    log.info(f"POST rows to http://{host}:{port}/v1/models/{name}:predict")
    try:
        server.run([listener])
    finally:
        if request_log:
            request_log.close()
