"""What tasks decide, without Airflow."""

import datetime as dt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_runtime.artifacts.run_record import RunOptions, StepRecord
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.monitoring.status.alerts import Backfilled
from pipeline_runtime.orchestration import backfills, description, tasks
from pipeline_runtime.orchestration.specs import load_all
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.spec import load_spec
from tests.support.datasets import Heard
from tests.support.pipelines import write_days, write_spec

JUNE_4, JUNE_5 = dt.date(2024, 6, 4), dt.date(2024, 6, 5)


def is_ready(path, date, hours, **options):
    chosen = RunOptions(date=date, **options)
    return tasks.is_ready(load_spec(path), chosen, dt.timedelta(hours=hours), Reporter())


def started(folder, **keys):
    write_days(folder, rows=20)
    spec = load_spec(write_spec(folder, **keys))
    return spec, tasks.start(spec, RunOptions(date=JUNE_4), "manual__1", "test", Reporter())


def resumed(path):
    return tasks.resume(load_spec(path), "manual__1", Reporter(), Children())


def test_a_late_day_is_waited_for_and_then_named(tmp_path):
    write_days(tmp_path, rows=5)
    spec = write_spec(tmp_path, airflow={"wait_hours": 2})
    assert is_ready(spec, JUNE_4, 0)
    assert not is_ready(spec, JUNE_5, 1.9)
    with pytest.raises(DataError, match=r"No data for 2024-06-05 after 2 hours: .*2024-06-05\.csv"):
        is_ready(spec, JUNE_5, 2)


@pytest.mark.parametrize(("pool", "warnings"), [(None, 1), ("gpu", 0)])
def test_a_queue_without_a_pool_is_warned_of(tmp_path, pool, warnings):
    write_days(tmp_path, rows=5)
    spec = load_spec(write_spec(tmp_path, airflow={"train_queue": "gpu", "train_pool": pool}))
    tasks.start(spec, RunOptions(date=JUNE_4), "manual__1", "test", heard := Heard())
    assert sum("task_queued_timeout" in each for each in heard.warnings) == warnings


def test_a_backfill_does_not_wait(tmp_path):
    with pytest.raises(DataError, match="No data for 2024-06-05: "):
        is_ready(write_spec(tmp_path), JUNE_5, 0, backfill=True)


def test_a_day_is_not_ready_before_its_marker(tmp_path):
    write_days(tmp_path, rows=5)
    spec = write_spec(tmp_path, source={"path": "data/{date}.csv", "ready_marker": "{date}.done"})
    assert not is_ready(spec, JUNE_4, 0)
    (tmp_path / "data" / "2024-06-04.done").touch()
    assert is_ready(spec, JUNE_4, 0)


def test_a_day_that_may_be_missing_is_waited_for_and_then_left_out(tmp_path):
    write_days(tmp_path, rows=5)
    source = {"path": "data/{date}.csv", "missing_days": "skip"}
    spec = write_spec(tmp_path, source=source)
    assert not is_ready(spec, JUNE_5, 1)
    assert is_ready(spec, JUNE_5, 6)
    with pytest.raises(tasks.NothingToDo, match="2024-06-05"):
        is_ready(write_spec(tmp_path, source=source, window=1, split=None), JUNE_5, 6)


def test_a_wrong_undated_path_is_refused_at_once(tmp_path):
    path = write_spec(tmp_path, source={"path": "gone.csv"}, window=None, split=None)
    assert is_ready(path, JUNE_4, 0)
    with pytest.raises(SpecError, match=r"gone\.csv"):
        tasks.start(load_spec(path), RunOptions(date=JUNE_4), "run", "test", Reporter())


def test_pending_partitions_are_shared_out(tmp_path):
    _, groups = started(tmp_path, airflow={"ingest_tasks": 2})
    assert groups == [["2024-06-01", "2024-06-02"], ["2024-06-03", "2024-06-04"]]


@given(st.integers(0, 200), st.integers(1, 20))
def test_each_partition_goes_to_one_task(count, most):
    keys = [str(n) for n in range(count)]
    groups = tasks.share_out(keys, most)
    assert [key for group in groups for key in group] == keys
    assert len(groups) == min(count, most)
    assert {len(group) for group in groups} <= {count // most, count // most + 1} - {0}


def test_a_run_keeps_the_spec_that_it_started_with(tmp_path):
    spec, _ = started(tmp_path)
    assert resumed(write_spec(tmp_path, window=2)).spec == spec


def test_one_failed_ingest_task_fails_the_run_though_another_ends_later(tmp_path):
    run = resumed(started(tmp_path)[0].path)
    run.record.add(StepRecord(step="ingest", error="2024-06-01 was refused."))
    run.record.add(StepRecord(step="ingest"))
    result = tasks.conclude(run, "ingest")
    assert (result.status, result.reason) == ("failed", "2024-06-01 was refused.")


def test_a_task_that_was_killed_fails_the_run(tmp_path):
    result = tasks.conclude(resumed(started(tmp_path)[0].path), "train")
    assert result.status == "failed"
    assert "The train task was stopped" in result.reason


def test_broken_specs_do_not_hide_good_ones(tmp_path):
    write_spec(tmp_path, "good.yml", name="good")
    write_spec(tmp_path, "typo.yaml", name="typo", windw=3)
    write_spec(tmp_path, "cron.yaml", name="cron", schedule="at two")
    write_spec(tmp_path, "twin.yaml", name="twin")
    write_spec(tmp_path, "twin copy.yaml", name="twin")
    (tmp_path / ".editor.yaml").write_text("[")
    specs, faults = load_all([tmp_path, tmp_path / "good.yml"])
    assert [spec.name for spec in specs] == ["good"]
    assert len(faults) == 3
    for words in ("Did you mean `window`", "'at two' is not a cron", "named 'twin'"):
        assert words in "\n".join(faults)


def test_the_dags_page_keeps_the_spec_as_text_and_hides_passwords(tmp_path):
    path = write_spec(tmp_path)
    path.write_text(path.read_text() + "# ```` <b> postgresql://me:hunter22@db/shop\n")
    page = description.page(load_spec(path))
    assert "\n`````yaml\n" in page
    assert page.endswith("<b> postgresql://me:***@db/shop\n`````\n")


def test_resources_for_a_task_that_is_not_there_are_refused(tmp_path):
    _, [fault] = load_all([write_spec(tmp_path, airflow={"resources": {"trian": {"gpu": 1}}})])
    assert "there is no task 'trian'" in fault


def test_a_nightly_run_that_ends_last_sends_a_backfills_summary(tmp_path, monkeypatch):
    spec, sent = load_spec(write_spec(tmp_path)), []
    monkeypatch.setattr(backfills, "after_backfill", lambda *arguments: sent.append(arguments[2]))
    own, night = Backfilled(date=dt.date(2024, 6, 4), status="registered"), dt.date(2024, 6, 5)
    for date, note in ((own.date, own), (night, None), (night, None)):
        backfills.conclude(
            spec, spec.open_store(), date, note, lambda d: night not in d, Reporter()
        )
    assert sent == [[own]]
