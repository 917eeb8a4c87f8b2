"""`headrace preview`."""

import datetime as dt
import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline_runtime.cli.options import SpecArgument, StoreOption, open_pipeline
from pipeline_runtime.errors import SpecError
from pipeline_runtime.runner.processes.imports import without_pandas

if TYPE_CHECKING:
    from pipeline_runtime.artifacts.partitions import Partition
    from pipeline_runtime.spec import Spec
    from pipeline_runtime.store.store import Store


def preview(
    spec_path: SpecArgument,
    file: Annotated[
        str | None, typer.Option("--file", help="Read this file or folder instead of the source.")
    ] = None,
    limit: Annotated[int, typer.Option("--limit", min=0, help="Rows to show; 0 is all.")] = 10,
    date: Annotated[
        str | None,
        typer.Option(
            "--date",
            metavar="YYYY-MM-DD",
            help="Default: the last day that has data, or the last cut-off that has labels.",
        ),
    ] = None,
    batch: Annotated[
        bool, typer.Option("--batch", help="Show a training batch from a finished run instead.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Show typed rows as JSON Lines, as a run would read them."""
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.spec.dates import parse_date

    spec, opened = open_pipeline(spec_path, store)
    day = parse_date(date) if date else None
    if batch and file:
        raise SpecError("--batch shows stored records, so it can't read a --file. Leave one out.")
    with ConsoleReporter(brief=True) as reporter:
        if batch:
            from pipeline_runtime.planning.catalog import find_dataset
            from pipeline_runtime.runner.processes.children import call_once
            from pipeline_runtime.runner.processes.commands import ShowBatch

            find_dataset(spec, opened, day)  # fail before TensorFlow takes seconds to load
            call_once(spec, opened, reporter, ShowBatch(date=day, limit=limit))
            return
        if spec.entities and not file:
            _show_cutoff(spec, opened, day, limit, reporter.warn)
            return
        with without_pandas():
            from pipeline_runtime.sources.preview import preview as show

            show(
                spec,
                file=file,
                day=day,
                limit=limit,
                output=_write,
                warn=reporter.warn,
                enriching=None if spec.entities else _enriching(spec, opened, file),
            )


def _show_cutoff(
    spec: "Spec", store: "Store", day: dt.date | None, limit: int, warn: Callable[[str], None]
) -> None:
    """By default, the newest cut-off whose labels are known."""
    from pipeline_runtime.planning.point_in_time import last_labelled_day
    from pipeline_runtime.sources.discovery.partitions import Finder
    from pipeline_runtime.sources.preview import json_lines
    from pipeline_runtime.spec.dates import refit_date

    assert spec.entities
    newest = Finder(spec, store, remember=False).newest_day(dt.datetime.now(dt.UTC))
    day = day or refit_date(last_labelled_day(spec.enrichment, newest), spec.entities.every.days)
    if (rows := _enriching(spec, store, None)(day, newest=newest).cutoff()) is None:
        warn(f"No entity is active when {day} begins. Try another --date.")
        return
    _write(json_lines(rows.slice(0, limit or None)))


def _enriching(spec: "Spec", store: "Store", file: str | None) -> Any:
    if not (spec.enrichment.made or spec.where):
        return None
    from pipeline_runtime.features.preview import Previewer

    def left_out(date: dt.date, partitions: Sequence["Partition"]) -> set[str]:
        from pipeline_runtime.runner.processes.children import Children
        from pipeline_runtime.runner.steps.side_run import days_left_out

        with Children() as children:
            return days_left_out(spec, store, children, date, partitions)

    return functools.partial(Previewer, spec, is_scored=bool(file), store=store, left_out=left_out)


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode())  # JSON is UTF-8, whatever the terminal's locale
    sys.stdout.buffer.flush()
