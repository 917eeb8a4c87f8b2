"""`headrace models`, `promote` and `rollback`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline_runtime.cli.options import (
    JsonOption,
    ReasonOption,
    SpecArgument,
    StoreOption,
    open_pipeline,
)
from pipeline_runtime.cli.tables import print_table, printable
from pipeline_runtime.errors import SpecError

if TYPE_CHECKING:
    from pipeline_runtime.registry.releases import Change
    from pipeline_runtime.spec import Spec
    from pipeline_runtime.store.store import Store

_MODEL_HELP = "An id (its first 4 characters will do), a date, `live`, `previous` or `latest`."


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
    from pipeline_runtime.registry import overview, serving_folder

    if model and history:
        raise SpecError("Give a model or --history, not both.")
    spec, opened = open_pipeline(spec_path, store)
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
    from pipeline_runtime.registry.gate import figures

    return figures(model["metrics"].get("test") or {})


def _at_the_gate(model: dict[str, Any]) -> str:
    """Each model has test days of its own, so only this comparison says which is better."""
    from pipeline_runtime.registry.gate import TITLES, figure

    both = model["comparison"]
    if both is None:
        return f"not compared ({_metrics(model)})" if _metrics(model) else "not compared"
    pairs = (
        f"{TITLES.get(name, name)} {figure(own)} / {figure(both['live'].get(name))}"
        for name, own in list(both["candidate"].items())[:2]
    )
    return ", ".join(pairs)


def _print_models(found: Any) -> None:
    from pipeline_runtime.registry.advice import split_advice

    def note(model: dict[str, Any]) -> str:
        notes = {
            "Checks overridden.": model["override"],
            "Files removed.": not model["path"],
            split_advice(model["reason"])[0]: model["status"] == "held",
        }
        return " ".join(words for words, applies in notes.items() if applies)

    print_table(
        ("MODEL", "DATE", "STATUS", "THIS MODEL / THE LIVE ONE, ON THE SAME ROWS", ""),
        ((m["id"], m["date"], m["status"], _at_the_gate(m), note(m)) for m in found),
    )


def _print_history(found: Any) -> None:
    keys = ("version", "time", "action", "id", "date", "actor", "reason")
    print_table(
        ("VERSION", "TIME", "ACTION", "MODEL", "DATE", "BY", "WHY"),
        ([change[key] for key in keys] for change in found),
    )


def _link(link: Any) -> str:
    new = link["new_partitions"]
    how = "from scratch" if new is None else f"continued with {', '.join(new) or 'no new rows'}"
    return f"{link['id']}, for {link['date']}: {how}"


def _print_lineage(found: Any) -> None:
    override = found["override"]
    changed = [each for each in found["inputs"] if each["state"] != "unchanged"]
    facts = {
        "Model": f"{found['id']}, for {found['date']}: {found['status']}",
        "Verdict": found["reason"],
        "Test metrics": _metrics(found),
        "Registered": f"{found['time']} by {found['actor']}",
        "Started from": found["warm_start"],
        "Chain": "\n".join(map(_link, found["chain"])) if len(found["chain"]) > 1 else None,
        "Overridden": override
        and f"by {override['actor']}: {' '.join(f['message'] for f in override['findings'])}",
        "Excluded": "; ".join(
            dict.fromkeys(
                f"{e['partition']}: {e['reason']}" for e in found["inputs"] if e["reason"]
            )
        ),
        "Files": found["path"] or "removed",
        "Report": found["report"],
        "Versions": ", ".join(f"{name} {each}" for name, each in found["versions"].items()),
        "Data": f"{len(changed):,} of {len(found['inputs']):,} inputs are no longer as they were"
        if changed
        else "unchanged since training",
    }
    lines = [(name, str(value or "").splitlines()) for name, value in facts.items()]
    print_table((), (("" if n else name, e) for name, each in lines for n, e in enumerate(each)))
    print()
    # An image folder has too many files to list. `--json` has them all.
    shown = found["inputs"] if len(found["inputs"]) <= 400 else changed[:400]
    code = [{"partition": "code", "role": "", **each} for each in found["code"]]
    rows = [
        (each["partition"], each["role"], each["state"], (each["sha256"] or "")[:12], each["path"])
        for each in (*shown, *code)
    ]
    print_table(("INPUT", "ROLE", "NOW", "SHA-256", "PATH"), rows)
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
    from pipeline_runtime.artifacts.run_record import current_user
    from pipeline_runtime.registry import entries, promotion
    from pipeline_runtime.registry.advice import split_advice

    spec, opened = open_pipeline(spec_path, store)
    change = promotion.promote(opened, model, actor=current_user(), reason=reason, warn=_warn)
    if change is None:
        print("That model is live already.")
        return
    verdict = entries.verdict_of(opened, change.live.model)
    if verdict and verdict.status == "held" and verdict.held_by in ("gate", None):
        undo = " `headrace rollback` undoes this." if change.replaced else ""
        _warn(f"The gate had refused this model. {split_advice(verdict.reason)[0]}{undo}")
    _announce(spec, opened, change)


def rollback(
    spec_path: SpecArgument,
    to: Annotated[
        str | None,
        typer.Option("--to", metavar="MODEL", help="An earlier live model. Default: the last."),
    ] = None,
    freeze: Annotated[
        bool,
        typer.Option("--freeze/--no-freeze", help="Hold new models until `headrace unfreeze`."),
    ] = True,
    reason: ReasonOption = "",
    store: StoreOption = None,
) -> None:
    """Withdraw the live model, serve the one before it, and freeze."""
    from pipeline_runtime.artifacts.run_record import current_user
    from pipeline_runtime.registry import promotion
    from pipeline_runtime.registry.freeze import current, set_frozen

    spec, opened = open_pipeline(spec_path, store)
    actor = current_user()
    # The freeze comes first, so that no run can publish between the two.
    why = f"rolled back ({reason})" if reason else "rolled back"
    froze = freeze and set_frozen(opened, True, actor=actor, reason=why)
    try:
        change = promotion.rollback(opened, to, actor=actor, reason=reason, warn=_warn)
    except SpecError:
        if froze:
            set_frozen(opened, False, actor=actor, reason="the rollback was refused")
        raise
    _announce(spec, opened, change)
    if not current(opened):
        print("The next run may publish a new model. To prevent that: `headrace freeze`.")


def _warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def _announce(spec: "Spec", store: "Store", change: "Change") -> None:
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.registry import freeze, releases
    from pipeline_runtime.registry.entries import short
    from pipeline_runtime.registry.serving_folder import version_path
    from pipeline_runtime.runner.announce import after_change
    from pipeline_runtime.runner.tracking import track

    replaced = f", in place of {short(change.replaced)}" if change.replaced else ""
    print(f"Model {short(change.live.model)} of {change.live.date} is live{replaced}.")
    print(f"Serving: {version_path(store, change.number)}")
    if freeze.current(store):
        print("Frozen: runs hold their models until `headrace unfreeze`.")
    after_change(spec, store, change, ConsoleReporter())
    if (live := releases.latest(store)) and live.export:
        from pipeline_runtime.runner.processes.children import Children
        from pipeline_runtime.runner.steps.lookups import catch_up

        with Children() as children:
            catch_up(spec, store, change, ConsoleReporter(), children)
    track(spec, store, ConsoleReporter())
