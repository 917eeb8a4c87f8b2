"""The entry point, and the one place where an error is printed."""

import importlib
import os
import pkgutil
import signal
import sys
from typing import Annotated, NoReturn

import typer

import pipeline_runtime.cli
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.secrets import redact
from pipeline_runtime.version import __version__

# `--help` lists these modules' commands first, in the order that a newcomer needs them.
_FIRST = ("demo", "init", "preview", "plan", "run", "backfill", "predict", "status", "models")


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

    found = {each.name: each.ispkg for each in pkgutil.iter_modules(pipeline_runtime.cli.__path__)}
    for name in dict.fromkeys([*(name for name in _FIRST if name in found), *found]):
        if name not in ("app", "console", "__main__"):
            path = f"{name}.command" if found[name] else name
            module = importlib.import_module(f"pipeline_runtime.cli.{path}")
            getattr(module, "register", lambda app: None)(app)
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
