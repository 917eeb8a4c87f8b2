"""`headrace profile`."""

import json
import os
from typing import Annotated, Any

import typer

from pipeline_runtime.cli.options import JsonOption, SpecArgument, StoreOption, open_pipeline


def as_text(found: dict[str, Any]) -> str:
    lines = ["Rows per second after each stage"]
    for stage, rate in found["rows_per_second"].items():
        cached = found["cached"] and stage in ("shuffle", "batch")
        lines.append(f"  {stage:<20}{rate:>12,}{'  from the cache' if cached else ''}")
    step = found["step_ms"]
    lines += [
        f"Milliseconds per step of {found['batch_size']:,} rows on the {found['device'].upper()}",
        f"  {'real input':<20}{step['real']:>12.2f}  {found['input_wait']:.1%} of it waiting",
    ]
    if step["copied"] != step["repeated"]:
        lines.append(f"  {'one batch, copied':<20}{step['copied']:>12.2f}")
    lines.append(f"  {'one repeated batch':<20}{step['repeated']:>12.2f}")
    lines.append(f"Verdict: {found['verdict']}. {found['advice']}")
    if found["trace"]:
        lines.append(f"Trace for TensorBoard: {found['trace']}")
    return "\n".join(lines)


def profile(
    spec: SpecArgument,
    date: Annotated[
        str | None,
        typer.Option(metavar="YYYY-MM-DD", help="Whose records to read. Default: the latest."),
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.01, help="How long to time each stage.")] = 2,
    trace: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write a TensorBoard trace of ten steps here.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show whether input, copying or the model limits training."""
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.planning.catalog import find_dataset
    from pipeline_runtime.runner.processes.children import call_once
    from pipeline_runtime.runner.processes.commands import Profile
    from pipeline_runtime.spec.dates import parse_date

    parsed, opened = open_pipeline(spec, store)
    day = parse_date(date) if date else None
    find_dataset(parsed, opened, day)  # before any slow import
    if trace:
        trace = os.path.abspath(trace)
        os.makedirs(trace, exist_ok=True)
    os.environ.pop("TF_CONFIG", None)  # this machine is measured alone
    with ConsoleReporter(brief=True) as reporter:
        reporter.step_started("profile")
        found = call_once(parsed, opened, reporter, Profile(date=day, seconds=seconds, trace=trace))
    print(json.dumps(found) if as_json else as_text(found))
