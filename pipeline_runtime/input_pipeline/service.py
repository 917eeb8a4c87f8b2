"""The tf.data service: other machines read shards, parse them and decode images."""

import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from pipeline_runtime.errors import HeadraceError, SpecError
from pipeline_runtime.input_pipeline.open_ports import confine_to_loopback
from pipeline_runtime.input_pipeline.parsing import Tensors, length, plain_graph
from pipeline_runtime.input_pipeline.reading import Reader, between
from pipeline_runtime.input_pipeline.shuffling import permutation
from pipeline_runtime.input_pipeline.tf_internals import (
    CancellationManager,
    bound_port,
    cancellable_next,
)
from pipeline_runtime.runner.processes.context import Reporter

PATIENCE_SECONDS = 30
_SHARDS_PER_WORKER = 4  # open at once


def require_dispatcher(address: str, patience: float = PATIENCE_SECONDS) -> None:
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


class ServedEpochs:
    """Reads epochs through the service, each row exactly once, in no fixed order.

    TensorFlow loses the rows that a dead worker held, and then waits for ever for the epoch's
    end. So every chunk says which rows it holds, and the trainer reads any that don't come.
    """

    def __init__(
        self, address: str, reader: Reader, decode: Callable[[Tensors], Tensors], reporter: Reporter
    ) -> None:
        self._address, self._reader, self._decode = address, reader, decode
        self._reporter = reporter

    def chunks(self, seed: tf.Tensor) -> tf.data.Dataset:
        like = self._rest(0, 0).element_spec
        return tf.data.Dataset.from_generator(self._epoch, output_signature=like, args=(seed,))

    @plain_graph
    def _rest(self, index: int, start: int) -> tf.data.Dataset:
        chunks = self._reader.chunks(tf.constant(index, tf.int64))
        return between(chunks, start, self._reader.parts[index].rows).map(self._decode)

    @plain_graph
    def _job(self, seed: int) -> tf.data.Dataset:
        """Triples of a part, a row in it, and the chunk that starts there."""

        def labelled(index: tf.Tensor) -> tf.data.Dataset:
            return self._reader.chunks(index).scan(
                tf.constant(0, tf.int64),
                lambda row, chunk: (row + length(chunk), (index, row, chunk)),
            )

        count, service = len(self._reader.parts), tf.data.experimental.service
        return (
            tf.data.Dataset.from_tensor_slices(permutation(count, seed, -1))
            .interleave(labelled, min(_SHARDS_PER_WORKER, -(-count // 2)))
            .map(lambda index, row, chunk: (index, row, self._decode(chunk)), tf.data.AUTOTUNE)
            .apply(service.distribute(service.ShardingPolicy.DYNAMIC, self._address))
        )

    def _fetch(
        self, seed: int, asked: queue.SimpleQueue, arrived: queue.SimpleQueue, ending: Any
    ) -> None:
        """Has a thread of its own, because a wait for the service can't be given a time limit."""
        try:
            elements = iter(self._job(seed))
            while asked.get():
                arrived.put(cancellable_next(elements, ending))
        except tf.errors.OutOfRangeError:
            arrived.put("lost some rows")
        except Exception as error:
            arrived.put(f"failed ({str(error).strip()[:300]})")

    def _epoch(self, seed: int) -> Iterator[Tensors]:
        parts, left = self._reader.parts, self._reader.rows
        received = [0] * len(parts)
        asked: queue.SimpleQueue[bool] = queue.SimpleQueue()
        arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()
        ending = CancellationManager()
        arguments = (int(seed), asked, arrived, ending)
        threading.Thread(target=self._fetch, args=arguments, daemon=True).start()
        try:
            while left:
                asked.put(True)
                try:
                    element = arrived.get(timeout=PATIENCE_SECONDS)
                except queue.Empty:
                    element = f"sent nothing for {PATIENCE_SECONDS} seconds"
                if isinstance(element, str):
                    self._reporter.warn(
                        f"The data service {element}, so the trainer reads the last {left:,} rows "
                        "of an epoch itself. Check that its workers run and can read the store."
                    )
                    break
                index, row, chunk = element
                if row == received[index]:  # after a gap, the rest of a part is read here
                    received[index] += int(length(chunk))
                    left -= int(length(chunk))
                    yield chunk
        finally:
            asked.put(False)
            ending.start_cancel()  # or the client would try a dead worker for ever
        for index, part in enumerate(parts):
            if received[index] < part.rows:
                yield from self._rest(index, received[index])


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
            config = service.DispatcherConfig(port)
            server = service.DispatchServer(config)
    except (RuntimeError, tf.errors.OpError) as error:
        raise HeadraceError(f"Can't serve on port {port}: {error}. Try another --port.") from None
    port = bound_port(server)
    if not host and not confine_to_loopback(port):
        raise SpecError(
            "TensorFlow's data service listens on every interface, and this system can't confine "
            "it. If the network is one that you trust, pass --host with this machine's name."
        )
    role = f"Worker of {dispatcher}" if dispatcher else "Dispatcher"
    say(f"{role} at grpc://{host or '127.0.0.1'}:{port}")
    while True:  # the server's own `join` can't be interrupted
        time.sleep(3600)
