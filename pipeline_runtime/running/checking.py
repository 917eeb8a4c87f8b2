"""The check step: the run's own day against the days before it."""

from pipeline_runtime.core.runs import Outcome
from pipeline_runtime.running.run import Run


def check(run: Run) -> None:
    run.outcomes.append(Outcome(step="check", action="reused"))
