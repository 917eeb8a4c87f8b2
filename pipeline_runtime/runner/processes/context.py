"""What a job in a child process is given, and how anything reports on its work."""

import datetime as dt
from dataclasses import dataclass

from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store


class Reporter:
    """Receives a run's progress and messages. This one drops it; subclasses show or forward it."""

    def date_started(self, date: dt.date | None) -> None:
        """In a backfill: what follows is about this date, or about none."""

    def step_started(self, step: str) -> None:
        """A step of the run begins."""

    def step_finished(self, step: str, ran: int, reused: int, seconds: float) -> None:
        """The step ended well, having made `ran` artifacts and found `reused`."""

    def progress(self, done: float, total: float, detail: str = "") -> None:
        """How far the current step is."""

    def info(self, message: str) -> None:
        """Something that a user wants to read."""

    def warn(self, message: str) -> None:
        """Something that may be wrong. It also goes into the run's record."""

    def output(self, text: str) -> None:
        """A part of the command's result, for standard output."""

    def log(self, line: str) -> None:
        """A line that a child process printed: mostly its libraries' own logs."""


@dataclass(frozen=True)
class JobContext:
    """The first argument of every job. The second is the job itself."""

    spec: Spec
    store: Store
    reporter: Reporter
    beam_flags: tuple[str, ...] = ()

    @property
    def may_be_remote(self) -> bool:
        """Whether Beam jobs may run elsewhere. Only Beam itself can read its flags for certain."""
        beam = self.spec.beam
        return bool(beam.runner != "embedded" or beam.options or self.beam_flags)
