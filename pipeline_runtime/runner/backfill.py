"""Runs a range of dates, oldest first, in child processes that are started once."""

import datetime as dt
from collections.abc import Iterator, Sequence

from pipeline_runtime.errors import DataError, HeadraceError
from pipeline_runtime.jobs.children import Children
from pipeline_runtime.jobs.context import Reporter
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.runs.record import RunOptions, RunResult
from pipeline_runtime.sources.discovery import Finder
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store


def run_backfill(
    spec: Spec, store: Store, runs: Sequence[RunOptions], reporter: Reporter, children: Children
) -> Iterator[tuple[dt.date, RunResult | HeadraceError]]:
    """Each date's result. Refused data fails its own date alone; any other error ends it all."""
    finder = Finder(spec, store)
    for options in runs:
        try:
            run = start_run(spec, store, options, reporter, children, finder=finder)
            yield options.date, execute(run)
        except DataError as error:
            yield options.date, error
