"""`models`, `promote`, `rollback`, `explain` and `gc`, on a store that real runs made."""

import datetime as dt
import json
import os
from pathlib import Path

import pytest

from pipeline_runtime.artifacts.check import CHECK
from pipeline_runtime.artifacts.model import MODEL, plan_model
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.cli.explain import parse_row, print_accounts
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.monitoring.checks.facts import CheckFacts
from pipeline_runtime.registry import promotion, serving_folder
from pipeline_runtime.runner.execute import perform
from pipeline_runtime.runner.gc.collector import collect
from pipeline_runtime.runner.processes.commands import Explain
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.runner.steps.table import STEPS
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store.leases import Lease
from tests.support.pipelines import headrace

pytestmark = pytest.mark.slow


def test_models_rollback_and_promote_keep_a_history(project):
    spec = project.spec()
    old, new = (project.fingerprint(each.model)[:12] for each in (project.first, project.second))
    assert old in headrace("rollback", spec, "--reason", "too \x1b[31m slow").stdout
    listed = json.loads(headrace("models", spec, "--json").stdout)
    assert [(m["id"], m["status"]) for m in listed] == [(new, "rolled back"), (old, "live")]
    assert headrace("promote", spec, new[:5]).returncode == 0
    lines = headrace("models", spec, "--history").stdout.splitlines()
    assert [line.split()[2] for line in lines[1:]] == ["promote", "rollback", "publish", "publish"]
    assert "too \\x1b[31m slow" in lines[2]
    refused = headrace("promote", spec, "nonsense")
    assert (refused.returncode, refused.stderr[:28]) == (2, "error: No model is 'nonsense")


@pytest.mark.parametrize(("flags", "frozen"), [((), True), (("--no-freeze",), False)])
def test_a_rollback_freezes_unless_told_not_to(project, flags, frozen):
    assert headrace("rollback", project.spec(), *flags).returncode == 0
    assert json.loads(headrace("status", project.spec(), "--json").stdout)["frozen"] == frozen


def test_lineage_names_the_inputs_and_tells_which_have_changed(project):
    days = [project.data / f"2024-06-0{n}.csv" for n in (2, 3)]
    saved = [(day, day.read_bytes()) for day in days]
    before = days[0].stat()
    try:
        days[0].write_bytes(saved[0][1].replace(b"books", b"cooks"))
        os.utime(days[0], ns=(before.st_atime_ns, before.st_mtime_ns))
        days[1].unlink()
        found = json.loads(headrace("models", project.spec(), "live", "--json").stdout)
        text = headrace("models", project.spec(window=5), "live").stdout
    finally:
        for day, content in saved:
            day.write_bytes(content)
    assert [(each["role"], each["state"]) for each in found["inputs"]] == [
        ("train", "rewritten"),
        ("train", "gone"),
        ("train", "unchanged"),
        ("test", "unchanged"),
    ]
    assert {"headrace", "tensorflow", "keras"} <= set(found["versions"])
    assert "2 of 4 inputs are no longer as they were" in text
    assert "window: 4" in text


@pytest.fixture
def explain(project, children):
    models = [project.fingerprint(each.model) for each in (project.second, project.first)]
    context = JobContext(load_spec(project.spec()), project.store, Reporter())
    return lambda row: children.call(context, Explain(models=models, **parse_row(row)))


def test_explain_flags_missing_unseen_and_out_of_range_for_two_models(explain, capsys):
    accounts = explain('{"price": 1e6, "category": "pets"}')
    for account in accounts:
        flags = {name: each["flags"][0][:12] for name, each in account["features"].items()}
        assert flags == {"price": "out of range", "category": "unseen", "hour": "missing"}
    assert accounts[0]["probability"] != accounts[1]["probability"]
    print_accounts([each | {"model": "m", "date": "d"} for each in accounts])
    assert capsys.readouterr().out.count("unseen") == 2


def test_explain_reads_a_line_of_a_file_as_it_reads_json(project, explain):
    path = project.data / "2024-06-05.csv"
    names, _, cells = (line.split(",") for line in path.read_text().splitlines()[:3])
    assert explain(f"{path}:3") == explain(json.dumps(dict(zip(names, cells, strict=True))))
    with pytest.raises(SpecError, match="No row starts at line 9999"):
        explain(f"{path}:9999")
    with pytest.raises(DataError, match="column price"):
        explain('{"price": "cheap"}')
    with pytest.raises(SpecError, match="not JSON"):
        explain("{price: 1}")


def everything(project):
    return sorted(path for path in Path(project.store.root).rglob("*") if path.is_file())


def gc(project, keep=1):
    return {each.kind for each in collect(project.store, older_than=0, keep=keep, dry_run=False)}


def test_gc_spares_the_live_model_and_its_rollback_target(project, run_pipeline):
    store, spec = project.store, project.spec()
    third = run_pipeline(spec, "2024-06-06")
    before = everything(project)
    assert "Nothing to remove" in headrace("gc", spec).stdout
    planned = headrace("gc", spec, "--older-than", 0, "--keep", 1, "--dry-run").stdout
    assert project.fingerprint(project.first.model) in planned
    assert everything(project) == before

    assert gc(project) >= {"model", "dataset", "records", "rows", "run", "serving version"}
    kept = {each.fingerprint for each in store.artifacts(MODEL)}
    assert kept == {project.fingerprint(each.model) for each in (project.second, third)}
    assert serving_folder.versions(store) == [2, 3]
    assert gc(project) == set()
    again = run_pipeline(spec, "2024-06-06")
    assert {each.step for each in again.steps if each.action == "ran"} <= {"check"}
    promotion.rollback(store, None, actor="tester", reason="")
    with pytest.raises(SpecError, match="have been removed"):
        promotion.rollback(store, None, actor="tester", reason="")


def test_gc_removes_abandoned_work_and_spares_a_running_jobs(project):
    store = project.store
    mine, dead = (plan_model(load_spec(project.spec()), name, None) for name in ("mine", "dead"))
    for each in (mine, dead):
        store.draft(MODEL, each).write("half", b"x")
        Path(store.path("checkpoints", each.fingerprint)).mkdir(parents=True)
        Path(store.path("checkpoints", each.fingerprint, "state.npz")).write_bytes(b"x")
    Path(store.path("scratch", "left")).write_bytes(b"x")
    with Lease(store, [mine]) as lease:
        lease.claim(mine)
        assert gc(project) >= {"abandoned attempt", "checkpoint"}
        left = "\n".join(map(str, everything(project)))
        assert (left.count(mine.fingerprint), left.count(dead.fingerprint)) == (3, 0)
    assert gc(project) == {"abandoned attempt", "checkpoint", "scratch"}


def test_gc_spares_a_run_that_is_between_two_tasks(project, children):
    spec, options = load_spec(project.spec()), RunOptions(date=dt.date(2024, 6, 6))
    run = start_run(spec, project.store, options, Reporter(), children)
    for step in ("ingest", "check"):
        perform(run, STEPS[step])
    gc(project)
    assert all(project.store.has(each.rows) for each in run.plan.ingests)
    assert project.store.find(CHECK, run.record.facts(CheckFacts).check)
