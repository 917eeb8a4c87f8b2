"""The entry point, and the one place where an error is printed."""

import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from pipeline_runtime.cli import (
    backfill,
    backtest,
    explain,
    gc,
    models,
    plan,
    predict,
    preview,
    profile,
    run,
    serve,
    service,
    status,
    tune,
)
from pipeline_runtime.cli.airflow.command import airflow
from pipeline_runtime.cli.demo.command import demo
from pipeline_runtime.cli.doctor.command import doctor
from pipeline_runtime.cli.init.command import init
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.secrets import redact
from pipeline_runtime.version import __version__

# In the order that a newcomer needs them. Each imports its work when it is called, which takes
# `--help` from 0.7 s to 0.1 s.
_COMMANDS = (
    demo,
    init,
    preview.preview,
    plan.plan,
    run.run,
    backfill.backfill,
    predict.predict,
    backtest.backtest,
    tune.tune,
    status.status,
    status.dashboard,
    status.freeze,
    status.unfreeze,
    models.models,
    models.promote,
    models.rollback,
    airflow,
    doctor,
    explain.explain,
    gc.gc,
    profile.profile,
    serve.serve,
    service.assist,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"headrace {__version__}")
        raise typer.Exit


def build_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )

    @app.callback()
    def headrace(
        version: Annotated[
            bool,
            typer.Option("--version", callback=_print_version, is_eager=True, help="Print it."),
        ] = False,
    ) -> None:
        """Dated raw data in, a verified model out. Start with `headrace demo`."""

    for command in _COMMANDS:
        app.command()(command)
    app.add_typer(service.app, name="service")
    return app


def _fail(error: Exception, message: str, status: int) -> NoReturn:
    lines = [f"error: {message}", *getattr(error, "__notes__", ())]
    print(redact("\n".join(lines)), file=sys.stderr)
    sys.exit(status)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        build_app()(prog_name="headrace")
    except HeadraceError as error:
        _fail(error, str(error), error.exit_status)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(error, f"{error}. Finished work is kept; fix the cause and run again.", 1)
