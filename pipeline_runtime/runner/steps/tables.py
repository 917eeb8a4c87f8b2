"""What the enrich step does about the tables: it stops for a broken one, and records good ones."""

from pipeline_runtime.errors import DataError
from pipeline_runtime.planning.overrides import Override
from pipeline_runtime.runner.run import Run
from pipeline_runtime.sources.discovery.table_versions import FIRST, TableVersions

_SHOWN = 4  # the most failed days of one table that get a warning


def hold_tables(run: Run) -> Override | None:
    """Stop the run if one of tonight's tables fails, or record that it was forced past that."""
    plan, override = run.plan, None
    for name, verdicts in plan.table_verdicts.items():
        failed = [
            each.failure for day, each in verdicts.items() if each.failure and day != plan.date
        ]
        fate = "kept" if run.spec.table_checks(name).failed_days == "keep" else "left out"
        if failed and run.spec.table_checks(name).failed_days == "stop" and not run.options.force:
            raise DataError(
                f"{failed[-1]} `failed_days` is `stop`, so fix that day, or run it with --force."
            )
        for failure in failed[-_SHOWN:]:
            run.reporter.warn(f"{failure} That day is {fate}. Run it with --force to accept it.")
    for verdict in plan.own_table_verdicts:
        stops = tuple(each for each in verdict.findings if each.level == "stop")
        for finding in (each for each in verdict.findings if each.level == "warn"):
            run.reporter.warn(finding.message)
        if not stops:
            continue
        if not run.options.force:
            raise DataError(
                "\n  ".join(
                    [f"The data of {plan.date} failed its checks.", *(e.message for e in stops)]
                )
                + "\nThe live model keeps its last good lookups. Fix the table and run again. If "
                f"the change is real, run with --force, or loosen `{stops[0].key}`."
            )
        override = run.accept(verdict.partition, stops)
        for finding in stops:
            run.warn_overridden(finding.message)
    return override


def record_versions(run: Run) -> None:
    """A backfill is run long after its date, so it can't say what an undated table held then."""
    for partition in () if run.options.backfill else run.request.partitions:
        name, version = partition.table, partition.version
        if not (name and version and partition.key == partition.unversioned_key):
            continue
        TableVersions(run.spec, name, run.store).record(partition, run.plan.date)
        if version.is_new and (day := max(version.seen_after, default=FIRST)) > FIRST:
            run.reporter.info(
                f"The table {name} has changed. Rows up to {day} keep the version of their own "
                f"time. If the change corrects it, set `tables.{name}.changes: corrections`."
            )
