"""Arguments and flags that several commands share."""

from typing import Annotated

import typer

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
