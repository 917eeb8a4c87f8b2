"""Edits to the spec and to the user's code, between runs and during one."""

import datetime as dt

import pytest

from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.errors import SpecError
from pipeline_runtime.orchestration import tasks
from pipeline_runtime.runner.execute import perform
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.steps.table import STEPS
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.user_code import load_function
from tests.support.pipelines import CLICKS, headrace, write_days, write_spec

OPTIONS = RunOptions(date=dt.date(2024, 6, 4))
PREPROCESSING = {"file": "features.py", "columns": ["price"]}
SCALED = "def preprocess(inputs):\n    return {'scaled': inputs['price'] * %s}\n"


@pytest.fixture
def task(tmp_path, children, monkeypatch):
    """Starts a run, or does one of its steps, as an Airflow task does: from the store alone."""
    write_days(tmp_path, rows=50)
    monkeypatch.setattr(Children, "__enter__", lambda _: children)

    def do(name):
        spec = load_spec(tmp_path / "spec.yaml")
        if name == "wait":
            return tasks.start(spec, OPTIONS, "manual", "tester", Reporter())
        perform(run := tasks.resume(spec, "manual", Reporter(), children), STEPS[name])
        return run

    return do


def test_code_that_has_been_loaded_ignores_a_later_edit(tmp_path):
    (tmp_path / "model.py").write_text("def build():\n    from sizes import N\n    return N\n")
    (tmp_path / "sizes.py").write_text("N = 1")
    build = load_function(str(tmp_path / "model.py"), "build")
    (tmp_path / "sizes.py").write_text("N = 2")
    assert build() == 1
    assert load_function(str(tmp_path / "model.py"), "build")() == 2


@pytest.mark.slow
def test_code_that_is_edited_during_a_run_is_not_stored_under_the_old_name(tmp_path, task):
    write_spec(tmp_path, preprocessing=PREPROCESSING)
    (tmp_path / "features.py").write_text(SCALED % 2)
    task("wait")
    run = task("ingest")
    planned = run.plan.transform
    (tmp_path / "features.py").write_text(SCALED % 3)
    for attempt in (lambda: perform(run, STEPS["analyze"]), lambda: task("analyze")):
        with pytest.raises(SpecError, match=r"features\.py has changed since this run started"):
            attempt()
    assert not run.store.has(planned)
    (tmp_path / "features.py").write_text(SCALED % 2)
    assert task("analyze").store.has(planned)


@pytest.mark.slow
def test_under_airflow_a_bad_function_is_refused_before_any_data_is_read(tmp_path, task):
    write_spec(tmp_path, preprocessing=PREPROCESSING)
    noisy = "import tensorflow as tf\n" + SCALED % "tf.random.uniform([])"
    (tmp_path / "features.py").write_text(noisy)
    with pytest.raises(SpecError, match="draws random numbers"):
        task("wait")


@pytest.mark.slow
def test_gc_spares_an_open_run_whatever_the_spec_says_now(tmp_path, task):
    write_spec(tmp_path)
    task("wait")
    run = task("ingest")
    edited = write_spec(tmp_path, timezone="Asia/Tokyo")
    assert headrace("gc", edited, "--older-than", 0).returncode == 0
    assert all(run.store.has(e.rows) and run.store.has(e.summary) for e in run.plan.ingests)


@pytest.mark.slow
def test_a_column_that_changes_the_default_split_key_is_warned_of(tmp_path, run_pipeline):
    write_days(tmp_path, rows=50)
    fewer = {name: kind for name, kind in CLICKS["columns"].items() if name != "user"}
    before = run_pipeline(write_spec(tmp_path, columns=fewer), until="ingest")
    (warning,) = run_pipeline(write_spec(tmp_path), until="ingest").warnings
    assert 'set `split.key: ["category", "price", "ts"]`' in warning
    split = CLICKS["split"] | {"key": ["category", "price", "ts"]}
    assert run_pipeline(write_spec(tmp_path, split=split), until="ingest").rows == before.rows
