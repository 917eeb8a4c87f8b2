"""Starts a run. One whose data is not there still leaves a record and a report."""

import contextlib
from collections.abc import Iterator

from pipeline_runtime.errors import DataError
from pipeline_runtime.jobs.children import Children
from pipeline_runtime.jobs.context import Reporter
from pipeline_runtime.runner import results
from pipeline_runtime.runs.record import RunOptions
from pipeline_runtime.runs.run import Run
from pipeline_runtime.sources.discovery import Finder
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store


@contextlib.contextmanager
def reporting_absent_data(
    spec: Spec, store: Store, options: RunOptions, **identity: str
) -> Iterator[None]:
    """Around a search for a run's data. `identity` is the run's `run_id` and `actor`."""
    try:
        yield
    except DataError as error:
        with contextlib.suppress(Exception):  # the first error is the one to show
            run = Run.start(spec, store, options, Reporter(), Children(), partitions=(), **identity)
            error.add_note(f"Report: {results.finish(run, error).report}")
        raise


def start_run(
    spec: Spec,
    store: Store,
    options: RunOptions,
    reporter: Reporter,
    children: Children,
    finder: Finder | None = None,
) -> Run:
    """Several runs that share a `finder` look at each day once."""
    with reporting_absent_data(spec, store, options):
        partitions = (finder or Finder(spec, store)).partitions(options.date)
    return Run.start(spec, store, options, reporter, children, partitions=partitions)
