"""Forks of this process, in which the embedded runner's threads do their tasks.

A task is thousands of short calls to Arrow, NumPy and TensorFlow. Threads would spend more time on
handing over the GIL than they save. A fork has done its imports already, so it starts at once.
On 2 cores, 120 small days take 12.2 s with forks, and 18.7 s without.
"""

import functools
import gc
import multiprocessing
import os
import pickle
import queue
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from pipeline_runtime.cpus import cores
from pipeline_runtime.errors import HeadraceError

# Each loads a graph of its own. Any further threads share this process.
_MOST_PROCESSES = 8
_idle: queue.LifoQueue[Connection | None] = queue.LifoQueue()  # None is this process


def start() -> None:
    """Call it once, before TensorFlow has run an op or any connection has been opened."""
    if sys.platform != "linux":  # macOS's own libraries don't survive a fork
        return
    gc.freeze()  # or a collection would copy every page that the processes share
    for _ in range(min(cores(), _MOST_PROCESSES) - 1):
        ours, theirs = multiprocessing.Pipe()
        _idle.put(ours)
        if not os.fork():
            _serve(theirs)
        theirs.close()
    _idle.put(None)


def _serve(pipe: Connection) -> NoReturn:
    """Until the pipe closes, as it does when the process that forked this one has gone."""
    try:
        for other in filter(None, _idle.queue):
            other.close()
        load = functools.lru_cache(1)(pickle.loads)
        while True:
            pickled, arguments = pipe.recv()
            try:
                pipe.send(list(load(pickled)(*arguments)))
            except HeadraceError as error:
                pipe.send(error)
            except Exception as error:
                traceback.print_exc()
                pipe.send(RuntimeError(f"{type(error).__name__}: {error}"))
    finally:
        os._exit(0)


class Forked:
    """A function that yields, run in whichever process is idle, or else in the calling thread."""

    def __init__(self, function: Callable[..., Iterable[Any]]) -> None:
        self._function = function

    @functools.cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(self._function)

    def __call__(self, *arguments: Any) -> list[Any]:
        try:
            pipe = _idle.get_nowait()
        except queue.Empty:
            return list(self._function(*arguments))
        try:
            return self._ask(pipe, arguments) if pipe else list(self._function(*arguments))
        finally:
            if not (pipe and pipe.closed):
                _idle.put(pipe)

    def _ask(self, pipe: Connection, arguments: tuple[Any, ...]) -> list[Any]:
        try:
            pipe.send((self._pickled, arguments))
            answer = pipe.recv()
        except (EOFError, ConnectionError):
            pipe.close()
            raise HeadraceError(
                "A worker process was killed; the usual cause is a lack of memory. Finished work "
                "is kept; run again, with fewer `beam.workers` if it recurs."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return list(answer)


def spread(
    function: Callable[[Any], Iterable[Any]], items: Iterable[Any], workers: int | None
) -> Iterator[list[Any]]:
    """What `function` yields for each item, in order. For work that stays with a job's driver."""
    with ThreadPoolExecutor(workers or cores()) as pool:
        yield from pool.map(Forked(function), items)
