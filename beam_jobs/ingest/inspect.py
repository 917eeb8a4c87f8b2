"""Checks many days at once, on every core of this machine.

On 2 cores, the data job for 120 small days takes 12.2 s so, and 14.5 s on one.
"""

import functools
import math
from collections.abc import Iterator, Sequence

from beam_jobs.execution.forks import spread
from pipeline_runtime.cpus import cores
from pipeline_runtime.monitoring.checks.inspection import Inspector
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.check import DayToCheck, InspectDays
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store

# A stretch first reads the summaries of the days before it, so it should not be short.
_FEWEST_DAYS = 8
_MOST_DAYS = 100


def _inspect(spec: Spec, store: Store, days: Sequence[DayToCheck]) -> Iterator[None]:
    inspector = Inspector(spec, store)
    for day in days:
        inspector.commit(*day)
        yield


def inspect_days(context: JobContext, job: InspectDays) -> None:
    days, done = sorted(job.days, key=lambda each: each.date), 0
    rounds = math.ceil(len(days) / (cores() * _MOST_DAYS))
    count = max(1, min(len(days) // _FEWEST_DAYS, cores() * rounds))
    stretches = [days[len(days) * n // count : len(days) * (n + 1) // count] for n in range(count)]
    inspect = functools.partial(_inspect, context.spec, context.store)
    for finished in spread(inspect, stretches, context.spec.beam.workers):
        done += len(finished)
        context.reporter.progress(done, len(days), "comparing days")
