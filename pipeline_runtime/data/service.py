"""The tf.data service: other machines read shards, parse them and decode images."""

import socket
import time
from collections.abc import Callable

import tensorflow as tf

from pipeline_runtime.core.errors import HeadraceError, SpecError
from pipeline_runtime.data.listening import confine_to_loopback
from pipeline_runtime.data.parsing import Tensors
from pipeline_runtime.data.reading import Reader
from pipeline_runtime.data.shuffling import permutation

_PATIENCE_SECONDS = 30
_SHARDS_PER_WORKER = 4  # open at once; a worker that dies loses what is left of these
_WORKER_TIMEOUT_MS = 30_000


def require_dispatcher(address: str, patience: float = _PATIENCE_SECONDS) -> None:
    """TensorFlow itself would try for an hour in silence."""
    host, _, port = address.removeprefix("grpc://").rpartition(":")
    deadline = time.monotonic() + patience
    while True:
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
            return
        except (OSError, OverflowError) as error:
            if time.monotonic() > deadline:
                raise HeadraceError(
                    f"No dispatcher answers at {address} ({error}). Start one with "
                    "`headrace service dispatcher`, or correct the address."
                ) from None
            time.sleep(0.5)


def served_chunks(
    address: str, reader: Reader, seed: tf.Tensor, decode: Callable[[Tensors], Tensors]
) -> tf.data.Dataset:
    """One epoch's chunks, in no fixed order. The dispatcher hands each shard to one worker."""
    count = len(reader.parts)
    chunks = (
        tf.data.Dataset.from_tensor_slices(permutation(count, seed, -1))
        .interleave(reader.chunks, min(_SHARDS_PER_WORKER, -(-count // 2)))
        .map(decode, tf.data.AUTOTUNE)
    )
    policy = tf.data.experimental.service.ShardingPolicy.DYNAMIC
    return chunks.apply(tf.data.experimental.service.distribute(policy, address, compression=None))


def run_server(
    port: int, host: str | None, dispatcher: str | None, say: Callable[[str], None]
) -> None:
    """Serve until the process ends: as a worker of `dispatcher`, or else as a dispatcher.

    Others reach this machine as `host`. Without one, only this machine can connect.
    """
    service = tf.data.experimental.service
    if dispatcher:
        require_dispatcher(dispatcher)
    try:
        if dispatcher:
            config = service.WorkerConfig(
                dispatcher.removeprefix("grpc://"), f"{host or '127.0.0.1'}:%port%", port
            )
            server = service.WorkerServer(config)
        else:
            config = service.DispatcherConfig(port, worker_timeout_ms=_WORKER_TIMEOUT_MS)
            server = service.DispatchServer(config)
    except (RuntimeError, tf.errors.OpError) as error:
        raise HeadraceError(f"Can't serve on port {port}: {error}. Try another --port.") from None
    port = server._server.bound_port()
    if not host and not confine_to_loopback(port):
        raise SpecError(
            "TensorFlow's data service listens on every interface, and this system can't confine "
            "it. If the network is one that you trust, pass --host with this machine's name."
        )
    role = f"Worker of {dispatcher}" if dispatcher else "Dispatcher"
    say(f"{role} at grpc://{host or '127.0.0.1'}:{port}")
    while True:  # the server's own `join` can't be interrupted
        time.sleep(3600)
