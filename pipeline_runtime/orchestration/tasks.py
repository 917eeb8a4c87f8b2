"""What each task does, without Airflow. The tasks of a run share only its record in the store."""

import contextlib
import datetime as dt
from collections.abc import Sequence

from pipeline_runtime.artifacts.run_record import (
    RunOptions,
    RunRecord,
    RunResult,
    StepRecord,
    run_id_for,
)
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.runner import results
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.processes.scans import ClusterScanner, default_date
from pipeline_runtime.runner.run import Run
from pipeline_runtime.runner.start import reporting_absent_data, start_run
from pipeline_runtime.runner.steps.table import FIRST_STEP, steps_of
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.spec import Spec, parse_spec
from pipeline_runtime.spec.dates import day_bounds
from pipeline_runtime.spec.masking import masked, unmasked
from pipeline_runtime.spec.read_options import ReadOptions


class NothingToDo(Exception):
    """The task has no work in this run, and that is no fault."""


def with_default_date(spec: Spec, options: RunOptions) -> RunOptions:
    """For a manual run without a date: an undated source is not taken past its newest row."""
    end = day_bounds(options.date, spec.timezone)[1]
    date = min(default_date(JobContext(spec, spec.open_store(), Reporter()), end), options.date)
    return options.model_copy(update={"date": date})


def is_ready(spec: Spec, options: RunOptions, waited: dt.timedelta, reporter: Reporter) -> bool:
    """Whether the run can start. False asks for another look. A day that never comes raises."""
    tables = (None, *spec.tables)
    return all(_is_ready(spec, table, options, waited, reporter) for table in tables)


def _is_ready(
    spec: Spec, table: str | None, options: RunOptions, waited: dt.timedelta, reporter: Reporter
) -> bool:
    read_options, date = ReadOptions.of_partition(spec, table), options.date
    source, key = read_options.source, f"tables.{table}.source" if table else "source"
    if not (source.is_dated or source.ready_marker) or date in source.exclude:
        return True
    store = spec.open_store()
    with Children() as children:  # with `date_column`, a look may read a whole export
        scanner = ClusterScanner(JobContext(spec, store, reporter), children)
        lack = connect(read_options, SourceCache(store, scanner=scanner)).lacks(date)
    if lack is None:
        return True
    lack = f"in the table {table}, {lack}" if table else lack
    # History that is missing now will not arrive by waiting, and would hold up the other dates.
    patience = 0 if options.backfill else spec.airflow.wait_hours
    if waited < dt.timedelta(hours=patience):
        reporter.info(f"Waiting up to {patience:g} hours for the data of {date}: {lack}.")
        return False
    after = f" after {patience:g} hours" if patience else ""
    missing = f"No data for {date}{after}: {lack}."
    has_snapshots = table in spec.enrichment.joined and spec.enrichment.tables[table].is_snapshots
    if (source.missing_days == "fail" and not has_snapshots) or not source.is_dated:
        raise DataError(
            f"{missing} If it is often late, raise `airflow.wait_hours`; if some days have none, "
            f"set `{key}.missing_days: skip`."
        )
    if spec.window == 1 and not table:
        raise NothingToDo(f"{missing} The spec allows that, and its window holds no other day.")
    reporter.warn(f"{missing} Going on with the rest of the window.")
    return True


def start(
    spec: Spec, options: RunOptions, label: str, actor: str, reporter: Reporter
) -> list[list[str]]:
    """Fix the run's inputs. Returns the partitions for each ingest task."""
    store, run_id = spec.open_store(), run_id_for(label)
    with Children() as children:
        run = start_run(spec, store, options, reporter, children, run_id=run_id, actor=actor)
        for step in steps_of(spec, options.until):
            step.preflight(run)
        if warnings := run.reporter.take_warnings():  # of repairs; the result is made elsewhere
            run.record.add(StepRecord(step=FIRST_STEP.name, warnings=tuple(warnings)))
        partitions = FIRST_STEP.partitions(run)
    keys = [key for key, _ in partitions]
    pending = [key for key, is_done in partitions if not is_done]
    reporter.info(
        f"Date {options.date}. Reads {describe(keys)}; {len(pending)} of {len(keys)} to ingest."
    )
    if warning := spec.airflow.warning:
        reporter.warn(warning)
    # The check holds old partitions to `max_rejected`. A run that stops before it must do so here.
    if not pending and options.until == FIRST_STEP.name:
        return [keys]
    return share_out(pending, spec.airflow.ingest_tasks)


def share_out(keys: Sequence[str], most: int) -> list[list[str]]:
    """At most `most` runs of neighbours, as even as can be."""
    count = min(most, len(keys))
    return [list(keys[len(keys) * n // count : len(keys) * (n + 1) // count]) for n in range(count)]


def describe(keys: Sequence[str]) -> str:
    own = [key for key in keys if "/" not in key]
    tables = dict.fromkeys(key.split("/")[0] for key in keys if "/" in key)
    return ", ".join([*(own if len(own) < 3 else [f"{own[0]} to {own[-1]}"]), *tables])


def resume(spec: Spec, label: str, reporter: Reporter, children: Children) -> Run:
    """The run that `start` recorded, with the spec that it started with."""
    record = RunRecord(spec.open_store(), run_id_for(label))
    first_text = record.request().spec_text
    if first_text != masked(spec.text):
        if (whole := unmasked(first_text, spec.text)) is None:  # its secrets were not kept
            raise SpecError(f"{spec.path} has changed since this run started.")
        reporter.info(
            f"{spec.path} has changed since this run started. The run keeps the old text; "
            "clear it from `wait` to use the new one."
        )
        spec = parse_spec(whole, spec.path)
    return Run(spec, record, reporter, children)


def conclude(run: Run, failed_task: str | None) -> RunResult:
    """Write the result and the report.

    Airflow says which task failed. The record alone can't: a task that was killed leaves none, and
    one ingest task may fail before another ends well.
    """
    if failed_task is None:
        return results.finish(run)
    tries = [each for each in run.record.steps() if each.step == failed_task]
    errors = [each.error for each in (tries if failed_task == FIRST_STEP.name else tries[-1:])]
    unknown = f"The {failed_task} task was stopped before it ended. See its log in Airflow."
    return results.finish(run, HeadraceError(next(filter(None, reversed(errors)), unknown)))


def conclude_unstarted(spec: Spec, options: RunOptions, label: str, actor: str) -> RunResult:
    """For a run whose `wait` task failed. It leaves a result, unless it was stopped."""
    store, run_id = spec.open_store(), run_id_for(label)
    record = RunRecord(store, run_id)
    if (result := record.result()) is None or result.status != "failed":
        with (
            contextlib.suppress(HeadraceError),
            reporting_absent_data(spec, store, options, run_id, actor, Reporter()),
        ):
            raise HeadraceError("The wait task failed. See its log in Airflow.")
    result = record.result()
    assert result
    return result
