"""Arguments and flags that several commands share."""

import datetime as dt
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from pipeline_runtime.spec import Spec
    from pipeline_runtime.store.store import Store

SpecArgument = Annotated[str, typer.Argument(metavar="SPEC", help="The pipeline's YAML file.")]
StoreOption = Annotated[
    str | None,
    typer.Option("--store", help="A path or URI that overrides HEADRACE_STORE and the spec."),
]
DateOption = Annotated[
    str | None,
    typer.Option(
        "--date",
        metavar="YYYY-MM-DD",
        help="The last day to read. Default: yesterday, or an undated source's newest day.",
    ),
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


RescoreOption = Annotated[
    bool, typer.Option("--rescore", help="Replace the scores that were delivered for an old date.")
]


def _only_flags(words: list[str] | None) -> list[str] | None:
    if words and not words[0].startswith("--"):
        raise typer.BadParameter(f"{words[0]!r} is not expected here. Beam's flags follow `--`.")
    return words


BeamFlags = Annotated[
    list[str] | None,
    typer.Argument(metavar="[-- BEAM FLAGS]", callback=_only_flags, help="Passed on to Beam."),
]


def open_pipeline(spec_path: str, store: str | None) -> tuple["Spec", "Store"]:
    from pipeline_runtime.spec import load_spec

    spec = load_spec(spec_path)
    return spec, spec.open_store(store)


def run_date(text: str | None, spec: "Spec", store: "Store", *, remember: bool = True) -> dt.date:
    from pipeline_runtime.runner.processes.context import JobContext, Reporter
    from pipeline_runtime.runner.processes.scans import default_date
    from pipeline_runtime.sources.discovery.partitions import Finder
    from pipeline_runtime.spec.dates import parse_date

    if text:
        return parse_date(text)
    now = dt.datetime.now(dt.UTC)
    if remember:
        return default_date(JobContext(spec, store, Reporter()), now)
    return Finder(spec, store, remember=False).default_date(now)
