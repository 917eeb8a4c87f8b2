"""An undated source against an earlier version of itself."""

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.check_rates import summarize
from pipeline_runtime.monitoring.checks.versions import compare_versions
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import CLICKS, FIRST_DAY, click_rows, write_spec

ROWS = click_rows(FIRST_DAY, 20_000) | {"user": list(range(1, 20_001))}
OLD = 2000


@pytest.fixture
def stops(tmp_path):
    features = CLICKS["features"] | {
        "user": {"op": "zscore"},
        "id": {"op": "hash", "column": "user"},
    }
    spec = load_spec(write_spec(tmp_path, features=features))

    def find(rows, **changed):
        old, new = pa.table(ROWS)[:OLD], pa.table(ROWS | changed).take(list(rows))
        days = (summarize(spec, FIRST_DAY, each) for each in (new, old))
        found = compare_versions(spec, *days, with_label=True)
        return {(each.check, each.column) for each in found if each.level == "stop"}

    return find


def in_cents(start):
    return [p and p * (100 if at >= start else 1) for at, p in enumerate(ROWS["price"])]


@pytest.mark.parametrize("rows", [range(2010), range(2200), range(4000), range(20_000)])
def test_a_grown_export_passes_with_its_counter(stops, rows):
    assert stops(rows) == set()


def test_an_export_that_moves_on_passes(stops):
    assert stops(range(500, 2500)) == set()


@pytest.mark.parametrize(("count", "start"), [(2000, 0), (20_000, 0), (2200, OLD), (6000, OLD)])
def test_another_unit_stops_in_all_rows_or_in_the_new_ones(stops, count, start):
    assert ("scale", "price") in stops(range(count), price=in_cents(start))


def test_other_breaks_stop(stops):
    upper = [each.upper() for each in ROWS["category"]]
    assert stops(range(900)) >= {("volume", None)}
    assert stops(range(2200), category=upper) >= {("categories", "category")}
    assert stops(range(2200), click=np.zeros(20_000, int)) == {("balance", "click")}
    assert stops(range(2200), price=pa.nulls(20_000, pa.float64())) == {("missing", "price")}
