"""`headrace run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from pipeline_runtime.cli.options import (
    BeamFlags,
    DateOption,
    ForceOption,
    JsonOption,
    RescoreOption,
    SpecArgument,
    StoreOption,
    UntilOption,
    open_pipeline,
    run_date,
)
from pipeline_runtime.monitoring.report.notebook import measured

if TYPE_CHECKING:
    from pipeline_runtime.artifacts.run_record import RunOptions, RunResult
    from pipeline_runtime.spec import Spec
    from pipeline_runtime.store.store import Store


def _closing_lines(result: "RunResult") -> list[str]:
    rows = ", ".join(f"{count:,} {name}" for name, count in result.rows if count or name == "read")
    facts = {
        "why": result.reason,
        "rows": rows,
        "excluded": ", ".join(f"{each.date} ({each.rows:,} rows)" for each in result.excluded),
        "test": measured(result.metrics.get("test")),
        "device": result.device,
        "model": result.model,
        "transform": None if result.model else result.transform,
        "live": result.live if result.live != result.model else None,
        "scores": result.scores,
        "report": result.report,
    }
    lines = [f"  {name:<10}{text}" for name, text in facts.items() if text]
    return [f"{result.name} {result.date}: {result.status}", *lines]


def run_and_tell(spec: "Spec", store: "Store", options: "RunOptions", as_json: bool) -> None:
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.runner.execute import execute
    from pipeline_runtime.runner.processes.children import Children
    from pipeline_runtime.runner.start import start_run

    with ConsoleReporter() as reporter, Children() as children:
        result = execute(start_run(spec, store, options, reporter, children))
    print(result.model_dump_json() if as_json else "\n".join(_closing_lines(result)))


def run(
    spec: SpecArgument,
    beam_flags: BeamFlags = None,
    date: DateOption = None,
    until: UntilOption = None,
    publish: Annotated[
        bool, typer.Option(help="Offer the model to the gate, or only register it.")
    ] = True,
    force: ForceOption = False,
    rescore: RescoreOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the pipeline for one date."""
    from pipeline_runtime.artifacts.run_record import RunOptions

    loaded, opened = open_pipeline(spec, store)
    options = RunOptions(
        date=run_date(date, loaded, opened),
        until=until,
        publish=publish,
        force=force,
        rescore=rescore,
        beam_flags=tuple(beam_flags or ()),
    )
    run_and_tell(loaded, opened, options, as_json)
