"""The check step in real runs."""

import datetime as dt
from pathlib import Path

import pytest

from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.errors import DataError
from pipeline_runtime.planning import overrides
from pipeline_runtime.planning.plan import make_plan
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.dates import days_between
from tests.support.pipelines import (
    CLICKS,
    FIRST_DAY,
    click_rows,
    headrace,
    write_csv,
    write_days,
    write_spec,
)

pytestmark = pytest.mark.slow

DAY = dt.date(2024, 6, 10)
NEXT = DAY + dt.timedelta(days=1)


@pytest.fixture
def spec(tmp_path):
    write_days(tmp_path, days=11)
    return write_spec(tmp_path)


def rewrite(spec, day, rows=600, factor=1):
    columns = click_rows(day, rows)
    columns["price"] = [price and price * factor for price in columns["price"]]
    write_csv(spec.parent / "data" / f"{day}.csv", columns)


def test_dollars_become_cents_and_the_run_stops_before_training(spec):
    rewrite(spec, DAY, factor=100)
    done = headrace("run", spec, "--date", DAY)
    assert done.returncode == 3
    assert "Column price has values" in done.stderr
    assert "--force" in done.stderr
    assert "Traceback" not in done.stderr
    store = Path(load_spec(spec).open_store().root)
    assert not (store / "transform").exists()
    (report,) = store.glob("runs/*/report.html")
    assert "<h1>Failed</h1>" in report.read_text()
    assert "checks.columns.price.scale" in report.read_text()


@pytest.mark.parametrize("rows", [300, 0])
def test_a_steady_source_that_loses_rows_stops_the_run(spec, run_pipeline, rows):
    rewrite(spec, DAY, rows=rows)
    with pytest.raises(DataError, match=f"The volume is {rows} rows"):
        run_pipeline(spec, DAY, until="check")


def test_an_earlier_day_that_fails_is_left_out_though_no_run_saw_it(spec, run_pipeline):
    rewrite(spec, DAY, factor=100)
    (spec.parent / "data" / "2024-06-02.csv").write_text("other,columns\n1,2\n")
    first, again = (run_pipeline(spec, NEXT, until="check") for _ in range(2))
    ((date, rows, reason),) = (dict(each).values() for each in first.excluded)
    assert (first.status, date, rows, first.rows.read) == ("partial", DAY, 600, 1800)
    assert first.warnings == (f"{DAY} failed its checks, and is left out: {reason}",)
    assert "Column price has values" in reason
    assert "the 9 days before" in Path(first.report).read_text()
    assert "Days that are left out" in Path(first.report).read_text()
    assert {each.action for each in again.steps} == {"reused"}


def test_an_override_is_recorded_and_accepts_the_change_for_later_days(spec, run_pipeline):
    for day in (DAY, NEXT):
        rewrite(spec, day, factor=100)
    with pytest.raises(DataError, match="price"):
        run_pipeline(spec, NEXT, until="check")
    forced = run_pipeline(spec, DAY, until="check", force=True)
    (override,) = overrides.among(load_spec(spec).open_store(), [DAY, NEXT])
    assert (override.date, override.run) == (DAY, forced.run)
    assert {each.column for each in override.findings} == {"price"}
    assert f"{override.actor} went on past failed data checks" in Path(forced.report).read_text()
    assert f"accepted for {DAY}" in run_pipeline(spec, NEXT, until="check").warnings[0]
    rewrite(spec, NEXT, factor=10_000)
    with pytest.raises(DataError, match="price"):
        run_pipeline(spec, NEXT, until="check")


def test_checks_that_are_off_read_no_day_outside_the_window(spec, run_pipeline):
    rewrite(spec, DAY, factor=100)
    spec = write_spec(spec.parent, checks="off")
    assert run_pipeline(spec, DAY, until="check").status == "partial"
    assert len(list(load_spec(spec).open_store().artifacts(ROWS))) == 4


def test_a_day_is_held_to_its_checks_as_it_now_is(spec, run_pipeline, tmp_path):
    def excluded(**options):
        return [each.date for each in run_pipeline(spec, NEXT, until="check", **options).excluded]

    run_pipeline(spec, DAY, until="check")
    assert excluded() == []
    rewrite(spec, DAY, rows=60)
    assert excluded() == excluded(store=tmp_path / "fresh") == [DAY]
    run_pipeline(spec, DAY, until="check", force=True)
    assert excluded() == []
    rewrite(spec, DAY, rows=50)  # not what was accepted
    assert excluded() == [DAY]
    rewrite(spec, DAY)
    assert run_pipeline(spec, NEXT, until="check").warnings == ()


def test_a_bad_first_day_is_told_by_the_days_after_it(spec, run_pipeline):
    rewrite(spec, FIRST_DAY, factor=100)
    result = run_pipeline(spec, FIRST_DAY + dt.timedelta(days=3), until="check")
    assert [each.date for each in result.excluded] == [FIRST_DAY]


def test_losing_over_a_third_of_the_window_stops_the_run(spec, run_pipeline):
    before = DAY - dt.timedelta(days=1)
    for day in (before, DAY):
        rewrite(spec, day, factor=100)
    with pytest.raises(DataError, match="2 of the window's 4 days failed"):
        run_pipeline(spec, NEXT, until="check")
    assert len(run_pipeline(spec, NEXT, until="check", force=True).excluded) == 2
    (spec.parent / "data" / f"{before}.csv").unlink()
    listed = write_spec(spec.parent, source={**CLICKS["source"], "exclude": [before, DAY]})
    result = run_pipeline(listed, NEXT, until="check")
    assert (result.rows.read, result.warnings) == (1200, ())
    assert [(each.date, each.rows) for each in result.excluded] == [(DAY, 600)]


def test_failed_days_may_be_kept_or_may_stop_the_run(spec, run_pipeline):
    rewrite(spec, DAY, factor=100)
    kept = run_pipeline(
        write_spec(spec.parent, checks={"failed_days": "keep"}), NEXT, until="check"
    )
    assert (kept.rows.read, kept.excluded) == (2400, ())
    assert "is kept" in kept.warnings[0]
    with pytest.raises(DataError, match=f"{DAY}: Column price"):
        run_pipeline(write_spec(spec.parent, checks={"failed_days": "stop"}), NEXT, until="check")


def test_the_transform_is_not_refitted_when_its_raw_files_expire(spec, run_pipeline):
    spec = load_spec(write_spec(spec.parent, refit_every=7))
    store, fitted = spec.open_store(), set()
    for date in days_between(dt.date(2024, 6, 6), NEXT):  # the first is a day of refitting
        (Path(spec.folder) / "data" / f"{date - dt.timedelta(days=4)}.csv").unlink()
        record = RunRecord(store, run_pipeline(spec.path, date, until="check").run)
        fitted.add(make_plan(spec, date, record.request().partitions, store).transform.fingerprint)
    assert len(fitted) == 1
