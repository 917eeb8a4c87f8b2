"""`headrace explain`."""

import json
import os
import re
import sys
from typing import Annotated, Any

import typer

from pipeline_runtime.cli.options import JsonOption, SpecArgument, StoreOption, open_pipeline
from pipeline_runtime.cli.tables import print_table, printable
from pipeline_runtime.errors import SpecError
from pipeline_runtime.store import files

_WIDEST = 48
_CLASSES_SHOWN = 3


def explain(
    spec_path: SpecArgument,
    row: Annotated[
        str,
        typer.Argument(
            metavar="ROW",
            help="A JSON object (`-` reads one from standard input), FILE:LINE, or FILE for its "
            "first row.",
        ),
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="As in `headrace models`. Give two to see them side by side. Default: the live "
            "model, else the latest.",
        ),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show one row's features, its score, and each column's contribution to that."""
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.registry import entries, releases
    from pipeline_runtime.runner.processes.children import call_once
    from pipeline_runtime.runner.processes.commands import Explain

    spec, opened = open_pipeline(spec_path, store)
    place = parse_row(row)
    names = model or ["live" if releases.latest(opened) else "latest"]
    chosen = [entries.resolve(opened, name) for name in names]
    models = [entries.export_of(opened, entry).fingerprint for entry in chosen]
    with ConsoleReporter() as reporter:
        accounts = call_once(spec, opened, reporter, Explain(models=tuple(models), **place))
    for account, entry in zip(accounts, chosen, strict=True):
        account.update(model=entries.short(entry.model), date=str(entry.date))
    if as_json:
        print(json.dumps(accounts, indent=2))
    else:
        print_accounts(accounts)


def parse_row(row: str) -> dict[str, Any]:
    text = sys.stdin.read() if row == "-" else row
    if row == "-" or text.lstrip().startswith(("{", "[")):
        try:
            values = json.loads(text)
        except ValueError as error:
            raise SpecError(f'The row is not JSON: {error}. Write it as {{"name": 1}}.') from None
        if not isinstance(values, dict):
            raise SpecError('The row must be one JSON object, as in {"name": 1}.')
        return {"values": values, "file": None, "line": None}
    path, line = files.resolve(row, os.getcwd()), None
    if not files.exists(path) and (found := re.fullmatch(r"(.+):(\d+)", path)):
        path, line = found[1], int(found[2])
    if not files.exists(path):
        raise SpecError(f"There is no file {path}. Give a JSON object, FILE or FILE:LINE.")
    return {"values": None, "file": path, "line": line}


def _cell(value: Any) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}..."


def _shown(feature: dict[str, Any]) -> str:
    value = _cell(feature["value"])
    return f"{feature['means']} (id {value})" if feature["means"] else value


def _probability(value: Any) -> str:
    if not isinstance(value, dict):
        return "" if value is None else _cell(value)
    likeliest = sorted(value, key=value.__getitem__, reverse=True)[:_CLASSES_SHOWN]
    return ", ".join(f"{name} {value[name]:.3f}" for name in likeliest)


def print_accounts(accounts: list[dict[str, Any]]) -> None:
    rows = []
    for each in (each for each in accounts if "entity" in each):
        entity = ", ".join(f"{name} {_cell(value)}" for name, value in each["entity"].items())
        print(printable(f"{each['model']}: {entity}, at the cut-off that begins {each['cutoff']}"))
    for name in dict.fromkeys(name for account in accounts for name in account["features"]):
        seen = [account["features"].get(name) for account in accounts]
        raws = (", ".join(map(_cell, each["raw"].values())) for each in seen if each)
        values = ["  ".join([_shown(e), *e["flags"]]) if e else "not used" for e in seen]
        ops = dict.fromkeys(each["op"] for each in seen if each)
        rows.append([name, " / ".join(ops), " / ".join(dict.fromkeys(raws)), *values])
    rows.append([""] * (3 + len(accounts)))
    rows.append(["prediction", "", "", *(_cell(each["prediction"]) for each in accounts)])
    if any("probability" in each for each in accounts):
        rows.append(
            ["probability", "", "", *(_probability(e.get("probability")) for e in accounts)]
        )
    for level in dict.fromkeys(level for each in accounts for level in each.get("quantiles", ())):
        bounds = (each.get("quantiles", {}).get(level) for each in accounts)
        rows.append([f"quantile {level}", "", "", *("" if b is None else _cell(b) for b in bounds)])
    print_table(["FEATURE", "OP", "RAW", *(f"{e['model']} ({e['date']})" for e in accounts)], rows)
    print_contributions(accounts)


def print_contributions(accounts: list[dict[str, Any]]) -> None:
    """The largest first."""
    explained = [each for each in accounts if "contributions" in each]
    sizes = {name: abs(v) for each in explained for name, v in each["contributions"].items()}
    if not sizes:
        return
    rows = [["(base)", *(f"{each['base']:.4g}" for each in explained)]]
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        values = (each["contributions"].get(name) for each in explained)
        rows.append([name, *("not used" if v is None else f"{v:+.4g}" for v in values)])
    print()
    unit = "LOGIT" if "probability" in explained[0] else "PREDICTION"
    print_table([f"CONTRIBUTION TO THE {unit}", *(each["model"] for each in explained)], rows)
