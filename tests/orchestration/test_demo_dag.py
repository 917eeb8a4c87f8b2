"""The demo's flights, from raw files to a live model, as a real DAG run."""

import json
from pathlib import Path

import pytest

from pipeline_runtime import demo
from pipeline_runtime.runs.record import RunRecord
from pipeline_runtime.spec import load_spec
from tests.support.airflow import in_airflow

pytestmark = pytest.mark.slow

DAG_FILE = """
from pipeline_runtime.orchestration import build_dag  # for Airflow

dag = build_dag({spec!r}, default_args={{"retries": 0}})
"""
RUN = """
import json, runpy
from airflow.utils.db import initdb

initdb()
run = runpy.run_path("airflow/dags/flights.py")["dag"].test(run_conf={"date": "2013-06-30"})
with open("states.json", "w") as file:
    json.dump([run.state, [[each.task_id, each.state] for each in run.get_task_instances()]], file)
"""

STEPS = ("ingest", "check", "monitor", "analyze", "materialize", "train", "verify", "publish")


def test_the_demo_passes_as_a_dag_run(tmp_path):
    spec = demo.lay_out(tmp_path / "demo")
    (tmp_path / "airflow" / "dags").mkdir(parents=True)
    (tmp_path / "airflow" / "dags" / "flights.py").write_text(DAG_FILE.format(spec=spec))

    output = in_airflow(tmp_path, RUN)

    state, tasks = json.loads((tmp_path / "states.json").read_text())
    assert state == "success", output[-8000:]
    assert {tuple(each) for each in tasks} == {
        (name, "success") for name in ("wait", *STEPS, "report", "announce")
    }
    [record] = RunRecord.every(load_spec(spec).open_store())
    result = record.result()
    assert (result.date, result.status) == (demo.DATE, "published")
    assert (result.rows.read, result.rows.unlabelled, result.rows.test) == (26_578, 1_073, 2_482)
    assert result.metrics["test"]["auc"] >= 0.925
    assert result.live == result.model
    assert (Path(result.live) / "saved_model.pb").is_file()
    assert Path(result.report).is_file()
