"""`headrace doctor`."""

import json
import os
from typing import Annotated

import typer

from pipeline_runtime.cli.options import JsonOption, StoreOption


def doctor(
    spec: Annotated[
        str | None,
        typer.Argument(metavar="[SPEC]", help="Check its interpreters, store and source too."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check each interpreter, the GPU, the store and the source."""
    from pipeline_runtime.cli.doctor.checkup import examine
    from pipeline_runtime.runner.processes.children import Children
    from pipeline_runtime.spec import load_spec

    os.environ.pop("TF_CONFIG", None)  # this machine is checked alone
    findings = []
    with Children() as children:
        for finding in examine(load_spec(spec) if spec else None, store, children):
            findings.append(finding)
            if not as_json:
                print(f"{finding.status:<9}{finding.check:<9}{finding.message}", flush=True)
    is_well = all(finding.status != "failed" for finding in findings)
    if as_json:
        print(json.dumps({"ok": is_well, "checks": [each.model_dump() for each in findings]}))
    raise typer.Exit(0 if is_well else 1)
