"""`headrace models`, `promote` and `rollback`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline_runtime.cli.options import JsonOption, SpecArgument, StoreOption
from pipeline_runtime.cli.tables import print_table, printable

if TYPE_CHECKING:
    from pipeline_runtime.registry.history import Change
    from pipeline_runtime.store.store import Store

_MODEL_HELP = "An id (its first 4 characters will do), a date, `live`, `previous` or `latest`."
ReasonOption = Annotated[str, typer.Option("--reason", help="Why. It is kept in the history.")]


def register(app: typer.Typer) -> None:
    for command in (models, promote, rollback):
        app.command()(command)


def models(
    spec_path: SpecArgument,
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help=f"Show its lineage. {_MODEL_HELP}")
    ] = None,
    history: Annotated[
        bool, typer.Option("--history", help="Who changed the live model, when and why.")
    ] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the registered models, or show where one came from."""
    from pipeline_runtime.errors import SpecError
    from pipeline_runtime.registry import overview, serving_folder
    from pipeline_runtime.spec import load_spec

    if model and history:
        raise SpecError("Give a model or --history, not both.")
    spec = load_spec(spec_path)
    opened = spec.open_store(store)
    serving_folder.recover_history(opened, _warn)
    found: Any
    if model:
        found, show = overview.describe_model(spec, opened, model), _print_lineage
    elif history:
        found, show = overview.list_changes(opened), _print_history
    else:
        found, show = overview.list_models(opened), _print_models
    if as_json:
        print(json.dumps(found, indent=2))
    elif found:
        show(found)
    else:
        print(f"No model {'has been live' if history else 'is registered'} in {opened.root} yet.")


def _metrics(model: dict[str, Any]) -> str:
    from pipeline_runtime.registry.gate import TITLES, figure

    test = model["metrics"].get("test") or {}
    return ", ".join(f"{TITLES.get(name, name)} {figure(value)}" for name, value in test.items())


def _print_models(found: Any) -> None:
    def note(model: dict[str, Any]) -> str:
        notes = ["checks overridden"] * bool(model["override"]) + ["files removed"] * (
            not model["path"]
        )
        return ", ".join(notes)

    print_table(
        ("MODEL", "DATE", "STATUS", "TEST METRICS", ""),
        ((m["id"], m["date"], m["status"], _metrics(m), note(m)) for m in found),
    )


def _print_history(found: Any) -> None:
    keys = ("version", "time", "action", "id", "date", "actor", "reason")
    print_table(
        ("VERSION", "TIME", "ACTION", "MODEL", "DATE", "BY", "WHY"),
        ([change[key] for key in keys] for change in found),
    )


def _print_lineage(found: Any) -> None:
    override = found["override"]
    changed = [each for each in found["inputs"] if each["state"] != "unchanged"]
    facts = {
        "Model": f"{found['id']}, for {found['date']}: {found['status']}",
        "Verdict": found["reason"],
        "Test metrics": _metrics(found),
        "Registered": f"{found['time']} by {found['actor']}",
        "Started from": found["warm_start"],
        "Overridden": override
        and f"by {override['actor']}: {' '.join(f['message'] for f in override['findings'])}",
        "Files": found["path"] or "removed",
        "Report": found["report"],
        "Versions": ", ".join(f"{name} {each}" for name, each in found["versions"].items()),
        "Data": f"{len(changed):,} of {len(found['inputs']):,} inputs are no longer as they were"
        if changed
        else "unchanged since training",
    }
    print_table((), ((name, value) for name, value in facts.items() if value))
    print()
    # An image folder has too many files to list. `--json` has them all.
    shown = found["inputs"] if len(found["inputs"]) <= 400 else changed[:400]
    print_table(
        ("INPUT", "ROLE", "NOW", "SHA-256", "PATH"),
        [
            (
                each["partition"],
                each["role"],
                each["state"],
                (each["sha256"] or "")[:12],
                each["path"],
            )
            for each in (*shown, *({"partition": "code", "role": "", **c} for c in found["code"]))
        ],
    )
    print(f"\n{printable(found['spec_path'])}, as it was:")
    for line in found["spec"].splitlines():
        print(f"  {printable(line)}")


def promote(
    spec_path: SpecArgument,
    model: Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL_HELP)],
    reason: ReasonOption = "",
    store: StoreOption = None,
) -> None:
    """Make a registered model live, whatever the gate said of it."""
    from pipeline_runtime.registry import promotion
    from pipeline_runtime.runs.record import current_user
    from pipeline_runtime.spec import load_spec

    opened = load_spec(spec_path).open_store(store)
    change = promotion.promote(opened, model, actor=current_user(), reason=reason, warn=_warn)
    print(_outcome(opened, change) if change else "That model is live already.")


def rollback(
    spec_path: SpecArgument,
    to: Annotated[
        str | None,
        typer.Option("--to", metavar="MODEL", help="An earlier live model. Default: the last."),
    ] = None,
    reason: ReasonOption = "",
    store: StoreOption = None,
) -> None:
    """Withdraw the live model, and serve the one before it."""
    from pipeline_runtime.registry import promotion
    from pipeline_runtime.runs.record import current_user
    from pipeline_runtime.spec import load_spec

    opened = load_spec(spec_path).open_store(store)
    print(
        _outcome(
            opened, promotion.rollback(opened, to, actor=current_user(), reason=reason, warn=_warn)
        )
    )


def _warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def _outcome(store: "Store", change: "Change") -> str:
    from pipeline_runtime.registry.entries import short
    from pipeline_runtime.registry.serving_folder import version_path

    replaced = f", in place of {short(change.replaced)}" if change.replaced else ""
    return (
        f"Model {short(change.live.model)} of {change.live.date} is live{replaced}.\n"
        f"Serving: {version_path(store, change.number)}"
    )
