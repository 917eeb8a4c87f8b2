"""Arguments and flags that several commands share."""

import datetime as dt
from typing import Annotated

import typer

from pipeline_runtime.dates import day_before, parse_date

SpecArgument = Annotated[str, typer.Argument(metavar="SPEC", help="The pipeline's YAML file.")]
StoreOption = Annotated[
    str | None,
    typer.Option("--store", help="A path or URI that overrides HEADRACE_STORE and the spec."),
]
DateOption = Annotated[
    str | None,
    typer.Option("--date", metavar="YYYY-MM-DD", help="The last day to read. Default: yesterday."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ReasonOption = Annotated[str, typer.Option("--reason", help="Why. It is kept on record.")]
UntilOption = Annotated[
    str | None,
    typer.Option(
        metavar="STEP",
        help="Stop after this step, such as check, materialize or train.",
    ),
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Go on past failed data checks. The override is recorded.")
]


def _only_flags(words: list[str] | None) -> list[str] | None:
    if words and not words[0].startswith("--"):
        raise typer.BadParameter(f"{words[0]!r} is not expected here. Beam's flags follow `--`.")
    return words


BeamFlags = Annotated[
    list[str] | None,
    typer.Argument(metavar="[-- BEAM FLAGS]", callback=_only_flags, help="Passed on to Beam."),
]


def run_date(text: str | None, timezone: str) -> dt.date:
    return parse_date(text) if text else day_before(dt.datetime.now(dt.UTC), timezone)
