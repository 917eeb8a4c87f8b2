"""`headrace backfill`."""

import json
from typing import Annotated, Any

import typer

from pipeline_runtime.cli.options import (
    BeamFlags,
    ForceOption,
    JsonOption,
    SpecArgument,
    StoreOption,
    UntilOption,
)
from pipeline_runtime.errors import DataError, HeadraceError, SpecError


def backfill(
    spec: SpecArgument,
    first: Annotated[str, typer.Option("--from", metavar="YYYY-MM-DD", help="The first date.")],
    last: Annotated[str, typer.Option("--to", metavar="YYYY-MM-DD", help="The last date.")],
    beam_flags: BeamFlags = None,
    until: UntilOption = None,
    publish: Annotated[
        bool, typer.Option("--publish", help="Offer each model to the gate.")
    ] = False,
    force: ForceOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a range of dates. Models are registered, and the live one is left alone."""
    from pipeline_runtime.artifacts.run_record import RunOptions
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.runner.backfill import run_backfill
    from pipeline_runtime.runner.processes.children import Children
    from pipeline_runtime.runner.steps.table import STEPS
    from pipeline_runtime.spec import load_spec
    from pipeline_runtime.spec.dates import days_between, parse_date

    loaded, dates = load_spec(spec), days_between(parse_date(first), parse_date(last))
    if not dates:
        raise SpecError(f"--from {first} is after --to {last}. Swap them.")
    if not loaded.source.is_dated:
        raise SpecError("A backfill needs a dated source: put {date} in `source.path`.")
    shared: dict[str, Any] = {"until": until, "publish": publish, "force": force}
    runs = [
        RunOptions(date=date, backfill=True, beam_flags=tuple(beam_flags or ()), **shared)
        for date in dates
    ]
    failed = []
    with ConsoleReporter(brief=True) as reporter, Children(keep=True) as children:
        results = run_backfill(loaded, loaded.open_store(store), runs, reporter, children)
        for number, (date, result) in enumerate(results, 1):
            if isinstance(result, HeadraceError):
                failed.append(str(date))
                outcome = f"failed: {result}"
                line = json.dumps({"date": str(date), "status": "failed", "reason": str(result)})
            else:
                # The status says what came of the publish step, which may only have registered.
                worked = dict.fromkeys(each.step for each in result.steps if each.action == "ran")
                ran = [step for step in worked if not STEPS[step].publishes]
                outcome = f"{result.status}; ran {', '.join(ran) or 'nothing'}"
                outcome += f". {result.reason}" if result.status == "held" else ""
                line = result.model_dump_json()
            reporter.date_started(None)
            reporter.info(f"[{number}/{len(dates)}] {date} {outcome}")
            if as_json:
                reporter.output(f"{line}\n")
    if failed:
        raise DataError(
            f"{len(failed)} of {len(dates)} dates failed: {', '.join(failed)}. The others are "
            "done. Fix the cause and repeat the command; finished work is reused."
        )
