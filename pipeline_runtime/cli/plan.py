"""`headrace plan`."""

import json

from pipeline_runtime.cli.options import (
    DateOption,
    JsonOption,
    SpecArgument,
    StoreOption,
    open_pipeline,
    run_date,
)


def plan(
    spec: SpecArgument,
    date: DateOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a run would do or reuse, and why. Writes nothing."""
    from pipeline_runtime.artifacts.run_record import RunOptions
    from pipeline_runtime.runner.dry_run import intents, plan_run
    from pipeline_runtime.spec.split import SPLITS

    loaded, opened = open_pipeline(spec, store)
    made = plan_run(loaded, opened, RunOptions(date=run_date(date, loaded, opened, remember=False)))
    planned = list(intents(loaded, opened, made))
    roles: dict[str, list[str]] = {
        role: [m.ingest.key for m in made.members if m.role == role] for role in SPLITS
    }
    if loaded.entities:
        roles["gap"] = [each.ingest.key for each in made.members if each.role == "gap"]
    immature, excluded = [each.key for each in made.immature], made.exclusions(opened)
    if as_json:
        left_out = [each.model_dump(mode="json") for each in excluded]
        days = {"partitions": roles, "immature": immature, "excluded": left_out}
        dates = {"date": str(made.date), "fit_date": str(made.fit_date)}
        steps = [each.model_dump() for each in planned]
        work = {"training": made.training, "steps": steps}
        print(json.dumps({"name": loaded.name, **dates, **days, **work}))
        return
    print(f"{loaded.name} {made.date}, in {opened.root}")
    for role, keys in (roles | {"immature": immature}).items():
        if keys and loaded.has_days:
            span = f" to {keys[-1]} ({len(keys)} {'cut-offs' if loaded.entities else 'days'})"
            print(f"  {role:<12}{keys[0]}{span if len(keys) > 1 else ''}")
    for cutoff, why in made.without_labels.items():
        print(f"  excluded    the cut-off of {cutoff}: {why}")
    for day in excluded:
        print(f"  excluded    {day.date}: {day.reason}")
    if made.fit_date != made.date:
        print(f"  transform   fitted for {made.fit_date}")
    if made.training:
        print(f"  training    {made.training}")
    print()
    for step in dict.fromkeys(each.step for each in planned):
        due = [each for each in planned if each.step == step and each.action == "run"]
        reused = sum(each.step == step for each in planned) - len(due)
        if not any(each.partition for each in planned if each.step == step):
            print(f"{step:<14}{f'run: {due[0].reason}' if due else 'reuse'}")
            continue
        print(f"{step:<14}run {len(due)}, reuse {reused}")
        for reason in dict.fromkeys(each.reason for each in due):
            keys = [each.partition or "lookups" for each in due if each.reason == reason]
            which = ", ".join(keys) if len(keys) < 4 else f"{len(keys)} of {keys[0]} to {keys[-1]}"
            print(f"  {which}: {reason}")
