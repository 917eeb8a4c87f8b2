"""The pipelines in dags/pipelines/, and public image folders, as a newcomer would run them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_runtime.runner.processes.commands import Predict
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.spec import load_spec
from tests.support.pictures import odd_pictures
from tests.support.pipelines import write_spec

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "dags" / "pipelines"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    shutil.copytree(EXAMPLES, root / "dags" / "pipelines")
    command = [
        sys.executable,
        "dags/pipelines/make_data.py",
        "--to",
        "2024-06-04",
    ]
    subprocess.run([*command, "--pictures", "100"], cwd=root, check=True)
    return root


@pytest.fixture
def predict(children):
    class Collector(Reporter):
        text = ""

        def output(self, text):
            self.text += text

    def lines(spec_path, model, path):
        spec, collector = load_spec(spec_path), Collector()
        context = JobContext(spec, spec.open_store(), collector)
        children.call(context, Predict(model=model, path=str(path)))
        return [json.loads(line) for line in collector.text.splitlines()]

    return lines


def test_the_click_example_learns_from_histories_and_vectors(project, run_pipeline, predict):
    spec = project / "dags" / "pipelines" / "clicks.yaml"
    result = run_pipeline(spec)
    assert result.status == "published" and result.metrics["test"]["auc"] > 0.72
    assert Path(result.model).is_relative_to(project / "headrace-store")
    lines = predict(spec, result.live, project / "example-data" / "clicks" / "2024-06-04.parquet")
    assert len(lines) == 5000 and set(lines[0]) == {"prediction", "probability"}
    assert all(line["prediction"] == (line["probability"] > 0.5) for line in lines)


def test_the_image_example_takes_odd_files_and_rejects_a_bad_one(project, run_pipeline, predict):
    spec, shapes = (
        project / "dags" / "pipelines" / "images.yaml",
        project / "example-data" / "shapes",
    )
    odd = {**odd_pictures(), "empty.jpg": b""}
    for name, data in odd.items():
        (shapes / "square" / name).write_bytes(data)
    (shapes / "LICENSE.txt").write_text("Not a class.")
    result = run_pipeline(spec)
    assert (result.rows.read, result.rows.rejected) == (300 + len(odd), 1)
    assert result.status == "published" and result.metrics["test"]["accuracy"] > 0.8
    by_file = {line["file"]: line for line in predict(spec, result.live, shapes / "square")}
    assert len(by_file) == 100 + len(odd) and "empty.jpg" in by_file.pop("empty.jpg")["error"]
    assert [line["prediction"] for line in by_file.values()].count("square") > 80


def test_omniglot_trains_from_its_folder_and_predicts_names(
    shared, tmp_path, run_pipeline, predict
):
    folder = shared / "data" / "omniglot_greek"
    spec = write_spec(
        tmp_path,
        source={"path": str(folder), "format": "images"},
        columns={"image": "image", "label": "string"},
        window=None,
        split=None,
        features={"image": {"op": "image", "size": [28, 28]}},
        label={"column": "label", "task": "multiclass"},
    )
    result = run_pipeline(spec)
    assert result.rows.read == 480 and result.metrics["test"]["accuracy"] > 0.25
    lines = predict(spec, result.model, folder)
    names = {path.name for path in folder.iterdir() if path.is_dir()}
    assert len(names) == 24 and set(lines[0]["probability"]) == names
    assert sum(line["file"].startswith(f"{line['prediction']}/") for line in lines) > 300


def test_the_fraud_example_learns_from_joins_history_and_late_labels(project, run_pipeline):
    from pipeline_runtime import load_model

    spec = project / "dags" / "pipelines" / "fraud.yaml"
    result = run_pipeline(spec)
    assert result.status == "published" and result.metrics["test"]["auc"] > 0.85
    assert result.rows.filtered and result.rows.immature and result.rows.sampled_out
    day = pq.read_table(project / "example-data" / "payments" / "2024-06-04.parquet")
    scores = load_model(spec).predict(day.append_column("login_new_device", pa.nulls(len(day))))
    # Sampling has doubled the share of fraud among training rows, but not among the scores.
    assert 0.03 < np.mean(scores["probability"]) < 0.07
