"""`headrace status`, `dashboard`, `freeze` and `unfreeze`."""

import datetime as dt
import json
import textwrap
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

if TYPE_CHECKING:
    from pipeline_runtime.monitoring.status.state import State
    from pipeline_runtime.spec import Spec
    from pipeline_runtime.store.store import Store

NEEDS_ATTENTION = 4  # the exit status
_REASON_WIDTH = 100


def status(
    spec_path: SpecArgument,
    nights: Annotated[int, typer.Option(min=1, help="How many nights to list.")] = 14,
    notify: Annotated[
        bool, typer.Option("--notify", help="Also send each alert that has not been sent yet.")
    ] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what is live, the last nights, and what needs attention (then the exit status is 4)."""
    from pipeline_runtime.monitoring.status.state import State

    spec, opened = open_pipeline(spec_path, store)
    state = State.read(spec, opened, dt.datetime.now(dt.UTC), nights)
    found = state.as_json(nights)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        _print_state(state, found)
    if notify:
        from pipeline_runtime.cli.console import ConsoleReporter
        from pipeline_runtime.runner.announce import tell

        tell(spec, state.store, ConsoleReporter(), state.attention())
    if found["attention"]:
        raise typer.Exit(NEEDS_ATTENTION)


def _why(night: dict[str, Any]) -> str:
    if night["standing"] != night["status"]:
        return f"Its model, {night['model']}, was {night['status']} and then {night['standing']}."
    return night["reason"] or ""


def _facts(state: "State") -> dict[str, str]:
    from pipeline_runtime.monitoring.status import ages
    from pipeline_runtime.registry.advice import promote_command
    from pipeline_runtime.registry.entries import short
    from pipeline_runtime.registry.gate import figures

    facts = {"Live": "none"}
    if state.live:
        live = state.live.live
        old = ages.words(ages.since(state.spec, live.date, state.now))
        facts["Live"] = f"{short(live.model)}, of {live.date} ({old} old)"
        if state.lookups_date:
            facts["Lookups"] = f"of {state.lookups_date}"
        if state.spec.source.is_dated:
            facts["Measured"] = f"{short(live.model)} has not been measured yet"
    for day in state.monitored[:1]:
        own = day.scoring.day
        metrics = figures(own.metrics, most=2)
        rows = "entities at the cut-off" if state.spec.entities else "rows"
        words = f"{short(day.model)}: {metrics}, on the {own.rows:,} {rows} of {day.date}"
        facts["Measured" if state.measured else "Before it"] = words
    if state.freeze:
        facts["Frozen"] = state.freeze.words
    if (night := state.waiting) and night.model:
        promote = promote_command(state.spec, night.model)
        facts["Waiting"] = f"The model of {night.date} passed. To serve it: {promote}"
    return facts


def _print_state(state: "State", found: dict[str, Any]) -> None:
    facts = _facts(state)
    print_table((), [*facts.items(), ("Dashboard", found["dashboard"] or "not written yet")])
    print()
    if not found["nights"]:
        print(f"Nothing has been run in {state.store.root} yet.")
        return
    print_table(
        ("NIGHT", "STATUS", "WHY"),
        (
            (each["date"], each["standing"], textwrap.shorten(_why(each), _REASON_WIDTH))
            for each in found["nights"]
        ),
    )
    print("\nNeeds attention:" if found["attention"] else "\nNothing needs attention.")
    for alert in found["attention"]:
        report = [f"Report: {alert['report']}"] if alert["report"] else []
        step = f"Next step: {alert['next_step']}".splitlines()
        print(f"\n{alert['kind']}: {printable(alert['title'])}")
        for line in (*alert["cause"].splitlines(), *step, *report):
            print(f"  {printable(line)}")


def dashboard(spec_path: SpecArgument, store: StoreOption = None) -> None:
    """Write the pipeline's dashboard, as each run does, and print its path."""
    from pipeline_runtime.monitoring.report.dashboard import write

    print(write(*open_pipeline(spec_path, store), dt.datetime.now(dt.UTC)))


def _set_frozen(spec: "Spec", store: "Store", frozen: bool, reason: str) -> bool:
    from pipeline_runtime.artifacts.run_record import current_user
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.registry.freeze import set_frozen
    from pipeline_runtime.runner.announce import redraw

    is_new = set_frozen(store, frozen, actor=current_user(), reason=reason)
    redraw(spec, store, ConsoleReporter())
    return is_new


def freeze(spec_path: SpecArgument, reason: ReasonOption = "", store: StoreOption = None) -> None:
    """Keep the live model: runs go on, and hold their models until `unfreeze`."""
    is_new = _set_frozen(*open_pipeline(spec_path, store), True, reason)
    start = "Frozen." if is_new else "It was frozen already."
    print(f"{start} Runs hold their models until `headrace unfreeze`.")


def unfreeze(spec_path: SpecArgument, reason: ReasonOption = "", store: StoreOption = None) -> None:
    """End a freeze."""
    from pipeline_runtime.monitoring.status.state import State

    spec, opened = open_pipeline(spec_path, store)
    if _set_frozen(spec, opened, False, reason):
        print("The freeze has ended. The next run's model goes live if it passes the gate.")
    else:
        print("It was not frozen.")
    if waiting := _facts(State.read(spec, opened, dt.datetime.now(dt.UTC))).get("Waiting"):
        print(printable(waiting))
