"""The one shape of every Beam job:  Create | work | (GroupByKey | merge)* | write receipts.

It has one leaf, and no tagged outputs, side inputs or metrics, because Beam's Dask runner gets
those wrong without a word. Elements are tasks and small descriptions; data moves through the store.
"""

import contextlib
import heapq
import json
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import apache_beam as beam
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from beam_jobs.execution.allocator import reuse_freed_memory
from beam_jobs.execution.forks import Forked
from beam_jobs.execution.runners import Runner
from pipeline_runtime.errors import HeadraceError, error_for
from pipeline_runtime.runner.processes.cancellation import cancellable
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.store import files

T = TypeVar("T")
# A key and a value. The value travels as JSON, and may hold `Frozen` types.
Result = tuple[str, T]
Merge = Callable[[str, list[Any]], Iterable[Result[Any]]]
_POLL_SECONDS = 0.5
_COMMITS_AT_ONCE = 8


@dataclass(frozen=True)
class Task:
    """`work` must pickle, and may be run twice. `cost` is in any unit."""

    work: Callable[[], Iterable[Result[Any]]]
    cost: float = 1.0
    loads_much: bool = False  # so that one copy should serve all the threads of a machine


class _Local:
    """A value for workers in this process. Beam would pickle and compress it, several times."""

    _living: ClassVar[weakref.WeakValueDictionary[int, Any]] = weakref.WeakValueDictionary()

    def __init__(self, value: Any) -> None:
        self.value = value
        self._living[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _living, (id(self),)


def _living(number: int) -> Any:
    return _Local._living[number]


def unique(stem: str) -> str:
    """A file's name that no other try at the same task will use."""
    return f"{stem}-{uuid.uuid4().hex[:6]}"


@contextlib.contextmanager
def scratch(context: JobContext) -> Iterator[str]:
    """A folder of the store that workers can reach. `headrace gc` clears any that a kill leaves."""
    folder = context.store.path("scratch", uuid.uuid4().hex[:12])
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            files.remove(folder)


@contextlib.contextmanager
def _keeping_errors(folder: str) -> Iterator[None]:
    """Runners wrap or flatten an exception, so the driver reads it from the store."""
    try:
        yield
    except HeadraceError as error:
        body = json.dumps([error.exit_status, str(error)]).encode()
        files.write_bytes(files.join(folder, "errors", unique("error")), body, sync=False)
        raise


def _encoded(order: object, value: object) -> str:
    return json.dumps([order, value], default=to_jsonable_python)


def _work(lane: _Local | bytes, folder: str) -> Iterator[Result[str]]:
    reuse_freed_memory()
    for number, task in pickle.loads(lane) if isinstance(lane, bytes) else lane.value:
        with _keeping_errors(folder):
            results = list((task.work if task.loads_much else Forked(task.work))())
        files.write_bytes(files.join(folder, "done", str(number)), b"", sync=False)
        yield from ((key, _encoded(number, value)) for key, value in results)


def _merge(
    group: tuple[str, Iterable[str]], given: Merge | _Local, folder: str
) -> Iterator[Result[str]]:
    key, texts = group
    merge = given.value if isinstance(given, _Local) else given
    # In the order of the tasks, whichever finished first, so that sums of floats never vary.
    numbered = sorted((json.loads(text) for text in texts), key=lambda pair: pair[0])
    with _keeping_errors(folder):
        results = list(merge(key, [value for _, value in numbered]))
    yield from ((name, _encoded([key], value)) for name, value in results)


def _write_receipt(result: Result[str], folder: str) -> None:
    key, text = result
    name = uuid.uuid5(uuid.NAMESPACE_OID, key).hex
    body = json.dumps([key, text]).encode()
    files.write_bytes(files.join(folder, "results", name), body, sync=False)


def _lanes(tasks: Sequence[Task], runner: Runner) -> list[list[tuple[int, Task]]]:
    """The embedded runner deals elements out once, so it is given one even share per thread."""
    if not runner.is_embedded:
        return [[each] for each in enumerate(tasks)]
    loads = [(0.0, lane) for lane in range(min(runner.threads, len(tasks)))]
    lanes: list[list[tuple[int, Task]]] = [[] for _ in loads]
    for number, task in sorted(enumerate(tasks), key=lambda each: -each[1].cost):
        load, lane = heapq.heappop(loads)
        lanes[lane].append((number, task))
        heapq.heappush(loads, (load + max(task.cost, 1e-9), lane))
    return lanes


def build(
    runner: Runner, name: str, tasks: Sequence[Task], merges: Sequence[Merge], folder: str
) -> beam.Pipeline:
    lanes = _lanes(tasks, runner)
    elements = [_Local(lane) if runner.is_embedded else runner.pickled(lane) for lane in lanes]
    pipeline = beam.Pipeline(options=runner.options(len(lanes), name))
    results = pipeline | "tasks" >> beam.Create(elements).with_output_types(Any)
    results |= name >> beam.FlatMap(_work, folder).with_input_types(Any, str)
    for number, given in enumerate(merges, 1):
        merge = _Local(Forked(given)) if runner.is_embedded else given
        results |= f"group {number}" >> beam.GroupByKey()
        results |= f"merge {number}" >> beam.FlatMap(_merge, merge, folder).with_input_types(
            Any, Any, str
        )
    results | "receipts" >> beam.Map(_write_receipt, folder)
    return pipeline


def _listed(folder: str, kind: str) -> list[str]:
    below = files.join(folder, kind)
    return [files.join(below, name) for name in files.names(below) if not name.startswith(".")]


@contextlib.contextmanager
def _showing_progress(context: JobContext, name: str, folder: str, total: int) -> Iterator[None]:
    over = threading.Event()

    def watch() -> None:
        while not over.wait(_POLL_SECONDS if files.is_local(folder) else 4 * _POLL_SECONDS):
            with contextlib.suppress(OSError):
                done = len(_listed(folder, "done"))
                context.reporter.progress(done, total, f"{name}: {done} of {total} tasks")

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def _run(runner: Runner, pipeline: beam.Pipeline) -> None:
    if runner.is_embedded:
        pipeline.run().wait_until_finish()
        return
    submitted: Future[Any] = Future()  # a job that is still being submitted is waited for
    with contextlib.ExitStack() as closing, cancellable(lambda: submitted.result().cancel()):
        if runner.name == "dask":
            import dask

            # Dask would import its dataframes to choose this, the one that suits bags on a cluster.
            closing.enter_context(dask.config.set({"dataframe.shuffle.method": "tasks"}))
        try:
            submitted.set_result(pipeline.run())
        finally:
            submitted.cancel()  # does nothing once it has its result
        if runner.name == "dask":  # Beam leaves its client open
            closing.callback(submitted.result().client.close)
        submitted.result().wait_until_finish()


def run_tasks(
    context: JobContext, name: str, tasks: Sequence[Task], *merges: Merge, returns: type[T]
) -> dict[str, T]:
    """Run the tasks, then each merge over the values of each key. Returns the last results."""
    runner = Runner.of(context)
    if not tasks:
        return {}
    with scratch(context) as folder:
        try:
            with _showing_progress(context, name, folder, len(tasks)):
                _run(runner, build(runner, name, tasks, merges, folder))
        except Exception:
            for path in _listed(folder, "errors"):
                raise error_for(*json.loads(files.read_bytes(path))) from None
            raise
        if (done := len(_listed(folder, "done"))) != len(tasks):
            raise HeadraceError(
                f"The {runner.name} runner finished, but only {done} of {len(tasks)} `{name}` "
                f"tasks wrote to {context.store.root}. Every worker must reach that same store."
            )
        with ThreadPoolExecutor(1 if files.is_local(folder) else 16) as pool:
            receipts = map(json.loads, pool.map(files.read_bytes, _listed(folder, "results")))
            parse = TypeAdapter(returns).validate_python
            return {key: parse(json.loads(text)[1]) for key, text in receipts}


def commit_each(commit: Callable[[T], None], drafts: Iterable[T]) -> None:
    """A commit mostly waits, for a disk's syncs or for an object store, so several go at once."""
    with ThreadPoolExecutor(_COMMITS_AT_ONCE) as pool:
        list(pool.map(commit, drafts))
