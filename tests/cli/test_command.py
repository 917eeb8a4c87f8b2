"""The command as a user meets it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support.pipelines import (
    FIRST_DAY,
    click_rows,
    headrace,
    write_csv,
    write_days,
    write_spec,
)


def test_help_loads_nothing_heavy():
    code = "import sys, pipeline_runtime.cli.app as a; a.build_app(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "pyarrow", "numpy", "tensorflow", "apache_beam", "airflow"} & {*loaded}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run", "none.yaml"], 2, "Can't read the spec"),
        (["run", "spec.yaml", "--date", "June"], 2, "YYYY-MM-DD"),
        (["run", "spec.yaml", "2024-06-04"], 2, "not expected here"),
        (["run", "spec.yaml", "--until", "lunch"], 2, "is not a step"),
        (["run", "spec.yaml", "--date", "2020-01-01"], 3, "No data for 2019-12-29 to 2020-01-01"),
        (["backfill", "spec.yaml", "--from", "2024-06-04", "--to", "2024-06-01"], 2, "Swap"),
    ],
)
def test_a_mistake_gives_a_message_and_a_status(tmp_path, arguments, status, message):
    write_spec(tmp_path)
    done = headrace(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_night_without_data_leaves_a_report(tmp_path):
    done = headrace("run", write_spec(tmp_path), "--date", "2024-06-04")
    report = Path(done.stderr.split("Report: ")[1].strip())
    assert "No data for 2024-06-01 to 2024-06-04" in re.sub(r"<[^>]*>", "", report.read_text())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project [1] é")
    write_days(folder, days=5)
    for ours in ("training", "beam_jobs", "pipeline_runtime"):
        (folder / f"{ours}.py").write_text("raise SystemExit('shadowed')")
    write_spec(folder, training={"epochs": 6})
    return folder, headrace("run", "spec.yaml", "--date", "2024-06-04", "--json", cwd=folder)


@pytest.mark.slow
def test_a_run_prints_one_object_and_no_library_noise(project):
    done = project[1]
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["status"], result["live"]) == ("published", result["model"])
    assert (result["name"], result["date"], result["rows"]["read"]) == (
        "clicks",
        "2024-06-04",
        2400,
    )
    steps = "ingest check analyze materialize train verify publish"
    assert " ".join(dict.fromkeys(each["step"] for each in result["steps"])) == steps
    assert result["metrics"]["test"]["auc"] > 0.8
    assert not any(noise in done.stderr for noise in ("cuda", "absl", "WARNING"))


@pytest.mark.slow
def test_a_run_names_its_device(project):
    done = project[1]
    result = json.loads(done.stdout)
    card = json.loads(Path(result["model"], "assets.extra/model_card.json").read_text())
    assert result["device"] == card["device"] == "CPU"
    assert ", on CPU;" in done.stderr and "<dd>CPU</dd>" in Path(result["report"]).read_text()


@pytest.mark.slow
def test_a_backfill_registers_and_leaves_the_live_model_alone(project):
    folder, first = project
    dates = ("--from", "2024-06-04", "--to", "2024-06-05")
    done = headrace("backfill", "spec.yaml", *dates, "--json", cwd=folder)
    assert "[2/2] 2024-06-05 registered" in done.stderr
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert {each["live"] for each in results} == {json.loads(first.stdout)["live"]}
    assert results[1]["model"] != results[1]["live"]


@pytest.mark.slow
def test_large_predict_writes_parquet_with_keys(project):
    folder, rows = project[0], click_rows(FIRST_DAY, 50)
    rows["price"][2] = "cheap"
    del rows["click"]
    write_csv(folder / "new.csv", rows)
    arguments = ("predict", "spec.yaml", "new.csv")
    lines = [json.loads(line) for line in headrace(*arguments, cwd=folder).stdout.splitlines()]
    done = headrace(*arguments, "--output", "scores", "--keys", "user,category", cwd=folder)
    assert done.stdout.startswith("49 rows scored and 1 rejected"), done.stderr
    table = pq.read_table(folder / "scores").to_pydict()
    assert table["line"] == list(range(2, 52))
    assert table["user"] == rows["user"]  # the rejected row's too
    assert table["probability"] == pytest.approx([line.get("probability") for line in lines])
    assert table["error"] == [line.get("error") for line in lines]
    again = headrace(*arguments, "--output", "scores", cwd=folder)
    assert (again.returncode, "is not empty" in again.stderr) == (2, True)
