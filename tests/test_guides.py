"""The tutorial and the guide to extending, followed as they are written."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.support.pipelines import headrace, read_records, write_days, write_spec
from tests.support.server import Server

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def blocks(page):
    # The further examples need the checkout, and tests/training/test_examples.py runs them.
    text = (ROOT / "docs" / page).read_text().partition("## More examples")[0]
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


def test_the_tutorial_runs(tmp_path):
    spec, printed, port = tmp_path / "orders.yaml", {}, None
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def shell(text):
        done = subprocess.run(
            ["bash", "-ec", text], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, text + done.stdout + done.stderr
        return done.stdout

    with ExitStack() as stack:
        for language, text in blocks("tutorial.md"):
            if language == "python":
                (tmp_path / "make_orders.py").write_text(text)
            elif language == "yaml":
                old, new = yaml.safe_load(spec.read_text()), yaml.safe_load(text)
                features = old["features"] | new.get("features", {})
                spec.write_text(yaml.safe_dump(old | new | {"features": features}))
            elif text.startswith("headrace serve"):
                port = stack.enter_context(Server(spec)).port
            elif text.startswith("headrace airflow"):  # tests/orchestration starts the real thing
                dag = "import pipeline_runtime.orchestration as o; d = o.build_dag('orders.yaml')"
                tasks = shell(f'AIRFLOW_HOME=$PWD python -c "{dag}; print(d.dag_id, *d.task_ids)"')
                assert {"headrace_orders", "enrich", "publish"} <= set(tasks.split())
            else:
                printed[text.split()[0]] = shell(text.replace(":8501/", f":{port}/"))
    (served,) = json.loads(printed["curl"])["predictions"]
    assert served["probability"] == pytest.approx(json.loads(printed["printf"])["probability"])
    (night,) = json.loads(headrace("status", spec, "--json").stdout)["nights"]
    assert night["status"] == "published" and night["metrics"]["auc"] > 0.75


def test_the_examples_from_events_draft_specs_that_read_their_data(tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-c", blocks("entities.md")[0][1]], check=True)
    for page in ("entities.md", "forecasting.md", "recommendations.md"):
        (line,) = re.findall(r"^headrace (init .*)", (ROOT / "docs" / page).read_text(), re.M)
        name = re.search(r"Wrote (\S+)\.", command(*line.split()).out)[1]
        shown = headrace("preview", name, "--date", "2024-05-02", check=True).stdout
        assert {"label", "sold"} & json.loads(shown.splitlines()[0]).keys()


def test_the_worked_op_gives_ranks(tmp_path):
    (_, keys), (_, declared), (_, module), (_, table) = blocks("architecture.md")[-4:]
    source = tmp_path / "source"
    for package in ("pipeline_runtime", "beam_jobs", "training"):
        shutil.copytree(ROOT / package, source / package)

    def edit(path, old, new):
        text = (source / path).read_text()
        assert text.count(old) == 1
        (source / path).write_text(text.replace(old, new))

    union = "Feature = Annotated[\n"
    edit("pipeline_runtime/spec/features.py", union, f"{declared}\n{union}Percentile | ")
    (source / "beam_jobs/ops/percentile.py").write_text(module)
    line = table.splitlines()[1]
    edit("beam_jobs/ops/__init__.py", "_OPS:", "from beam_jobs.ops import percentile\n_OPS:")
    edit("beam_jobs/ops/__init__.py", "= {\n", f"= {{\n{line}\n")
    write_days(tmp_path)
    spec = write_spec(tmp_path, **yaml.safe_load(keys))
    arguments = ("run", spec, "--date", "2024-06-04", "--until", "materialize", "--json")
    done = headrace(*arguments, env=os.environ | {"PYTHONPATH": str(source)})
    assert done.returncode == 0, done.stderr
    rows = read_records(json.loads(done.stdout)["records"]["train"])
    ranks = np.ravel([row["price"] for row in rows if not np.any(row["price_missing"])])
    assert np.quantile(ranks, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.03)
