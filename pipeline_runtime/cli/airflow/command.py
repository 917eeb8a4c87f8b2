"""`headrace airflow`."""

from typing import Annotated

import typer


def airflow(
    specs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SPEC]...", help="Specs, or folders of them. Default: the demo's flights."
        ),
    ] = None,
    folder: Annotated[
        str, typer.Option("--dir", help="Where Airflow keeps its database, settings and logs.")
    ] = "headrace-airflow",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 8080,
) -> None:
    """Start a local Airflow with a DAG for each spec. Ctrl-C stops it."""
    from pipeline_runtime.cli.airflow.standalone import serve
    from pipeline_runtime.cli.console import ConsoleReporter

    with ConsoleReporter() as reporter:
        serve(specs or [], folder, port, reporter)
