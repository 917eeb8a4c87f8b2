"""From raw files to a live model, as real DAG runs: the demo's flights, and joined tables."""

import json
from pathlib import Path

import pytest

from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.cli.demo import flights as demo
from pipeline_runtime.registry import releases
from pipeline_runtime.spec import load_spec
from tests.features import worlds
from tests.support.airflow import in_airflow
from tests.support.pipelines import headrace

pytestmark = pytest.mark.slow

DAG_FILE = """
from pipeline_runtime.orchestration import build_dag  # for Airflow

dag = build_dag({spec!r}, default_args={{"retries": 0}})
"""
RUN = """
import json, runpy
from airflow.utils.db import initdb

initdb()
run = runpy.run_path("airflow/dags/dag.py")["dag"].test(run_conf={"date": "DATE"})
with open("states.json", "w") as file:
    json.dump([run.state, [[each.task_id, each.state] for each in run.get_task_instances()]], file)
"""

STEPS = ("ingest", "check", "monitor", "analyze", "materialize", "train", "verify", "publish")


def run_dag(folder, spec, date):
    (folder / "airflow" / "dags").mkdir(parents=True)
    (folder / "airflow" / "dags" / "dag.py").write_text(DAG_FILE.format(spec=str(spec)))
    output = in_airflow(folder, RUN.replace("DATE", str(date)))
    state, tasks = json.loads((folder / "states.json").read_text())
    assert state == "success", output[-8000:]
    return tasks


def test_the_demo_passes_as_a_dag_run(tmp_path):
    spec = demo.lay_out(tmp_path / "demo")
    tasks = run_dag(tmp_path, spec, demo.DATE)
    assert {tuple(each) for each in tasks} == {
        (name, "success") for name in ("wait", *STEPS, "report", "announce")
    } | {("held", "skipped")}
    [record] = RunRecord.every(load_spec(spec).open_store())
    result = record.result()
    assert (result.date, result.status) == (demo.DATE, "published")
    assert (result.rows.read, result.rows.unlabelled, result.rows.test) == (26_578, 1_073, 2_482)
    assert result.metrics["test"]["auc"] >= 0.925
    assert result.live == result.model
    assert (Path(result.live) / "saved_model.pb").is_file()
    assert Path(result.report).is_file()


def test_joins_and_history_pass_as_a_dag_run_and_a_backfill_leaves_them_live(tmp_path):
    world = worlds.draw(19)
    quick = {"training": {"epochs": 1}, "model": {"hidden": [4], "ensemble": 1}, "gate": "off"}
    quick["split"] = {"validation": {"fraction": 0}, "test": {"days": 1}}
    spec = worlds.write(tmp_path / "world", world, **quick)
    assert ["enrich", "success"] in run_dag(tmp_path, spec, worlds.DAYS[-1])
    store = load_spec(spec).open_store()
    [result] = [record.result() for record in RunRecord.every(store)]
    assert (result.status, result.live) == ("published", result.model)
    for day, rows in worlds.enriched_rows(spec, result).items():
        worlds.assert_as_expected(world, day, world["data"][day], rows)
    served, day = releases.latest(store), worlds.DAYS[-2]
    done = headrace("backfill", spec, "--from", day, "--to", day, "--json")
    assert json.loads(done.stdout)["status"] == "registered", done.stderr
    assert releases.latest(store) == served
