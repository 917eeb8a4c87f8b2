"""Days whose raw files have expired stay in history, whatever then changes in the spec."""

import datetime as dt

import pyarrow as pa
import pytest

from pipeline_runtime.artifacts.enriched import ENRICHED
from pipeline_runtime.artifacts.row_files import read_table
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.cli.app import build_app
from pipeline_runtime.errors import DataError
from pipeline_runtime.planning.plan import make_plan
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import ran, write_csv, write_spec

pytestmark = pytest.mark.slow

DAYS = [dt.date(2024, 6, day) for day in range(1, 10)]
ROWS_A_DAY = 60
COLUMNS = {"user": "int", "ts": "timestamp", "price": "float", "tip": "int", "click": "int"}
VISIT = {"user": "int", "at": "timestamp", "pages": "int"}
SPEND = {"by": ["user"], "of": "price", "stats": ["count", "sum"], "over": ["30d"]}


def table(columns=VISIT, **source):
    source = {"path": "visits/{date}.csv", **source}
    return {"visit": {"source": source, "columns": columns, "key": ["user"], "time": "at"}}


KEYS = {
    "columns": COLUMNS,
    "time": "ts",
    "window": 2,
    "tables": table(),
    "history": {"spend": SPEND},
    "features": {name: {"op": "zscore"} for name in ("spend_count_30d", "visit_pages")},
}


def write_day(folder, day):
    """User 0 has one row a day, and visits on the first day alone."""
    users = list(range(ROWS_A_DAY))
    orders = {
        "user": users,
        "ts": [f"{day} 12:00"] * ROWS_A_DAY,
        "price": ["-999.0" if day == DAYS[1] else 0.1, *(day.day / 99 + u for u in users[1:])],
        "tip": [user % 3 for user in users],
        "coupon": [user % 4 for user in users],
        "click": [user % 2 for user in users],
    }
    write_csv(folder / "data" / f"{day}.csv", orders)
    visitors = users[day != DAYS[0] :]
    visits = {"user": visitors, "at": [f"{day} 08:00"] * len(visitors)}
    visits |= {name: [7] * len(visitors) for name in ("pages", "clicks")}
    write_csv(folder / "visits" / f"{day}.csv", visits)


@pytest.fixture
def night(tmp_path, run_pipeline):
    """Runs the last day, after the first five have expired. Gives the first user's made columns."""
    for day in DAYS:
        write_day(tmp_path, day)
    run_pipeline(write_spec(tmp_path, **KEYS), DAYS[-2], until="enrich")
    for day in DAYS[:5]:
        for folder in ("data", "visits"):
            (tmp_path / folder / f"{day}.csv").unlink()

    def run(**keys):
        spec = load_spec(write_spec(tmp_path, **KEYS | keys))
        result, store = run_pipeline(spec.path, DAYS[-1], until="enrich"), spec.open_store()
        assert not result.excluded
        plan = make_plan(spec, DAYS[-1], RunRecord(store, result.run).request().partitions, store)
        made = store.get(ENRICHED, plan.enriched_by_partition[str(DAYS[-1])])
        rows = pa.concat_tables(read_table(made.path(name)) for name in made.facts.row_files)
        return rows.to_pylist()[0] | {"read": ran(result, "ingest")}

    return run


def gc(folder):
    build_app()(["gc", str(folder / "spec.yaml"), "--older-than", "0"], standalone_mode=False)


def test_they_outlast_added_and_removed_columns_and_gc(night, tmp_path):
    def assert_whole(**keys):
        found = night(**keys)
        assert (found["spend_count_30d"], found["visit_pages"]) == (8, 7)
        return found

    added = {
        "columns": COLUMNS | {"coupon": {"type": "int", "required": True}},
        "tables": table(VISIT | {"clicks": "int"}),
        "features": KEYS["features"] | {"coupon": {"op": "vocabulary"}},
    }
    gc(tmp_path)
    assert_whole(**added)
    assert assert_whole(**added)["read"] == []
    assert_whole(columns={name: kind for name, kind in COLUMNS.items() if name != "tip"})
    gc(tmp_path)
    tips = {"spend": SPEND | {"of": "tip"}}
    assert_whole(columns=COLUMNS | {"tip": "float"}, history=tips)


def test_a_new_null_value_reaches_them_and_restored_files_are_read_again(night, tmp_path):
    source = {"path": "data/{date}.csv", "null_values": ["-999"]}
    found = night(source=source)
    assert (found["spend_count_30d"], found["spend_sum_30d"]) == (7, pytest.approx(0.7))
    write_day(tmp_path, DAYS[0])
    assert night(source=source)["read"] == [str(DAYS[0])]


def test_a_history_or_join_that_needs_what_they_lack_is_refused(night):
    coupons = {
        "columns": COLUMNS | {"coupon": "int"},
        "history": {"spend": SPEND | {"of": "coupon"}},
    }
    with pytest.raises(DataError, match=r"without 'coupon'.*`source.missing_in_expired_days`"):
        night(**coupons)
    with pytest.raises(DataError, match=r"'price' as float, not int.*history.spend.over"):
        night(columns=COLUMNS | {"price": "int"})
    clicks = {"features": KEYS["features"] | {"visit_clicks": {"op": "zscore"}}}
    with pytest.raises(DataError, match=r"`tables.visit.source.missing_in_expired_days`"):
        night(tables=table(VISIT | {"clicks": "int"}), **clicks)

    source = {"path": "data/{date}.csv", "missing_in_expired_days": ["coupon"]}
    assert night(source=source, **coupons)["spend_count_30d"] == 3


def test_a_damaged_only_copy_is_named(night, tmp_path):
    store = load_spec(tmp_path / "spec.yaml").open_store()
    (rows,) = (each for each in store.artifacts(ROWS) if each.recipe.partition == str(DAYS[0]))
    with open(rows.path(rows.facts.row_files[0].name), "ab") as file:
        file.write(b"?")
    for columns in (COLUMNS, COLUMNS, COLUMNS | {"coupon": "int"}):
        with pytest.raises(DataError, match=r"has expired, and .*`source.exclude`"):
            night(columns=columns)
    source = {"path": "data/{date}.csv", "exclude": [str(DAYS[0])]}
    assert night(source=source)["spend_count_30d"] == 7
