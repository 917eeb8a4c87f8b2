"""Runs Airflow's commands, and leaves none of their processes behind.

`airflow standalone` is not used: it listens on every interface, and its children outlive it.
"""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Self

import psutil

from pipeline_runtime.cli.airflow.home import Home
from pipeline_runtime.errors import HeadraceError

# The scheduler has tasks to cancel. The API server can hang on after it has shut down.
_GRACE_SECONDS = {"scheduler": 10, "dag-processor": 3, "api-server": 2, "db": 2, "dags": 2}
_LINES_SHOWN = 5
_START_SECONDS = 600


class Processes:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._seen: set[psutil.Process] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._note_descendants()
        try:
            # The API server goes last, so that a task can still report that it was cancelled.
            for name in reversed(self._running):
                self._end(name)
        finally:  # a second Ctrl-C skips the grace, and not the ending
            for process in self._seen:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            for child in self._running.values():
                child.wait()

    def start(self, name: str, *arguments: str) -> None:
        with self._home.log(name).open("wb") as log:
            self._running[name] = subprocess.Popen(
                [sys.executable, "-P", "-m", "airflow", name, *arguments],
                env=self._home.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
            )

    def run(self, name: str, *arguments: str) -> None:
        self.start(name, *arguments)
        if self._running[name].wait():
            raise self._failure(name)
        del self._running[name]

    def check(self) -> None:
        self._note_descendants()
        for name, process in self._running.items():
            if process.poll() is not None:
                raise self._failure(name)

    def wait_until(self, is_up: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not is_up():
            self.check()
            if time.monotonic() > deadline:
                raise HeadraceError(f"Airflow did not come up. See {self._home.folder / 'logs'}.")
            time.sleep(0.5)

    def _note_descendants(self) -> None:
        """A process whose parent has died can't be traced any more, so look while it lives."""
        self._seen = {process for process in self._seen if process.is_running()}
        for child in self._running.values():
            self._seen.update(_family(child))

    def _end(self, name: str) -> None:
        child = self._running[name]
        for process in _family(child):
            with contextlib.suppress(psutil.Error):
                process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS[name])

    def _failure(self, name: str) -> HeadraceError:
        log = self._home.log(name)
        last = log.read_text(errors="replace").splitlines()[-_LINES_SHOWN:]
        status = self._running[name].returncode
        return HeadraceError(
            "\n".join([f"`airflow {name}` ended with status {status}. The end of {log}:", *last])
        )


def _family(child: subprocess.Popen[bytes]) -> list[psutil.Process]:
    if child.poll() is None:
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(child.pid)
            return [parent, *parent.children(recursive=True)]
    return []
