"""The parent's side of a step: starts child processes, sends them jobs, relays their progress."""

import collections
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from typing import Any, Self

from pipeline_runtime.cpus import thread_limits
from pipeline_runtime.errors import HeadraceError, SpecError, error_for
from pipeline_runtime.runner.processes.cancellation import GRACE_SECONDS
from pipeline_runtime.runner.processes.child import TEMPORARY
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.processes.job import ChildKind, Job, T
from pipeline_runtime.secrets import redact
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.user_code import pins
from pipeline_runtime.store.documents import as_json
from pipeline_runtime.store.store import Store

_MODULES: dict[ChildKind, str] = {
    "ingest": "beam_jobs.worker",
    "beam": "beam_jobs.worker",
    "train": "training.worker",
    "verify": "training.worker",
}
# LightGBM's threads would spin while they wait, which on a busy machine starves the one at work.
_NO_SPINNING = {"OMP_WAIT_POLICY": "passive"}
_NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true"}  # it is read as MLflow is imported
# oneDNN reorders float sums by batch size, so a row's score would depend on its neighbours.
_ENVIRONMENTS: dict[ChildKind, dict[str, str]] = {
    "ingest": {"CUDA_VISIBLE_DEVICES": "-1"},
    "beam": {"CUDA_VISIBLE_DEVICES": "-1", "TF_ENABLE_ONEDNN_OPTS": "0"},
    "train": {"KERAS_BACKEND": "tensorflow", "TF_USE_LEGACY_KERAS": "0", **_NO_SPINNING},
    "verify": {"CUDA_VISIBLE_DEVICES": "-1", "TF_ENABLE_ONEDNN_OPTS": "0", **_NO_TELEMETRY},
}


def _setting(kind: ChildKind) -> str:
    return "beam" if kind == "ingest" else kind


def _interpreter(spec: Spec, kind: ChildKind) -> str:
    fallback = spec.interpreters.train if kind == "verify" else None
    chosen = getattr(spec.interpreters, _setting(kind)) or fallback or sys.executable
    return os.path.join(spec.folder, os.path.expanduser(chosen)) if "/" in chosen else chosen


class _Child:
    def __init__(self, kind: ChildKind, python: str) -> None:
        self.kind = kind
        self._reporter: Reporter | None = None
        self._unread: collections.deque[str] = collections.deque(maxlen=1000)
        self._last: collections.deque[str] = collections.deque(maxlen=3)
        # A child is ended by a kill, so its temporary files go where they can be swept up.
        self._temporary = tempfile.mkdtemp(prefix="headrace-")
        own = dict.fromkeys(("TMPDIR", TEMPORARY), self._temporary)
        try:
            # -P keeps the working folder off the path: a user's `training` must not shadow ours.
            self.process = subprocess.Popen(
                [python, "-P", "-m", _MODULES[kind]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, **thread_limits(), **_ENVIRONMENTS[kind], **own},
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            os.rmdir(self._temporary)
            raise SpecError(
                f"Can't start {python}: {error.strerror}. "
                f"Check `interpreters.{_setting(kind)}` in the spec."
            ) from None
        self._logger = threading.Thread(target=self._relay_log, daemon=True)
        self._logger.start()

    def _relay_log(self) -> None:
        assert self.process.stderr
        for raw in self.process.stderr:
            line = redact(raw.rstrip("\n"))
            self._last.append(line)
            with contextlib.suppress(Exception):  # a full disk must not block the child's pipe
                (self._reporter.log if self._reporter else self._unread.append)(line)

    def send(self, request: dict[str, Any]) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # `answer` reports the death
            self.process.stdin.write(json.dumps(request) + "\n")
            self.process.stdin.flush()

    def answer(self, reporter: Reporter) -> tuple[str, list[Any]]:
        """Relay progress until the job ends, and return its last event."""
        assert self.process.stdout
        while self._unread:
            reporter.log(self._unread.popleft())
        self._reporter = reporter
        for line in self.process.stdout:
            if not (line.startswith('["') and line.endswith("\n")):
                reporter.log(line.rstrip())
                continue
            event, *arguments = json.loads(line)
            if event in ("done", "failed"):
                return event, arguments
            if event in ("info", "warn"):
                arguments = [redact(arguments[0])]
            getattr(reporter, event)(*arguments)
        status = self.process.wait()
        self._logger.join(2)
        cause = f"ended with status {status}: {' / '.join(self._last)}"
        if status == -signal.SIGKILL:
            cause = "was killed; the usual cause is a lack of memory"
        raise HeadraceError(f"The {self.kind} process {cause}. Finished work is kept; run again.")

    def interrupt(self, context: JobContext) -> None:
        """End in the middle of a job. A Beam child first cancels what it runs elsewhere."""
        assert self.process.stdin
        try:
            if _setting(self.kind) == "beam" and context.may_be_remote:
                with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                    self.process.stdin.close()
                    self.process.wait(GRACE_SECONDS + 1)
        finally:
            self.end()

    def end(self) -> None:
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        shutil.rmtree(self._temporary, ignore_errors=True)
        for pipe in (self.process.stdin, self.process.stdout):
            with contextlib.suppress(OSError):
                assert pipe
                pipe.close()


class Children:
    """One child per kind of step, started when first needed and kept for later jobs.

    With `keep`, a child outlives the steps of one run, so that the next run saves its imports.
    """

    def __init__(self, *, keep: bool = False) -> None:
        self._keep = keep
        self._running: dict[tuple[ChildKind, str], _Child] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._running:
            self._running.popitem()[1].end()

    def _child(self, spec: Spec, kind: ChildKind) -> _Child:
        key = (kind, _interpreter(spec, kind))
        if key in self._running and self._running[key].process.poll() is not None:
            self._running.pop(key).end()
        if key not in self._running:
            self._running[key] = _Child(*key)
        return self._running[key]

    def prepare(self, spec: Spec, job: type[Job[Any]]) -> None:
        """Have a child do a job's imports now, while other work goes on."""
        self._child(spec, job.child).send({"function": job.function})

    def retire(self, spec: Spec, kind: ChildKind) -> None:
        """Free the memory of a child that this run needs no more."""
        if not self._keep and (child := self._running.pop((kind, _interpreter(spec, kind)), None)):
            child.end()

    def call(self, context: JobContext, job: Job[T]) -> T:
        """Run a job to its end, and return its result or raise its error."""
        spec, child = context.spec, self._child(context.spec, job.child)
        names = re.findall(r"\$\{(\w+)\}", spec.text)
        child.send(
            {
                "function": job.function,
                "job": as_json(job),
                "spec_text": spec.text,
                "spec_path": spec.path,
                "variables": {name: os.environ[name] for name in names if name in os.environ},
                "code": pins(),
                "store": context.store.root,
                "beam_flags": context.beam_flags,
            }
        )
        try:
            event, values = child.answer(context.reporter)
        except BaseException:  # cancelled or timed out: the job must not go on unwatched
            child.interrupt(context)
            raise
        if event == "failed":
            raise error_for(values[0], redact(values[1]))
        return job.parse_result(values[0])


def call_once(spec: Spec, store: Store, reporter: Reporter, job: Job[T]) -> T:
    """Run a job in a child of its own."""
    with Children() as children:
        return children.call(JobContext(spec, store, reporter), job)
