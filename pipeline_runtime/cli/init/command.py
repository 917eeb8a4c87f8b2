"""`headrace init`."""

import os
import shlex
import sys
from importlib import resources
from typing import Annotated

import typer

# A copy beside the spec works offline and on any machine. It is hidden, so no source reads it.
_SCHEMA_COPY = ".headrace.schema.json"
_SCHEMA_LINE = f"# yaml-language-server: $schema=./{_SCHEMA_COPY}\n"


def init(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A file, a folder, a pattern or a database URL.")
    ],
    label: Annotated[
        str | None,
        typer.Option("--label", metavar="COLUMN", help="What to predict. Image folders need none."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="SPEC", help="Default: NAME.yaml; - prints it."),
    ] = None,
    query: Annotated[
        str | None, typer.Option("--query", metavar="SQL", help="What to read from a database.")
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            "--encoding", metavar="NAME", help="Of text files. Default: UTF-8, or a guess."
        ),
    ] = None,
) -> None:
    """Draft a commented spec from a sample of the data."""
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.cli.init.draft import draft, suggested_name
    from pipeline_runtime.errors import SpecError
    from pipeline_runtime.store import files

    is_printed = output == "-"
    name = suggested_name(path if is_printed or not output else output)
    target = f"{name}.yaml" if is_printed or not output else output
    if (
        not is_printed
        and os.path.lexists(target)
        and (os.path.isdir(target) or os.path.getsize(target))
    ):
        raise SpecError(f"{target} exists already. Remove it, or give another name with -o.")
    result = draft(path, label, os.path.abspath(target), name, query, encoding)
    with ConsoleReporter() as reporter:
        for warning in result.warnings:
            reporter.warn(warning)
    if is_printed:
        sys.stdout.buffer.write(result.text.encode())
        return
    schema = resources.files("pipeline_runtime.spec").joinpath("schema.json").read_bytes()
    files.write_bytes(os.path.abspath(target), (_SCHEMA_LINE + result.text).encode())
    files.write_bytes(os.path.join(os.path.dirname(os.path.abspath(target)), _SCHEMA_COPY), schema)
    spec, date = shlex.quote(target), f" --date {result.date}" if result.date else ""
    print(f"Wrote {target}. Read it, then:\n  headrace preview {spec}\n  headrace run {spec}{date}")
