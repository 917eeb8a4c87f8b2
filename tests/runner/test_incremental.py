"""Only changed work is redone, and the result is that of a rebuild."""

import datetime as dt
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.runner.backfill import run_backfill
from pipeline_runtime.runner.dry_run import intents, plan_run
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import (
    CLICKS,
    FIRST_DAY,
    click_rows,
    headrace,
    ran,
    record_sets,
    write_csv,
    write_spec,
)

pytestmark = pytest.mark.slow


def day(number):
    return FIRST_DAY + dt.timedelta(days=number - 1)


def put(folder, number, part=1, seed=0):
    rows = click_rows(day(number), 120, seed + 1000 * part)
    return write_csv(folder / f"data/{day(number)}/part-{part}.csv", rows)


def spec_in(folder, **keys):
    source = {"path": "data/{date}/*.csv", "missing_days": "skip"}
    return write_spec(folder, **{"source": source, "checks": "off", **keys})


def reasons(path, number):
    spec = load_spec(path)
    plan = plan_run(spec, spec.open_store(), RunOptions(date=day(number)))
    found = intents(spec, spec.open_store(), plan)
    return {(i.step, i.partition): i.reason for i in found if i.reason}


@pytest.fixture
def folder(tmp_path):
    for number in range(1, 9):
        put(tmp_path, number)
    return tmp_path


@pytest.fixture
def night(run_pipeline):
    return lambda spec, number, **more: run_pipeline(spec, day(number), until="materialize", **more)


def test_between_refits_a_night_reads_and_transforms_one_day(folder, night):
    spec = spec_in(folder, refit_every=7)  # 6 June is 19,880 days after 1970 began
    first, second = night(spec, 6), night(spec, 7)
    assert ran(second, "ingest") == ran(second, "materialize") == ["2024-06-07"]
    assert (ran(second, "analyze"), second.transform) == ([], first.transform)
    assert {each.action for each in night(spec, 7).steps} == {"reused"}


def test_a_refit_date_without_training_rows_is_passed_over(folder):
    spec = load_spec(spec_in(folder, refit_every=7))
    plan = plan_run(spec, spec.open_store(), RunOptions(date=day(4)))
    assert (plan.fit_date, [each.key for each in plan.fitted_on][-1]) == (day(4), "2024-06-03")


def test_late_and_rewritten_files_are_noticed_and_explained(folder, night):
    spec, file = spec_in(folder), folder / "data/2024-06-02/part-1.csv"
    night(spec, 4)
    put(folder, 3, part=2)
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(b"books", b"boots"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    why = reasons(spec, 4)
    assert why["ingest", "2024-06-02"] == "part-1.csv changed"
    assert why["ingest", "2024-06-03"] == "part-2.csv added"
    assert "  2024-06-02: part-1.csv changed\n" in headrace("plan", spec, "--date", day(4)).stdout
    assert ran(night(spec, 4), "ingest") == ["2024-06-02", "2024-06-03"]


def test_a_touched_or_moved_file_is_not_read_again(folder, night):
    night(spec_in(folder), 4)
    (folder / "data").rename(folder / "moved")
    (folder / "moved/2024-06-02/part-1.csv").touch()
    assert ran(night(spec_in(folder, source={"path": "moved/{date}/*.csv"}), 4), "ingest") == []


def test_a_changed_model_or_feature_redoes_only_its_part(folder, night):
    store = load_spec(spec_in(folder)).open_store()
    night(spec_in(folder), 4)
    assert {step for step, _ in reasons(spec_in(folder, model={"kind": "dcn"}), 4)} == {
        "train",
        "verify",
    }
    typed = [each.folder for each in store.artifacts(ROWS)]
    spec = spec_in(folder, features=CLICKS["features"] | {"user": {"op": "vocabulary"}})
    why = reasons(spec, 4)
    assert "raw data is not read again" in why["ingest", "2024-06-01"]
    assert "feature user added" in why["analyze", None]
    assert len(ran(night(spec, 4), "materialize")) == 4
    assert [each.folder for each in store.artifacts(ROWS)] == typed


def test_plan_writes_nothing(folder):
    done = headrace("plan", spec_in(folder), "--date", day(4))
    assert "ingest        run 4, reuse 0" in done.stdout
    assert not (folder / "headrace-store").exists()


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_runs_and_late_files_gives_the_records_of_a_rebuild(folder, night, seed):
    rng = random.Random(seed)
    keys = {"window": 3, "refit_every": rng.choice([1, 2, 3])}
    spec = spec_in(folder, **keys)
    for turn in range(4):
        night(spec, rng.randint(3, 8))
        late = put(folder, rng.randint(2, 7), part=rng.randint(1, 3), seed=turn + 1)
        if late.name != "part-1.csv" and rng.random() < 0.3:
            late.unlink()
    rebuild = spec_in(folder, store="rebuilt", beam={"workers": 3}, file="rebuild.yaml", **keys)
    for number in rng.sample(range(3, 9), 2):
        assert record_sets(night(spec, number)) == record_sets(night(rebuild, number))


def test_data_after_a_date_cannot_change_its_records(folder, night):
    before = night(spec_in(folder, refit_every=3), 5)
    put(folder, 6, seed=9)
    assert night(spec_in(folder, refit_every=3), 5).records == before.records


def test_a_backfill_ingests_each_day_once_and_goes_on_past_bad_data(folder, children):
    (folder / "data/2024-06-01/part-1.csv").write_text("user,other\n1,2\n")
    spec = load_spec(spec_in(folder))
    runs = [RunOptions(date=day(n), until="check", backfill=True) for n in range(4, 9)]
    results = dict(run_backfill(spec, spec.open_store(), runs, Reporter(), children))
    assert "Partition 2024-06-01" in str(results.pop(day(4)))
    assert [ran(each, "ingest") for each in results.values()] == [[str(d)] for d in results]


def test_two_runs_at_once_share_the_work(folder, children):
    spec, options = load_spec(spec_in(folder)), RunOptions(date=day(4), until="check")
    with Children() as others, ThreadPoolExecutor(2) as pool:
        runs = [
            start_run(spec, spec.open_store(), options, Reporter(), c) for c in (children, others)
        ]
        first, second = pool.map(execute, runs)
    assert sorted(ran(first, "ingest") + ran(second, "ingest")) == [
        str(day(n)) for n in (1, 2, 3, 4)
    ]
    assert first.rows == second.rows
