"""Runs scans of raw data as a Beam job."""

import base64
import functools
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

from beam_jobs.execution.chain import Result, Task, run_tasks
from beam_jobs.execution.forks import spread
from beam_jobs.execution.runners import Runner
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.processes.scans import RunScans
from pipeline_runtime.sources.scans import Scan, Scanner, T

# Dataflow, Flink and Spark take minutes to start a job. One machine reads this much sooner.
_FEWEST_BYTES_FOR_A_SERVICE = 2 << 30


def _numbered(numbered: tuple[int, Scan]) -> Iterator[Result[Any]]:
    number, scan = numbered
    yield str(number), scan()


class BeamScanner(Scanner):
    def __init__(self, context: JobContext) -> None:
        self._context = context

    def run(self, scans: Sequence[Scan], returns: type[T]) -> list[T]:
        runner, size = Runner.of(self._context), sum(each.size for each in scans)
        if runner.is_embedded or (runner.name != "dask" and size < _FEWEST_BYTES_FOR_A_SERVICE):
            return [value for ((_, value),) in spread(_numbered, enumerate(scans), runner.threads)]
        tasks = [Task(functools.partial(_numbered, each)) for each in enumerate(scans)]
        results = run_tasks(self._context, "scan", tasks, returns=returns)
        return [results[str(number)] for number in range(len(scans))]


def run_scans(context: JobContext, job: RunScans) -> list[Any]:
    return BeamScanner(context).run(pickle.loads(base64.b64decode(job.pickled)), object)
