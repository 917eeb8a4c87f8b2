"""Arguments and flags that several commands share."""

import datetime as dt
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline_runtime.dates import day_before, parse_date
from pipeline_runtime.errors import SpecError

if TYPE_CHECKING:
    from pipeline_runtime.runs.record import Step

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
UntilOption = Annotated[
    str,
    typer.Option(
        metavar="STEP",
        help="The last step: ingest, check, analyze, materialize, train, verify or publish.",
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


def step_named(name: str) -> "Step":
    from pipeline_runtime.runs.record import STEPS

    for step in STEPS:
        if step == name:
            return step
    raise SpecError(f"{name!r} is not a step. Give --until one of: {', '.join(STEPS)}.")
