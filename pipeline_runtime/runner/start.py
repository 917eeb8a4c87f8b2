"""Starts a run. One whose data is not there still leaves a record and a report."""

import contextlib
import datetime as dt
from collections.abc import Iterator, Sequence

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.run_record import (
    RunOptions,
    RunRecord,
    RunRequest,
    current_user,
    new_run_id,
)
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.registry import serving_folder
from pipeline_runtime.registry.live import warm_start_model
from pipeline_runtime.runner import results
from pipeline_runtime.runner.announce import before_run
from pipeline_runtime.runner.closing import close_store
from pipeline_runtime.runner.parents import find_parents
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.processes.scans import finder_for
from pipeline_runtime.runner.repair import repair
from pipeline_runtime.runner.run import Run
from pipeline_runtime.runner.steps.table import steps_of
from pipeline_runtime.sources.discovery.partitions import Finder
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.masking import masked
from pipeline_runtime.spec.user_code import code_digests
from pipeline_runtime.store.store import Store


def _begin(
    spec: Spec,
    store: Store,
    options: RunOptions,
    partitions: Sequence[Partition],
    run_id: str | None,
    actor: str | None,
) -> RunRecord:
    now = dt.datetime.now(dt.UTC)
    user_files = (spec.model.file, spec.preprocessing.file if spec.preprocessing else None)
    request = RunRequest(
        id=run_id or new_run_id(now),
        started=now,
        actor=actor or current_user(),
        orchestrated=run_id is not None,
        options=options,
        spec_text=masked(spec.text),
        partitions=tuple(partitions),
        code={file: code_digests(file) for file in user_files if file},
        warm_start=warm_start_model(spec, store, options),
        parents=find_parents(spec, store, options),
    )
    record = RunRecord(store, request.id)
    record.begin(request)
    return record


@contextlib.contextmanager
def reporting_absent_data(
    spec: Spec,
    store: Store,
    options: RunOptions,
    run_id: str | None,
    actor: str | None,
    reporter: Reporter,
) -> Iterator[None]:
    """Around a search for a run's data."""
    try:
        yield
    except (HeadraceError, OSError) as error:
        with contextlib.suppress(Exception):  # the first error is the one to show
            record = _begin(spec, store, options, (), run_id, actor)
            results.finish_failed(Run(spec, record, reporter, Children()), error)
        raise


def start_run(
    spec: Spec,
    store: Store,
    options: RunOptions,
    reporter: Reporter,
    children: Children,
    *,
    finder: Finder | None = None,
    run_id: str | None = None,
    actor: str | None = None,
) -> Run:
    """Fix the run's inputs and record it. Another process goes on with `Run(spec, record)`.

    Several runs that share a `finder` look at each day once. A run with a `run_id` is Airflow's.
    """
    steps_of(spec, options.until)  # a misspelt step is refused before any file is read
    # Finding the partitions may already copy rows into the store.
    close_store(spec, store, (), reporter)
    before_run(spec, store, reporter)
    with reporting_absent_data(spec, store, options, run_id, actor, reporter):
        context = JobContext(spec, store, reporter, options.beam_flags)
        partitions = (finder or finder_for(context, children)).partitions(
            options.date, is_backfill=options.backfill
        )
    close_store(spec, store, partitions, reporter)
    repairs: list[str] = []
    # Go on if the repair fails: this run's model may replace the damaged one.
    with contextlib.suppress(HeadraceError):
        serving_folder.repair(store, repairs.append)
    run = Run(spec, _begin(spec, store, options, partitions, run_id, actor), reporter, children)
    # The record's copy has the secrets in its Beam flags masked.
    run.options = options
    for message in repairs:
        run.reporter.warn(message)
    results.record_night(run)
    try:
        repair(run)
        run.record_needs()
    except Exception as error:
        results.finish_failed(run, error)
        raise
    return run
