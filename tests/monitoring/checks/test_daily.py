"""Columns with one value, or a few, for all of a day's rows."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest

from benchmarks import check_rates, daily_weather
from pipeline_runtime.cli.demo import flights as demo
from pipeline_runtime.monitoring.checks.compare import compare
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import CLICKS, click_rows, write_spec

ROWS = 600


@pytest.fixture
def stops(tmp_path):
    """The checks that stop the last of some days. Each day's values are shared among its rows."""

    def find(values, kind="float"):
        op = {"op": "vocabulary" if kind == "string" else "zscore"}
        keys = {"columns": CLICKS["columns"] | {"day_s": kind}, "features": {"day_s": op}}
        spec, days = load_spec(write_spec(tmp_path, window=28, **keys)), []
        for at, own in enumerate(values):
            date = dt.date(2024, 6, 1) + dt.timedelta(days=at)
            shared = np.resize(np.array(own, object), ROWS)
            column = pa.array(shared, pa.string() if kind == "string" else pa.float64())
            table = pa.table(click_rows(date, ROWS) | {"day_s": column})
            days.append(check_rates.summarize(spec, date, table))
        return {each.check for each in compare(spec, days[-1], days[:-1]) if each.level == "stop"}

    return find


PRESSURE = np.random.default_rng(0).normal(1015, 6, (20, 3)).round(1).tolist()
SOME_SHOPS = [(np.arange(5) < n).tolist() for n in np.random.default_rng(0).integers(1, 5, 20)]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([0] * 20 + [1], "float"),
        ([[0, 0, 0]] * 18 + [[0, 0.1, 0], [0.2, 0, 0], [31, 25, 12]], "float"),
        ([9, 12, 8, 11, 7, 10, 13, 9, 0.2], "float"),
        ([*(np.array(SOME_SHOPS) * 1.0).tolist(), [1] * 5], "float"),
        ([["sun"] * 3] * 15 + [["sun", "fog", "sun"], ["snow", "snow", "hail"]], "string"),
        (["spring sale"] * 10 + [None] * 3 + ["summer sale"] * 7 + [None], "string"),
    ],
    ids=["promotion", "storm", "frost", "all shops", "new sky", "no campaign"],
)
def test_a_new_day_may_bring_any_value(stops, values, kind):
    assert stops(values, kind) == set()


@pytest.mark.parametrize("places", [1, 3])
@pytest.mark.parametrize(("factor", "check"), [(100, "scale"), (0.01, "scale"), (0, "constant")])
def test_a_value_that_no_day_could_have_still_stops(stops, places, factor, check):
    values = [each[:places] for each in PRESSURE]
    assert stops([*values, [each * factor for each in values[0]]]) == {check}


def test_a_zero_that_the_days_kept_clear_of_stops(stops):
    assert stops([*range(40, 90, 3), 0]) == {"constant"}
    assert stops(["sun", "rain", "sun", "fog", "sun", "0"], "string") == {"constant"}


def test_a_column_that_never_had_a_gap_stops_while_it_is_gone(stops):
    assert stops([*PRESSURE, None]) == stops([*PRESSURE, None, None, None]) == {"missing"}


def test_a_rare_flag_is_still_a_column_of_rows(stops):
    flags = [[1] * (at % 3 == 0) + [0] * ROWS for at in range(20)]
    assert "shift" in stops([*flags, 1])


def test_the_flights_of_a_wet_spring_pass_with_their_weather(tmp_path):
    flights = load_spec(demo.lay_out(tmp_path))
    spring = {d: rows for d, rows in check_rates.read_days(flights).items() if d.month in (4, 5)}
    spec = daily_weather.with_columns(flights, "weather")
    tables = daily_weather.added(spring, by_airport=True)
    days = [check_rates.summarize(spec, date, table) for date, table in tables.items()]
    found = [f for at in range(27, len(days)) for f in compare(spec, days[at], days[at - 27 : at])]
    assert [each.message for each in found if each.level == "stop"] == []
