"""Streams a run's progress into the task's log."""

import collections
import time
from typing import Any

from pipeline_runtime.monitoring.status.airflow_wording import in_params
from pipeline_runtime.runner.processes.context import Reporter

_PROGRESS_EVERY_SECONDS = 10
_NOISE_KEPT = 40


class TaskLog(Reporter):
    def __init__(self, log: Any) -> None:
        self._log = log
        self._noise: collections.deque[str] = collections.deque(maxlen=_NOISE_KEPT)
        self._progressed = float("-inf")

    def step_finished(self, step: str, ran: int, reused: int, seconds: float) -> None:
        ref = f": {ran} made, {reused} reused" if ran + reused else ""
        self.info(f"Finished {step} in {seconds:.1f} s{ref}.")

    def progress(self, done: float, total: float, detail: str = "") -> None:
        if time.monotonic() - self._progressed >= _PROGRESS_EVERY_SECONDS:
            self._progressed = time.monotonic()
            self.info(f"{done / (total or 1):.0%} {detail}".rstrip())

    def info(self, message: str) -> None:
        self._log.info("%s", in_params(message))

    def warn(self, message: str) -> None:
        self._log.warning("%s", in_params(message))

    def log(self, line: str) -> None:
        self._noise.append(line)

    def show_noise(self) -> None:
        """The last lines of the child process, which hold its traceback if it had one."""
        if lines := list(self._noise):
            self.info("\n".join(["The last output of the step's process:", *lines]))
