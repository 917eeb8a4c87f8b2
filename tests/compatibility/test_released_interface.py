"""The commands, flags, spec keys, `--json` fields and names of release 5f1860b. More may come."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

import pipeline_runtime
from pipeline_runtime.cli.app import build_app

# A command's arguments, in order, and its flags. What is in brackets may be left out.
COMMANDS = {
    "": "[--version]",
    "demo": "[--dir] [--store] [--json]",
    "init": "PATH [--label] [-o] [--output] [--query]",
    "preview": "SPEC [--file] [--limit] [--date] [--batch] [--store]",
    "plan": "SPEC [--date] [--store] [--json]",
    "run": "SPEC [BEAM] [--date] [--until] [--publish] [--no-publish] [--force] [--store] [--json]",
    "backfill": "SPEC [BEAM] --from --to [--until] [--publish] [--force] [--store] [--json]",
    "predict": "SPEC FILE [BEAM] [--model] [--output] [--keys] [--store]",
    "models": "SPEC [MODEL] [--history] [--store] [--json]",
    "promote": "SPEC MODEL [--reason] [--store]",
    "rollback": "SPEC [--to] [--reason] [--store]",
    "airflow": "[SPECS] [--dir] [--port]",
    "explain": "SPEC ROW [--model] [--store] [--json]",
    "gc": "SPEC [--dry-run] [--older-than] [--keep] [--store]",
    "profile": "SPEC [--date] [--seconds] [--trace] [--store] [--json]",
    "assist": "SPEC [--store]",
    "service dispatcher": "[--port] [--host]",
    "service worker": "DISPATCHER [--port] [--host]",
}
SWITCHES = "--version --json --batch --publish --no-publish --force --history --dry-run"
SPECS = list(
    yaml.load_all(Path(__file__).with_name("released_specs.yaml").read_text(), yaml.BaseLoader)
)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_what_it_took_and_demands_no_more(name):
    command = typer.main.get_command(build_app())
    for word in name.split():
        command = command.commands[word]
    words = COMMANDS[name].split()
    flags = {f: p for p in command.params for f in (*p.opts, *p.secondary_opts) if f[0] == "-"}
    for flag in (word.strip("[]") for word in words if "-" in word):
        assert flags[flag].is_flag == (flag in SWITCHES.split()), flag
    assert {flag for flag, parameter in flags.items() if parameter.required} <= set(words)
    before = [word for word in words if "-" not in word]
    now = [p for p in command.params if p.param_type_name == "argument"]
    assert len(now) >= len(before)
    assert sum(p.required for p in now) <= sum("[" not in word for word in before)


@pytest.mark.parametrize("keys", SPECS, ids=lambda keys: "-".join(list(keys)[:3]))
def test_a_released_spec_is_still_valid(released, keys):
    (released.folder / "pinned.yaml").write_text(yaml.safe_dump(SPECS[0] | keys, sort_keys=False))
    assert released.json("models", "pinned.yaml") == []


def test_plan_prints_what_it_printed(released):
    before = released.printed["plan"]
    for step in before["steps"]:
        step["reason"] = None  # its words are for people
        step["action"] = "run"  # this release reads files otherwise, so it reuses nothing
    plan = released.json("plan", "clicks.yaml", "--date", "2024-06-07")
    plan["steps"] = [s | {"reason": s["reason"] and None} for s in plan["steps"]]
    released.expect(plan, before)


@pytest.mark.slow
def test_explain_prints_what_it_printed(released):
    both = ("--model", "live", "--model", "previous")
    found = released.json("explain", "clicks.yaml", "rows.csv", *both)
    released.expect(found, released.printed["explain"])


def test_the_errors_keep_their_names_and_their_root():
    names = {"DataError", "HeadraceError", "SpecError", "__version__", "load_dataset"}
    assert names <= set(pipeline_runtime.__all__)
    for error in (pipeline_runtime.SpecError, pipeline_runtime.DataError):
        assert issubclass(error, pipeline_runtime.HeadraceError)


@pytest.mark.slow
def test_load_dataset_takes_what_it_took():
    parameters = inspect.signature(pipeline_runtime.load_dataset).parameters
    assert [(p.name, p.default) for p in parameters.values()][:5] == [
        ("spec", inspect.Parameter.empty),
        ("date", None),
        ("split", "train"),
        ("batch_size", 1024),
        ("store", None),
    ]
    inspect.signature(pipeline_runtime.load_dataset).bind("a.yaml", None, "test", 1, None)


DAG_FILE = """
from pipeline_runtime.orchestration import build_dag, build_dags, check_specs

check_specs("clicks.yaml", "categories.yaml")
for dag in (build_dag(spec="clicks.yaml", tags=["a"]), *build_dags("categories.yaml", tags=["a"])):
    print("DAG", dag.dag_id, "a" in dag.tags)
"""


@pytest.mark.slow
def test_a_dag_file_still_gives_its_dags(released):
    environment = os.environ | {"AIRFLOW_HOME": str(released.folder / "airflow")}
    command = [sys.executable, "-P", "-c", DAG_FILE]
    printed = subprocess.check_output(command, cwd=released.folder, env=environment, text=True)
    assert printed.splitlines()[-2:] == ["DAG headrace_clicks True", "DAG headrace_categories True"]
