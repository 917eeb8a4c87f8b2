"""A run beside the nightly one, for `preview`, lookups and experiments. It leaves no record."""

import contextlib
import datetime as dt
from collections.abc import Iterator, Sequence

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.run_record import RunOptions, RunRecord, RunRequest, new_run_id
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.run import Run
from pipeline_runtime.runner.steps import check, enrich
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.masking import masked
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store


@contextlib.contextmanager
def side_run(
    spec: Spec,
    store: Store,
    options: RunOptions,
    children: Children,
    partitions: Sequence[Partition],
    reporter: Reporter,
) -> Iterator[Run]:
    now = dt.datetime.now(dt.UTC)
    record = RunRecord(store, new_run_id(now), folder="scratch")
    request = RunRequest(
        id=record.id,
        started=now,
        actor="headrace",
        options=options,
        spec_text=masked(spec.text),
        partitions=tuple(partitions),
    )
    record.begin(request)
    try:
        yield Run(spec, record, reporter, children)
    finally:
        files.remove(record.path())


def inspect(run: Run) -> None:
    """Have the plan know which days, of the source and of the tables, fail their checks."""
    with run.stepping(check.STEP.name) as collect:
        collect(check.inspect_days(run))
        collect(enrich.profile_tables(run))


@contextlib.contextmanager
def checked_run(
    spec: Spec,
    store: Store,
    options: RunOptions,
    children: Children,
    partitions: Sequence[Partition],
) -> Iterator[Run]:
    with side_run(spec, store, options, children, partitions, Reporter()) as run:
        inspect(run)
        yield run


def days_left_out(
    spec: Spec, store: Store, children: Children, date: dt.date, partitions: Sequence[Partition]
) -> set[str]:
    """The keys of those of these partitions that later runs keep out of joins and history."""
    with checked_run(spec, store, RunOptions(date=date), children, partitions) as run:
        plan = run.plan
    is_kept = spec.checks.failed_days == "keep"
    return {str(day) for day in plan.failed_own_checks if not is_kept} | {
        verdict.partition.key
        for name, verdicts in plan.table_verdicts.items()
        for verdict in verdicts.values()
        if verdict.failure and verdict.partition.date
        if spec.table_checks(name).failed_days != "keep"
    }
