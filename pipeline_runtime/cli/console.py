"""Shows a run's progress on standard error: bars on a terminal, plain lines elsewhere."""

import datetime as dt
import sys
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from pipeline_runtime.runner.processes.context import Reporter

_PLAIN_EVERY_SECONDS = 15
# Data must not be able to steer the terminal.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 10}


class ConsoleReporter(Reporter):
    """Use it in a `with` block. With `brief`, steps show a bar and leave no line behind."""

    def __init__(self, *, brief: bool = False) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bars = Progress(
            SpinnerColumn(),
            TextColumn("{task.description:<12}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[detail]}", markup=False, style="dim"),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._brief = brief
        self._task: TaskID | None = None
        self._step = self._date = ""
        self._printed = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._clear()

    def _print(self, text: str, style: str | None = None) -> None:
        self._console.print(text.translate(_CONTROLS), style=style, soft_wrap=True)
        self._printed = time.monotonic()

    def _clear(self) -> None:
        if self._task is not None:
            self._bars.remove_task(self._task)
            self._bars.stop()
            self._task = None

    def date_started(self, date: dt.date | None) -> None:
        self._date = f"{date}: " if date else ""

    def step_started(self, step: str) -> None:
        self._clear()
        self._step = step
        if self._console.is_terminal:
            self._task = self._bars.add_task(step, total=None, detail="")
            self._bars.start()

    def step_finished(self, step: str, ran: int, reused: int, seconds: float) -> None:
        self._clear()
        if ran + reused > 1:
            what = ", ".join(f"{n} {w}" for n, w in ((ran, "ran"), (reused, "reused")) if n)
        else:
            what = "reused" if reused else "ran" if ran else ""
        if not self._brief:
            self._print(f"  {step:<12}{seconds:6.1f} s  {what}".rstrip(), None if ran else "dim")

    def progress(self, done: float, total: float, detail: str = "") -> None:
        if self._task is not None:
            detail = detail.translate(_CONTROLS)
            self._bars.update(self._task, completed=done, total=total or None, detail=detail)
        elif time.monotonic() - self._printed > _PLAIN_EVERY_SECONDS:
            self._print(f"  {self._step:<12}{done / (total or 1):6.0%}    {detail}", "dim")

    def info(self, message: str) -> None:
        self._print(f"{self._date}{message}")

    def warn(self, message: str) -> None:
        self._print(f"warning: {self._date}{message}", "yellow")

    def output(self, text: str) -> None:
        sys.stdout.write(text)
        sys.stdout.flush()
