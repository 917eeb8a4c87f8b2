"""`headrace demo`."""

import shlex
import sys
from typing import Annotated

import typer

from pipeline_runtime.cli.options import JsonOption, StoreOption


def demo(
    folder: Annotated[
        str, typer.Option("--dir", help="Where its data, spec and store go.")
    ] = "headrace-demo",
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the whole job on real flight data."""
    from pipeline_runtime.artifacts.run_record import RunOptions
    from pipeline_runtime.cli.demo.flights import DATE, lay_out
    from pipeline_runtime.cli.run import run_and_tell
    from pipeline_runtime.spec import load_spec

    spec = load_spec(lay_out(folder))
    print(f"Will a flight arrive late? Learning from the days up to {DATE}.", file=sys.stderr)
    run_and_tell(spec, spec.open_store(store), RunOptions(date=DATE), as_json)
    path, day = shlex.quote(spec.path), shlex.quote(f"{spec.folder}/flights/2013-07-01.csv")
    print(
        f"\nThe spec is yours to change: {spec.path}\n"
        f"  headrace predict {path} {day}\n"
        f"  headrace plan {path} --date 2013-07-01\n"
        f"  headrace run {path} --date 2013-07-01",
        file=sys.stderr,
    )
