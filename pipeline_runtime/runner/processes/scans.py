"""Sends scans of raw data to the Beam runner's workers, so that no one machine reads it all."""

import base64
import datetime as dt
import pickle
from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.sources.discovery.partitions import Finder
from pipeline_runtime.sources.scans import Scan, Scanner, T

_FEWEST_BYTES = 1 << 20  # less is read here before a job would have started


class RunScans(Job[list[Any]]):
    child = "ingest"
    function = "beam_jobs.ingest.scans:run_scans"

    pickled: str  # in base 64


class ClusterScanner(Scanner):
    def __init__(self, context: JobContext, children: Children) -> None:
        self._context, self._children = context, children

    def run(self, scans: Sequence[Scan], returns: type[T]) -> list[T]:
        if not self._context.may_be_remote or sum(each.size for each in scans) < _FEWEST_BYTES:
            return super().run(scans, returns)
        job = RunScans(pickled=base64.b64encode(pickle.dumps(scans)).decode())
        parse = TypeAdapter(returns).validate_python
        return [parse(each) for each in self._children.call(self._context, job)]


def finder_for(context: JobContext, children: Children) -> Finder:
    return Finder(context.spec, context.store, scanner=ClusterScanner(context, children))


def default_date(context: JobContext, now: dt.datetime) -> dt.date:
    """That of a run that is given none, which may take a look at an undated source's rows."""
    with Children() as children:
        return finder_for(context, children).default_date(now)
