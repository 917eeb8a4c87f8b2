"""The check step in real runs."""

import datetime as dt
from pathlib import Path

import pytest

from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.checks import overrides
from pipeline_runtime.errors import DataError
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import click_rows, headrace, write_csv, write_days, write_spec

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


def test_only_the_runs_own_day_can_stop_it(spec, run_pipeline):
    rewrite(spec, DAY, factor=100)
    (spec.parent / "data" / "2024-06-02.csv").write_text("other,columns\n1,2\n")
    first, again = (run_pipeline(spec, NEXT, until="check") for _ in range(2))
    assert (first.status, first.warnings) == ("partial", ())
    assert "the 9 days before" in Path(first.report).read_text()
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


def test_later_runs_warn_of_a_failed_day_in_their_window_until_it_is_mended(spec, run_pipeline):
    rewrite(spec, DAY, factor=100)
    with pytest.raises(DataError):
        run_pipeline(spec, DAY, until="check")
    (warning,) = run_pipeline(spec, NEXT, until="check").warnings
    assert f"holds {DAY}, which failed its checks" in warning
    rewrite(spec, DAY)
    assert run_pipeline(spec, NEXT, until="check").warnings == ()
