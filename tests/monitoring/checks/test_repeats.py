"""Repeated deliveries, against rows that recur by nature."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.check_rates import summarize
from pipeline_runtime.monitoring.checks.repeats import check_repeats
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import click_rows, write_spec

DAYS = [dt.date(2024, 6, 1) + dt.timedelta(days=n) for n in range(15)]


@pytest.fixture
def stopped(tmp_path):
    """The places of the days that fail, among tables of the first days."""

    def find(tables, **keys):
        spec = load_spec(write_spec(tmp_path, **keys))
        days = [summarize(spec, day, table) for day, table in zip(DAYS, tables, strict=False)]
        found = [check_repeats(spec, day, days[:at]) for at, day in enumerate(days)]
        return [at for at, each in enumerate(found) if each and each.level == "stop"]

    return find


def clicks(at, rows=2000):
    return pa.table(click_rows(DAYS[at], rows))


def dated(at, **columns):
    """With a time that only says which day's export it is."""
    rows = len(columns["click"])
    usual = {"user": [1] * rows, "category": ["a"] * rows, "price": [1.0] * rows}
    return pa.table(usual | {"ts": [dt.datetime.combine(DAYS[at], dt.time())] * rows} | columns)


def test_every_delivery_but_the_first_fails_from_the_first_day_on(stopped):
    assert stopped([clicks(0)] * 15) == list(range(1, 15))
    assert stopped([clicks(0, 5), clicks(1, 5), clicks(2, 5), clicks(0, 5)]) == [3]


def test_a_new_date_on_old_rows_is_no_new_day(stopped):
    old = {name: each for name, each in click_rows(DAYS[0]).items() if name != "ts"}
    assert stopped([dated(at, **old) for at in range(3)]) == [1, 2]


def test_a_day_that_holds_much_of_another_fails(stopped):
    fresh = [clicks(at) for at in range(5)]
    assert stopped([*fresh, pa.concat_tables([fresh[4][:1000], clicks(5)[:1000]])]) == [5]
    assert stopped([*fresh, pa.concat_tables([fresh[4][:20], clicks(5)])]) == []


def test_exports_that_always_overlap_fail_where_rows_have_their_time(stopped):
    tables = [pa.concat_tables([clicks(at), clicks(at + 1)]) for at in range(4)]
    assert stopped(tables, time="ts") == [1, 2, 3]


def test_a_file_that_one_day_holds_twice_fails(stopped):
    assert stopped([pa.concat_tables([clicks(0)] * 2)]) == [0]
    assert stopped([clicks(0), pa.concat_tables([clicks(1), clicks(1)[:700]])]) == [1]


@pytest.mark.parametrize("kinds", [1, 3, 40, 500, 5000])
@pytest.mark.parametrize("rows", [12, 300, 3000])
def test_few_kinds_of_rows_recur_by_chance(stopped, kinds, rows):
    rng = np.random.default_rng([kinds, rows])
    sizes = [rows // 6 if day.weekday() > 4 else rows for day in DAYS]
    tables = [
        dated(at, user=rng.integers(kinds, size=size), click=rng.integers(2, size=size))
        for at, size in enumerate(sizes)
    ]
    assert stopped(tables) == []


def test_the_same_shops_each_day_recur_by_nature(stopped):
    rng = np.random.default_rng(0)
    tables = [dated(at, user=range(200), click=(rng.random(200) < 0.005) * 1) for at in range(15)]
    assert stopped(tables) == []
