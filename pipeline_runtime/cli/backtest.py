"""`headrace backtest`."""

import os
from typing import Annotated

import typer

from pipeline_runtime.cli.options import JsonOption, SpecArgument, StoreOption, open_pipeline
from pipeline_runtime.cli.tables import print_table
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.store import files


def backtest(
    spec_path: SpecArgument,
    first: Annotated[
        str, typer.Option("--from", metavar="YYYY-MM-DD", help="The first date to train for.")
    ],
    last: Annotated[
        str, typer.Option("--to", metavar="YYYY-MM-DD", help="No later date is trained for.")
    ],
    every: Annotated[str, typer.Option(metavar="DAYS", help="The time between two dates.")] = "7d",
    output: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="For backtest.html. Default: the store's `backtests`."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train as of each date, and score the days up to the next. Nothing is published."""
    from pydantic import TypeAdapter

    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.monitoring.report.backtest import render
    from pipeline_runtime.registry.gate import TITLES, figure, figures
    from pipeline_runtime.runner.backtest import backtest as periods_of
    from pipeline_runtime.runner.experiments import Experiments
    from pipeline_runtime.runner.processes.children import Children
    from pipeline_runtime.spec.dates import days_between, parse_date
    from pipeline_runtime.spec.history import Days

    try:
        step = TypeAdapter(Days).validate_python(every)
    except ValueError:
        raise SpecError(f"--every takes whole days, as in 7d, and not {every!r}.") from None
    if not (dates := days_between(parse_date(first), parse_date(last))[:: step.days]):
        raise SpecError(f"--from {first} is after --to {last}. Swap them.")
    (spec, opened), periods = open_pipeline(spec_path, store), []
    with ConsoleReporter(brief=True) as reporter, Children(keep=True) as children:
        for period in periods_of(Experiments(spec, opened, reporter, children), dates, step):
            periods.append(period)
            outcome = period.error or figures(period.metrics, 2) or "no labelled rows follow it"
            reporter.date_started(None)
            reporter.info(f"[{len(periods)}/{len(dates)}] {period.date} {outcome}")
            if as_json:
                reporter.output(f"{period.model_dump_json(exclude_none=not period.rows)}\n")
        folder = opened.path("backtests", f"{dates[0]}_{dates[-1]}")
        page = files.join(files.resolve(output, os.getcwd()) if output else folder, "backtest.html")
        files.write_bytes(page, render(spec, periods, step).encode(errors="replace"))
        reporter.info(f"Report: {page}")
    if not as_json:
        names = spec.label.metrics
        rows = (
            (
                e.date,
                f"{e.rows:,}" + (f" (days left out: {len(e.left_out)})" if e.left_out else ""),
                *map(figure, [*map(e.metrics.get, names), e.baseline.get(names[0])]),
            )
            for e in periods
        )
        titles = [TITLES[name].upper() for name in names]
        print_table(("DATE", "ROWS", *titles, f"BASELINE {titles[0]}"), rows)
    if failed := [str(each.date) for each in periods if each.error]:
        raise DataError(f"No model could be trained for {', '.join(failed)}. The others are done.")
    if not any(each.rows for each in periods):
        raise DataError(f"No labelled row follows {first} yet. Give earlier dates.")
