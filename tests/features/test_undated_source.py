"""An undated source with `time` has a date, as of which its labels mature and its lookups stand."""

import datetime as dt
import json

import pytest

from pipeline_runtime import DataError
from pipeline_runtime.registry import releases
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import headrace, write_csv, write_spec

pytestmark = pytest.mark.slow
DAYS = [dt.date(2024, 6, day) for day in range(1, 31)]
ROWS = 20  # a day


def write_returns(folder, last):
    """Every other order is returned, three days later. The export ends with `last`."""
    orders = [n for n in range(0, ROWS * (len(DAYS) - 3), 2) if DAYS[n // ROWS + 3] <= last]
    times = [f"{DAYS[n // ROWS + 3]} 08:00" for n in orders]
    write_csv(folder / "returns.csv", {"id": orders, "at": times})


@pytest.fixture
def spec(tmp_path):
    times = [f"{day} 12:{n:02}" for day in DAYS for n in range(ROWS)]
    numbers = list(range(len(times)))
    write_csv(
        tmp_path / "orders.csv",
        {"id": numbers, "ts": times, "price": [n * 7 % 101 for n in numbers]},
    )
    write_returns(tmp_path, DAYS[-1])
    columns = {"id": "int", "at": "timestamp"}
    return write_spec(
        tmp_path,
        source={"path": "orders.csv"},
        columns={"id": "int", "ts": "timestamp", "price": "float"},
        time="ts",
        window=None,
        split=None,
        tables={
            "returned": {
                "source": {"path": "returns.csv"},
                "columns": columns,
                "key": "id",
                "time": "at",
            }
        },
        features={"price": {"op": "zscore"}},
        label={"from": "returned", "within": "10d", "task": "binary"},
    )


def test_the_date_is_that_of_the_newest_row_and_the_last_labels_are_immature(spec, run_pipeline):
    assert json.loads(headrace("plan", spec, "--json").stdout)["date"] == str(DAYS[-1])
    rows = run_pipeline(spec, DAYS[-1], until="enrich").rows
    assert (rows.immature, rows.labelled) == (10 * ROWS, 20 * ROWS)


def test_a_run_sees_no_row_from_after_its_date(spec, run_pipeline):
    rows = run_pipeline(spec, DAYS[19], until="enrich").rows
    assert (rows.read, rows.labelled) == (30 * ROWS, 10 * ROWS)


def test_a_labels_table_that_ends_early_is_refused(spec, tmp_path, run_pipeline):
    write_returns(tmp_path, DAYS[24])
    with pytest.raises(DataError, match=f"returned ends on {DAYS[24]}.*--date {DAYS[24]}"):
        run_pipeline(spec, DAYS[-1], until="enrich")
    assert run_pipeline(spec, DAYS[24], until="enrich").rows.labelled == 15 * ROWS


def with_history(folder, *, of=None, days=DAYS, **source):
    """Of the orders' own prices, or of the returns."""
    times = [f"{day} 12:{n:02}" for day in days for n in range(ROWS)]
    numbers = range(len(times))
    rows = {"id": [n % 7 for n in numbers], "ts": times, "y": [n * n % 3 for n in numbers]}
    write_csv(folder / "orders.csv", rows)
    write_returns(folder, DAYS[20])
    returned = {"columns": {"id": "int", "at": "timestamp"}, "key": "id", "time": "at"}
    return write_spec(
        folder,
        source={"path": "orders.csv", **source},
        columns={"id": "int", "ts": "timestamp", "y": "int"},
        time="ts",
        window=None,
        split=None,
        tables={of: {"source": {"path": "returns.csv"}, **returned}} if of else None,
        history={"seen": {"by": ["id"], "from": of, "stats": ["count"], "over": ["7d"]}},
        features={"seen_count_7d": {"op": "log"}},
        label={"column": "y", "task": "binary"},
        training={"epochs": 1},
        gate="off",
    )


def test_an_export_that_has_stopped_never_empties_the_served_history(tmp_path, run_pipeline):
    spec, later = with_history(tmp_path), DAYS[-1] + dt.timedelta(days=3)
    run_pipeline(spec, DAYS[-1])
    served = releases.latest(store := load_spec(spec).open_store())
    with pytest.raises(DataError, match=f"ends on {DAYS[-1]}.*`source.missing_days: skip`"):
        run_pipeline(spec, later)
    assert releases.latest(store) == served
    run_pipeline(with_history(tmp_path, missing_days="skip"), later, until="enrich")
    assert releases.latest(store).export != served.export


def test_a_closed_weekend_is_no_early_end(tmp_path, run_pipeline):
    spec = with_history(tmp_path, days=[day for day in DAYS if day.weekday() < 5])
    assert DAYS[-1].weekday() == 6
    assert run_pipeline(spec, DAYS[-1], until="enrich").rows.read == 20 * ROWS


def test_rare_events_may_pause_but_not_stop(tmp_path, run_pipeline):
    days = [DAYS[-1] - dt.timedelta(days=3 * n + n % 2) for n in range(20)]
    spec = with_history(tmp_path, days=days)
    assert run_pipeline(spec, DAYS[-1] + dt.timedelta(days=8), until="enrich").rows.read
    with pytest.raises(DataError, match=f"ends on {DAYS[-1]}"):
        run_pipeline(spec, DAYS[-1] + dt.timedelta(days=30), until="enrich")


def test_a_historys_table_that_ends_early_is_refused(tmp_path, run_pipeline):
    with pytest.raises(DataError, match=f"returned ends on {DAYS[20]}"):
        run_pipeline(with_history(tmp_path, of="returned"), DAYS[-1], until="enrich")


def test_a_stray_row_does_not_hide_that_the_export_has_stopped(tmp_path, run_pipeline):
    spec, stray = with_history(tmp_path), DAYS[-1] + dt.timedelta(days=50)
    with open(tmp_path / "orders.csv", "a") as file:
        file.write(f"1,{stray} 12:00,0\n")
    with pytest.raises(DataError, match=f"ends on {DAYS[-1]} apart from a few stray rows"):
        run_pipeline(spec, stray, until="enrich")
    assert run_pipeline(spec, DAYS[-1], until="enrich").rows.labelled == len(DAYS) * ROWS
