"""Keeps a run's log and warnings, and passes its progress on to whoever is watching."""

import threading
import uuid

from pipeline_runtime.artifacts.run_record import RunRecord, WarningKind
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.store import files


class RunLog(Reporter):
    def __init__(self, watcher: Reporter, record: RunRecord) -> None:
        self._watcher = watcher
        self._warnings: dict[str, WarningKind] = {}
        self._lock = threading.Lock()
        self._lines: list[str] = []
        # An object store can't append, so each process that works on the run has its own file.
        self._appends = files.is_local(record.path())
        self.path = record.path("run.log" if self._appends else f"run-{uuid.uuid4().hex[:6]}.log")

    def _write(self, line: str) -> None:
        with self._lock:
            if not self._appends:
                self._lines.append(line)
                return
            with open(self.path, "a", encoding="utf-8", errors="replace") as file:
                file.write(f"{line}\n")

    def flush(self) -> None:
        if self._lines:
            files.write_bytes(self.path, "\n".join(self._lines).encode(errors="replace"))

    def take_warnings(self) -> dict[str, WarningKind]:
        taken, self._warnings = self._warnings, {}
        return taken

    def step_started(self, step: str) -> None:
        self._write(f"== {step}")
        self._watcher.step_started(step)

    def step_finished(self, step: str, ran: int, reused: int, seconds: float) -> None:
        self._watcher.step_finished(step, ran, reused, seconds)

    def progress(self, done: float, total: float, detail: str = "") -> None:
        self._watcher.progress(done, total, detail)

    def info(self, message: str) -> None:
        self._write(message)
        self._watcher.info(message)

    def warn(self, message: str, kind: WarningKind = "other") -> None:
        if message not in self._warnings:
            self._warnings[message] = kind
            self._write(f"warning: {message}")
            self._watcher.warn(message)

    def output(self, text: str) -> None:
        self._watcher.output(text)

    def log(self, line: str) -> None:
        self._write(line)
        self._watcher.log(line)
