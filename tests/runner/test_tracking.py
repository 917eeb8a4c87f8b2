"""`tracking.mlflow`, against a real MLflow server on loopback."""

import os
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.tracking import track
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_days, write_spec
from tests.support.services import LOOPBACK, free_ports, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def uri(tmp_path_factory, monkeypatch):
    folder, (port,) = tmp_path_factory.mktemp("mlflow"), free_ports(1)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    options = [f"--host={LOOPBACK}", f"--port={port}", "--workers=1"]
    options += ["--backend-store-uri=sqlite:///mlflow.db", "--artifacts-destination=artifacts"]
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", *options],
            cwd=folder,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield f"http://{LOOPBACK}:{port}"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_runs_are_logged_once_and_the_alias_follows_the_live_model(
    tmp_path, monkeypatch, uri, run_pipeline, command
):
    import mlflow

    write_days(tmp_path, days=5, rows=200)
    keys = {"model": {"kind": "trees", "ensemble": 1}, "gate": "off", "checks": "off"}
    down = f"http://someone:hunter22@{LOOPBACK}:{free_ports(1)[0]}/private"
    first = run_pipeline(write_spec(tmp_path, tracking={"mlflow": down}, **keys))
    assert first.status == "published" and "MLflow was not updated" in first.warnings[-1]
    stored = (each for each in (tmp_path / "headrace-store").rglob("*") if each.is_file())
    assert not [each for each in stored if b"hunter22" in each.read_bytes()]

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    wait_for(lambda: direct.open(f"{uri}/health", timeout=5), "MLflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    path = write_spec(tmp_path, tracking={"mlflow": "${MLFLOW_TRACKING_URI}"}, **keys)
    second, spec, client = run_pipeline(path, "2024-06-05"), load_spec(path), mlflow.MlflowClient()
    assert not [each for each in second.warnings if "MLflow" in each]
    track(spec, spec.open_store(), Reporter(), second.run)  # as a retry would
    (run,) = client.search_runs([client.get_experiment_by_name("clicks").experiment_id])
    (logged,) = client.get_metric_history(run.info.run_id, "test_auc")
    assert logged.value == second.metrics["test"]["auc"]
    assert (run.info.status, run.data.params["model.kind"]) == ("FINISHED", "trees")
    assert {"report.html", "spec.yaml"} < {e.path for e in client.list_artifacts(run.info.run_id)}
    assert len(client.search_model_versions("name = 'clicks'")) == 1

    def assert_live(result):
        folder = mlflow.artifacts.download_artifacts(
            "models:/clicks@live", dst_path=tmp_path / result.run
        )
        card = "assets.extra/model_card.json"
        assert Path(folder, "saved_model", card).read_text() == Path(result.model, card).read_text()
        return folder

    assert_live(second)
    command("rollback", path)  # to the model of the night when MLflow was down
    assert "probability" in mlflow.tensorflow.load_model(assert_live(first)).structured_outputs
