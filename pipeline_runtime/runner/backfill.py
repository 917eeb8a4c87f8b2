"""Runs a range of dates, oldest first, in child processes that are started once."""

import datetime as dt
from collections.abc import Iterator, Sequence

from pipeline_runtime.artifacts.run_record import RunOptions, RunResult
from pipeline_runtime.errors import DataError, HeadraceError
from pipeline_runtime.monitoring.status.alerts import Backfilled
from pipeline_runtime.runner.announce import after_backfill
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.processes.scans import finder_for
from pipeline_runtime.runner.run import describe
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store


def run_backfill(
    spec: Spec, store: Store, runs: Sequence[RunOptions], reporter: Reporter, children: Children
) -> Iterator[tuple[dt.date, RunResult | HeadraceError]]:
    """Each date's result. Refused data fails its own date alone; any other error ends it all."""
    flags = runs[0].beam_flags if runs else ()
    finder, ended = finder_for(JobContext(spec, store, reporter, flags), children), []
    try:
        for options in runs:
            date = options.date
            reporter.date_started(date)
            try:
                result = execute(start_run(spec, store, options, reporter, children, finder=finder))
            except (SystemExit, KeyboardInterrupt):
                ended.append(Backfilled(date=date, status="killed"))
                raise
            except Exception as error:
                ended.append(Backfilled(date=date, status="failed", reason=describe(error)))
                if not isinstance(error, DataError):
                    raise
                yield date, error
            else:
                ended.append(Backfilled.model_validate(result, from_attributes=True))
                yield date, result
    finally:
        reporter.date_started(None)
        after_backfill(spec, store, ended, reporter)
