"""`headrace init`."""

import datetime as dt
import os
import re
import shlex
import sys
from importlib import resources
from typing import Annotated, Any

import typer

from pipeline_runtime.errors import SpecError

# A copy beside the spec works offline and on any machine. It is hidden, so no source reads it.
_SCHEMA_COPY = ".headrace.schema.json"
_SCHEMA_LINE = f"# yaml-language-server: $schema=./{_SCHEMA_COPY}\n"


def _flag(name: str, value: str, words: str) -> Any:
    return typer.Option(name, metavar=value, help=words)


def _days(flag: str, text: str | None) -> dt.timedelta:
    from pipeline_runtime.spec.history import MOST_DAYS

    if not (found := re.fullmatch(r"(\d+)d?", text or "")) or not 1 <= int(found[1]) <= MOST_DAYS:
        raise SpecError(f"Give {flag} whole days from 1d to {MOST_DAYS}d, as in {flag} 7d.")
    return dt.timedelta(days=int(found[1]))


def init(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="A file, folder, pattern or database URL. With --entity, also related tables.",
        ),
    ],
    label: Annotated[
        str | None,
        typer.Option(
            "--label",
            metavar="COLUMN",
            help="What to predict. With --entity, a SQL expression. Image folders need none.",
        ),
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
    entity: Annotated[str | None, _flag("--entity", "COLUMN", "Whose events these are.")] = None,
    span: Annotated[
        str | None, _flag("--next", "DAYS", "The span to predict, such as 28d.")
    ] = None,
    stat: Annotated[str | None, _flag("--stat", "NAME", "What to take of --label in it.")] = None,
    recommend: Annotated[
        str | None, _flag("--recommend", "COLUMN", "The item to recommend.")
    ] = None,
    series: Annotated[str | None, _flag("--series", "COLUMNS", "What names each series.")] = None,
    horizon: Annotated[str | None, _flag("--horizon", "DAYS", "How far ahead, such as 7d.")] = None,
    time: Annotated[str | None, _flag("--time", "COLUMN", "The time, if several could be.")] = None,
    joins: Annotated[
        list[str] | None,
        _flag("--join", "TABLE=COLUMN", "The column to join it by, if several could."),
    ] = None,
) -> None:
    """Draft a commented spec from a sample of the data."""
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.cli.init.draft import draft, of_events, of_series, suggested_name
    from pipeline_runtime.cli.init.events import Asked
    from pipeline_runtime.store import files

    is_printed = output == "-"
    name = suggested_name(paths[0] if is_printed or not output else output)
    target = f"{name}.yaml" if is_printed or not output else output
    if (
        not is_printed
        and os.path.lexists(target)
        and (os.path.isdir(target) or os.path.getsize(target))
    ):
        raise SpecError(f"{target} exists already. Remove it, or give another name with -o.")
    place = os.path.abspath(target), name, query, encoding
    if entity and not (series or horizon):
        if recommend and (label or stat):
            raise SpecError("--recommend takes the place of --label and --stat. Leave those out.")
        pairs = {table: column for table, _, column in (e.partition("=") for e in joins or ())}
        asked = Asked(entity, _days("--next", span), label, stat, recommend, time, pairs)
        result = of_events(paths, asked, *place)
    elif entity or span or stat or recommend or joins or len(paths) > 1:
        raise SpecError(
            "--next, --stat, --recommend, --join and several paths go with --entity, and --series "
            "and --horizon do not."
        )
    elif series or horizon or time:
        if not (series and label):
            raise SpecError("A forecast needs --label, --series and --horizon.")
        keys = [each.strip() for each in series.split(",")]
        result = of_series(paths[0], label, keys, _days("--horizon", horizon), time, *place)
    else:
        result = draft(paths[0], label, *place)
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
