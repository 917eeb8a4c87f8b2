"""Processes that help a trainer: `headrace service` reads for it, `headrace assist` trains."""

import functools
import os
import sys
from typing import Annotated

import typer

from pipeline_runtime.cli.options import SpecArgument, StoreOption, open_pipeline
from pipeline_runtime.errors import SpecError

app = typer.Typer(no_args_is_help=True, help="Start a part of the tf.data service.")

_Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to serve on; 0 picks one.")]
_Host = Annotated[
    str | None,
    typer.Option(
        help="The name by which other machines reach this one. It opens the port on every "
        "interface, with no password: anyone who can connect can run code. Default: loopback only."
    ),
]


def _serve(port: int, host: str | None, dispatcher: str | None) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    try:
        from pipeline_runtime.input_pipeline.service import run_server
    except ModuleNotFoundError as error:
        raise SpecError(
            f"{sys.executable} has no {error.name}. Install the `train` extra."
        ) from None
    run_server(port, host, dispatcher, functools.partial(print, flush=True))


@app.command()
def dispatcher(port: _Port = 5050, host: _Host = None) -> None:
    """Hand out shards to workers. Point `training.data_service` at it."""
    _serve(port, host, None)


@app.command()
def worker(
    dispatcher: Annotated[
        str, typer.Argument(metavar="DISPATCHER", help="As in grpc://HOST:5050.")
    ],
    port: _Port = 0,
    host: _Host = None,
) -> None:
    """Read and parse shards. It needs the store at the same path as the trainer."""
    from pipeline_runtime.spec.training import service_address

    try:
        address = service_address(dispatcher)
    except ValueError as error:
        raise SpecError(f"{dispatcher!r} is no address: {error}.") from None
    _serve(port, host, address)


def assist(spec: SpecArgument, store: StoreOption = None) -> None:
    """Train as one of the workers in TF_CONFIG, while the chief does `headrace run`."""
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.runner.processes.children import call_once
    from pipeline_runtime.runner.processes.commands import Assist
    from pipeline_runtime.runner.processes.tf_config import this_task

    parsed, opened = open_pipeline(spec, store)
    task = this_task()
    if task is None or not task.index:
        raise SpecError(
            "`assist` needs a TF_CONFIG that names a worker other than the chief. The chief, "
            "which is the first worker, does `headrace run`."
        )
    with ConsoleReporter(brief=True) as reporter:
        reporter.step_started("assist")
        reporter.info(f"Worker {task.index}: waiting for the chief at {task.addresses[0]}.")
        model = call_once(parsed, opened, reporter, Assist())
        reporter.info(f"Done. The chief stores model {model[:12]}.")
