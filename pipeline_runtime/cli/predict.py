"""`headrace predict`: scores the rows of a file with an exported model."""

import enum
import os
import shutil
import sys
import tempfile
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline_runtime.cli.options import BeamFlags, SpecArgument, StoreOption, open_pipeline
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.store import files

if TYPE_CHECKING:
    from pipeline_runtime.spec import Spec


class Format(enum.StrEnum):
    jsonl = "jsonl"
    csv = "csv"
    parquet = "parquet"


def _keys(spec: "Spec", given: list[str] | None, with_model: bool) -> tuple[str, ...]:
    known = {*spec.columns, *spec.keys}  # a column's name may hold a comma
    names = [n for key in given or () for n in ([key] if key in known else key.split(","))]
    keys = tuple(dict.fromkeys(filter(None, names))) if given else spec.keys
    if with_model and "model" in keys:
        raise SpecError("--with-model adds a column `model`, so no key can have that name.")
    return keys


def _standard_input(folder: str) -> str:
    """As a file, since readers look at a file more than once. Its name gives its format."""
    from pipeline_runtime.sources.formats import readers
    from pipeline_runtime.sources.reader import input_files

    with open(path := os.path.join(folder, "stdin"), "wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    if not os.path.getsize(path):
        raise SpecError("Standard input is empty. Pipe rows into it, or give a file.")
    kind = readers.guess(input_files(path)[0])
    os.rename(path, named := f"{path}.{'png' if kind == 'images' else kind}")
    return named


def predict(
    spec_path: SpecArgument,
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="Raw rows: a file, folder or pattern, or - for standard input."
        ),
    ],
    beam_flags: BeamFlags = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            metavar="DIR",
            help="An export's folder, or a model's id or date. Default: the live model.",
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="One file, if it ends in .csv or .jsonl or --format is given. Otherwise a folder "
            "of Parquet files, which the Beam runner writes.",
        ),
    ] = None,
    output_format: Annotated[
        Format | None, typer.Option("--format", help="Of the output. Default: jsonl.")
    ] = None,
    keys: Annotated[
        list[str] | None,
        typer.Option(
            "--keys", metavar="A,B", help="Columns to copy beside the scores. Default: `keys`."
        ),
    ] = None,
    with_model: Annotated[
        bool, typer.Option("--with-model", help="Add the model's id to each row.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add `base` and each column's `contributions`.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Score a file: one row of output for each of its rows, in order."""
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.registry.locating import find_export
    from pipeline_runtime.runner.processes.children import Children
    from pipeline_runtime.runner.processes.commands import Predict, PredictOnBeam
    from pipeline_runtime.runner.processes.context import JobContext
    from pipeline_runtime.sources.reader import input_files
    from pipeline_runtime.spec.score import format_of

    named = format_of(output or "")
    # As in Spark, a folder of Parquet files may be called scores.parquet.
    on_beam = output is not None and output_format is None and named in (None, "parquet")
    kind = str(output_format or named or "jsonl")
    if beam_flags and not on_beam:
        raise SpecError("Beam's flags belong to --output. Give that a folder.")
    if kind == "parquet" and output is None:
        raise SpecError("--format parquet needs a file to write. Give it as --output.")
    spec, opened = open_pipeline(spec_path, store)
    wanted = _keys(spec, keys, with_model)
    target = files.resolve(output, os.getcwd()) if output else None
    # A wrong path is told at once, not after TensorFlow has loaded.
    if file != "-" and target in [each.path for each in input_files(file)]:
        raise SpecError(f"{output} holds the rows to score. Give --output another file.")
    export = find_export(opened, model)
    with (
        tempfile.TemporaryDirectory(prefix="headrace-") as scratch,
        ConsoleReporter() as reporter,
        Children() as children,
    ):
        context = JobContext(spec, opened, reporter, tuple(beam_flags or ()))
        children.prepare(spec, PredictOnBeam if on_beam else Predict)
        path = _standard_input(scratch) if file == "-" else files.resolve(file, os.getcwd())
        job: Predict | PredictOnBeam = Predict(
            model=export,
            path=path,
            keys=wanted,
            with_model=with_model,
            explain=explain,
            format=kind,
            output=target,
        )
        if on_beam:
            job = PredictOnBeam.model_validate(job.model_dump())
        if target:
            reporter.step_started("predict")
        rows = children.call(context, job)
    if target:
        print(f"{rows.scored:,} rows scored and {rows.rejected:,} rejected: {target}")
    total = rows.scored + rows.rejected
    key, source = "source", spec.source
    if spec.score and spec.score.source and spec.score.source.max_rejected is not None:
        key, source = "score.source", spec.score.source
    if rows.rejected > (allowed := source.allowed_rejects(total)):
        raise DataError(
            f"{rows.rejected:,} of {total:,} rows were rejected, and {allowed:,} are allowed. "
            f"Each has its reason in `error`. Fix the data, or raise `{key}.max_rejected`."
        )
