"""`headrace gc`."""

import collections
from typing import Annotated

import typer

from pipeline_runtime.cli.options import SpecArgument, StoreOption, open_pipeline
from pipeline_runtime.cli.tables import print_table
from pipeline_runtime.errors import SpecError


def gc(
    spec_path: SpecArgument,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would be removed, and remove nothing.")
    ] = False,
    older_than: Annotated[
        float, typer.Option("--older-than", metavar="DAYS", min=0, help="Spare what is newer.")
    ] = 30,
    keep: Annotated[
        int, typer.Option("--keep", metavar="N", min=1, help="Rollback targets to spare.")
    ] = 3,
    store: StoreOption = None,
) -> None:
    """Remove old and abandoned artifacts from the store.

    It spares whatever the live model, a rollback target, a running job or history needs.
    """
    from rich.filesize import decimal

    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.monitoring.status.nights import adopt_earlier_runs
    from pipeline_runtime.runner.announce import redraw
    from pipeline_runtime.runner.gc.collector import collect
    from pipeline_runtime.sources.discovery.partitions import Finder

    # Written this way to refuse NaN, which passes the option's `min`.
    if not older_than >= 0:
        raise SpecError("--older-than takes a number of days.")
    spec, opened = open_pipeline(spec_path, store)
    if not dry_run:
        adopt_earlier_runs(opened)
    spared = Finder(spec, opened, remember=False).only_copies()
    found = list(collect(opened, older_than=older_than, keep=keep, dry_run=dry_run, spared=spared))
    if not found:
        print(f"Nothing to remove from {opened.root}.")
        return
    if dry_run:
        print_table(("KIND", "SIZE", "PATH"), ((e.kind, decimal(e.size), e.path) for e in found))
    else:
        redraw(spec, opened, ConsoleReporter())  # it must not link to reports that were deleted
        counts = collections.Counter(each.kind for each in found)
        sizes = {kind: sum(each.size for each in found if each.kind == kind) for kind in counts}
        print_table(
            ("KIND", "COUNT", "SIZE"), ((k, n, decimal(sizes[k])) for k, n in counts.items())
        )
    total = decimal(sum(each.size for each in found))
    print(f"{'Would remove' if dry_run else 'Removed'} {total} from {opened.root}.")
