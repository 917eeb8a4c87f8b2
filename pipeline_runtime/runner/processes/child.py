"""The child's side of a step: takes jobs on standard input, and answers on standard output.

Both directions are JSON Lines. A child serves many jobs, because its imports are dear, and ends
when its parent closes the pipe or dies: at once, unless it has a remote job to cancel.
"""

import gc
import json
import os
import queue
import shutil
import signal
import sys
import threading
import traceback
import typing
from collections.abc import Callable, Sequence
from typing import IO, Any, NoReturn

from pydantic_core import to_jsonable_python

from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.runner.processes.cancellation import cancel_all
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.processes.imports import load
from pipeline_runtime.spec import parse_spec
from pipeline_runtime.spec.user_code import pinned
from pipeline_runtime.store.store import Store

TEMPORARY = "HEADRACE_CHILD_TMPDIR"  # names a folder that is this child's alone
_EXTRAS = {"apache_beam": "beam", "tensorflow_transform": "beam", "tfx_bsl": "beam"} | {
    "tensorflow": "train",
    "keras": "train",
    "mlflow": "mlflow",
    "dask": "dask",
    "distributed": "dask",
}


class _PipeReporter(Reporter):
    def __init__(self, pipe: IO[str]) -> None:
        self._pipe, self._lock = pipe, threading.Lock()

    def send(self, event: str, *arguments: Any) -> None:
        with self._lock:
            self._pipe.write(json.dumps([event, *arguments]) + "\n")
            self._pipe.flush()

    def progress(self, done: float, total: float, detail: str = "") -> None:
        self.send("progress", float(done), float(total), detail)

    def info(self, message: str) -> None:
        self.send("info", message)

    def warn(self, message: str) -> None:
        self.send("warn", message)

    def output(self, text: str) -> None:
        self.send("output", text)


def serve(unused: Sequence[str], once_imported: Callable[[], None] | None = None) -> NoReturn:
    """Run jobs until the parent goes away. A job that it announces is imported at once.

    `unused` are modules that the libraries import if they can, for features that no job uses.
    `once_imported` is called after the first job's imports, before any job has run.
    """
    # Imports make millions of lasting objects. Collecting less often saves 8% of a small job.
    gc.set_threshold(200_000, 20, 100)
    answers = os.dup(1)
    reporter = _PipeReporter(os.fdopen(answers, "w"))
    # The parent learns of this process's death when that pipe closes, so no fork may hold it.
    os.register_at_fork(after_in_child=lambda: os.dup2(2, answers))
    os.dup2(2, 1)  # whatever libraries print belongs in the log
    sys.stdout = sys.stderr
    requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.dup(0), requests), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    while True:
        request = requests.get()
        try:
            load(request["function"], unused)
        except Exception:  # the job itself will meet the same error, and report it
            traceback.print_exc()
        else:
            if once_imported:
                once_imported()
        once_imported = None
        if "job" not in request:
            continue
        try:
            reporter.send("done", _run(load(request["function"], unused), request, reporter))
        except Exception as error:
            if not isinstance(error, HeadraceError):
                traceback.print_exc()
            reporter.send("failed", *_describe(error))


def _listen(descriptor: int, requests: queue.SimpleQueue[dict[str, Any]]) -> None:
    with os.fdopen(descriptor) as pipe:
        for line in pipe:
            if line.endswith("\n"):
                requests.put(json.loads(line))
    cancel_all()
    if folder := os.environ.get(TEMPORARY):
        shutil.rmtree(folder, ignore_errors=True)
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)  # takes along any process that a job started
    os._exit(0)


def _run(function: Any, request: dict[str, Any], reporter: Reporter) -> Any:
    os.environ.update(request["variables"])
    spec = parse_spec(request["spec_text"], request["spec_path"])
    context = JobContext(spec, Store(request["store"]), reporter, tuple(request["beam_flags"]))
    job = typing.get_type_hints(function)["job"].model_validate(request["job"])
    with pinned(request["code"]):
        return to_jsonable_python(function(context, job))


def _describe(error: Exception) -> tuple[int, str]:
    if isinstance(error, HeadraceError):
        return error.exit_status, str(error)
    missing = (error.name or "").split(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if missing in _EXTRAS:
        return 2, (
            f"{sys.executable} has no {missing}. Install Headrace's `{_EXTRAS[missing]}` extra "
            "there, or point `interpreters` in the spec at a Python that has it."
        )
    return 1, f"{type(error).__name__}: {error}"
