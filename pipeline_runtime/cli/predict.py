"""`headrace predict`: scores the rows of a file with an exported model."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline_runtime.cli.options import BeamFlags, SpecArgument, StoreOption
from pipeline_runtime.errors import SpecError
from pipeline_runtime.store import files

if TYPE_CHECKING:
    from pipeline_runtime.store.store import Store


def find_export(store: "Store", model: str | None) -> str:
    """The folder that holds saved_model.pb, for what was given as `--model`."""
    from pipeline_runtime.registry import entries
    from pipeline_runtime.registry.live import live_model_path

    if model is None:
        if live := live_model_path(store):
            return live
        raise SpecError(
            f"{store.root} has no live model. Make one with `headrace run`, or choose one that "
            "was held with `--model latest`."
        )
    path = files.resolve(model, os.getcwd()).removesuffix("/saved_model.pb")
    versions = sorted(filter(str.isdecimal, files.names(path)), key=int, reverse=True)
    for folder in (path, *(files.join(path, name) for name in ("saved_model", *versions))):
        if files.exists(files.join(folder, "saved_model.pb")):
            return folder
    if "/" in model:
        raise SpecError(f"{model} holds no saved_model.pb. Check `--model`.")
    return entries.export_of(store, entries.resolve(store, model)).path("saved_model")


def predict(
    spec_path: SpecArgument,
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="Raw rows: a file, folder or pattern, in any format."),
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
        typer.Option(metavar="DIR", help="Score on the Beam runner, and write Parquet here."),
    ] = None,
    keys: Annotated[
        list[str] | None,
        typer.Option("--keys", metavar="A,B", help="Columns to copy into the --output."),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Score a file: one JSON line for each row, in order, or Parquet with --output."""
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.jobs.children import Children
    from pipeline_runtime.jobs.commands import Predict, PredictOnBeam
    from pipeline_runtime.jobs.context import JobContext
    from pipeline_runtime.sources.reading import input_files
    from pipeline_runtime.spec import load_spec

    if output is None and (keys or beam_flags):
        raise SpecError("--keys and Beam's flags belong to --output. Give that a folder.")
    spec = load_spec(spec_path)
    opened = spec.open_store(store)
    input_files(file)  # a wrong path is told at once, not after TensorFlow has loaded
    export, path = find_export(opened, model), files.resolve(file, os.getcwd())
    with ConsoleReporter() as reporter, Children() as children:
        context = JobContext(spec, opened, reporter, tuple(beam_flags or ()))
        if output is None:
            children.call(context, Predict(model=export, path=path))
            return
        # A column's name may hold a comma.
        names = [
            n for key in keys or () for n in ([key] if key in spec.columns else key.split(","))
        ]
        folder, wanted = files.resolve(output, os.getcwd()), tuple(dict.fromkeys(names))
        reporter.step_started("predict")
        job = PredictOnBeam(model=export, path=path, output=folder, keys=wanted)
        rows = children.call(context, job)
    print(f"{rows.scored:,} rows scored and {rows.rejected:,} rejected: {folder}")


def register(app: typer.Typer) -> None:
    app.command()(predict)
