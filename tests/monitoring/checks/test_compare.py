"""The checks as a plain function of summaries."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import check_rates
from pipeline_runtime.artifacts.column_summaries import ColumnSummary
from pipeline_runtime.artifacts.number_summaries import Numbers
from pipeline_runtime.cli.demo import flights as demo
from pipeline_runtime.errors import SpecError
from pipeline_runtime.monitoring.checks.compare import compare
from pipeline_runtime.monitoring.checks.histograms import histogram
from pipeline_runtime.spec import load_spec, parse_spec
from tests.support.pipelines import CLICKS, click_rows, write_spec

MONDAY = dt.date(2024, 7, 1)


@pytest.fixture
def findings(tmp_path):
    """The findings of a day after `days` others. `every` edits all days, and `today` the last."""

    def find(today=None, every=None, *, date=MONDAY, days=14, rows=lambda day: 600, seed=0, **keys):
        spec, summaries = load_spec(write_spec(tmp_path, **keys)), []
        for day in (date - dt.timedelta(days=n) for n in range(days, -1, -1)):
            columns = click_rows(day, rows(day), seed)
            for edit in filter(None, (every, today if day == date else None)):
                columns |= edit(columns, day)
            types = {"price": pa.float32(), "category": pa.string(), "click": pa.int64()}
            table = pa.table({name: pa.array(v, types.get(name)) for name, v in columns.items()})
            summaries.append(check_rates.summarize(spec, day, table))
        found = compare(spec, summaries[-1], summaries[:-1])
        return {(each.level, each.check, each.column) for each in found}

    return find


def each_value(name, change):
    return lambda columns, day: {name: [v if v is None else change(v) for v in columns[name]]}


def filled(name, value, step=1, spared=0):
    """Every `step`th value is replaced, but for every `spared`th."""

    def edit(columns, day):
        kept = (at % step or (spared and not at % spared) for at in range(len(columns[name])))
        return {
            name: [v if is_kept else value for v, is_kept in zip(columns[name], kept, strict=True)]
        }

    return edit


CENTS = each_value("price", lambda price: price * 100)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (CENTS, ("stop", "scale", "price")),
        (each_value("price", lambda price: price / 100), ("stop", "scale", "price")),
        (each_value("price", lambda price: -price), ("stop", "shift", "price")),
        (each_value("price", lambda price: price * 2.5), ("warn", "scale", "price")),
        (filled("price", 0), ("stop", "constant", "price")),
        (filled("price", None), ("stop", "missing", "price")),
        (filled("price", None, step=5), ("warn", "missing", "price")),
        (filled("ts", None), ("stop", "missing", "ts")),
        (each_value("category", str.upper), ("stop", "categories", "category")),
        (filled("category", "pets", step=6), ("warn", "categories", "category")),
        (
            each_value("category", lambda c: c.replace("tools", "toys")),
            ("warn", "categories", "category"),
        ),
        (filled("click", 0), ("stop", "balance", "click")),
        (filled("click", 1, step=3), ("warn", "balance", "click")),
        (filled("click", None, spared=10), ("stop", "missing", "click")),
    ],
)
def test_gross_breaks_stop_and_lesser_ones_warn(findings, edit, expected):
    found = findings(edit)
    assert expected in found
    assert {(level, column) for level, _, column in found} == {(expected[0], expected[2])}


def test_a_day_whose_labels_have_not_come_does_not_fail(findings):
    assert not findings(filled("click", None))


@pytest.mark.parametrize("rows", [1, 3, 12, 40, 600])
def test_steady_data_of_any_size_is_never_stopped(findings, rows):
    for seed in range(8):
        found = findings(rows=lambda day: rows, seed=seed, days=1 + seed * 2)
        assert "stop" not in {level for level, _, _ in found}
        assert rows < 600 or not found


def test_half_the_rows_stop_a_steady_source_and_twice_the_rows_warn(findings):
    assert findings(rows=lambda day: 300 if day == MONDAY else 600) == {("stop", "volume", None)}
    assert findings(rows=lambda day: 1200 if day == MONDAY else 600) == {("warn", "volume", None)}


def test_volume_allows_for_the_weekly_rhythm(findings):
    saturday = MONDAY - dt.timedelta(days=2)

    def quiet_weekends(day):
        return 200 if day.weekday() > 4 else 600

    assert not findings(date=saturday, rows=quiet_weekends)
    assert findings(date=saturday, rows=quiet_weekends, days=5) == {("warn", "volume", None)}
    halved = findings(
        date=saturday, rows=lambda day: quiet_weekends(day) // (1 + (day == saturday))
    )
    assert halved == {("stop", "volume", None)}
    as_a_weekend = findings(rows=lambda day: 200 if day == MONDAY else quiet_weekends(day))
    assert as_a_weekend == {("stop", "volume", None)}


def test_what_happens_every_monday_is_no_finding(findings):
    assert not findings(every=lambda c, day: CENTS(c, day) if day.weekday() == 0 else {})


def test_a_broken_earlier_day_neither_stops_a_good_one_nor_hides_a_bad_one(findings):
    def broken(columns, day):
        return CENTS(columns, day) if (MONDAY - day).days in (1, 2) else {}

    assert not findings(every=broken)
    assert ("stop", "scale", "price") in findings(CENTS, every=broken)


def test_times_calendar_parts_counters_and_unused_columns_may_move(findings):
    def moving(columns, day):
        start = 600 * (day - dt.date(2024, 1, 1)).days
        return {"month": [day.month] * 600, "order": list(range(start, start + 600))}

    features = {"ts": {"op": "zscore"}, "month": {"op": "vocabulary"}, "order": {"op": "zscore"}}
    columns = CLICKS["columns"] | {"month": "int", "order": "int"}
    assert not findings(filled("user", None), moving, columns=columns, features=features)


@pytest.mark.parametrize(
    ("checks", "levels"),
    [
        ({"scale": {"stop": 500}, "shift": "off"}, {"warn"}),
        ({"columns": {"price": {"scale": {"stop": "off"}, "shift": False}}}, {"warn"}),
        ({"columns": {"price": "off"}}, set()),
        ({"columns": {"category": "off"}}, {"stop"}),
        ({"scale": "off", "shift": "off", "columns": {"price": {"scale": {"stop": 50}}}}, {"stop"}),
    ],
)
def test_thresholds_are_set_for_all_columns_or_for_one(findings, checks, levels):
    assert {level for level, _, _ in findings(CENTS, checks=checks)} == levels


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_labels_of_other_tasks_are_checked(findings, task):
    name, edit = {
        "regression": ("price", CENTS),
        "multiclass": ("category", filled("category", "toys")),
    }[task]
    keys = {"label": {"column": name, "task": task}, "features": {"user": {"op": "hash"}}}
    assert not findings(**keys)
    assert {(level, column) for level, _, column in findings(edit, **keys)} == {("stop", name)}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"checks": {"columns": {"prise": "off"}}}, "Did you mean 'price'"),
        ({"checks": {"scale": {"stop": "lots"}}}, "not a threshold"),
        ({"checks": {"columns": {"price": {"scal": "off"}}}}, "Did you mean `scale`"),
        ({"gate": {"floors": {"rmse": 3}}}, "not a binary metric"),
        ({"gate": {"slice_floors": {"auc": 0.7}}}, "needs `slices`"),
    ],
)
def test_mistakes_in_the_spec_are_named(tmp_path, keys, words):
    with pytest.raises(SpecError, match=words):
        load_spec(write_spec(tmp_path, **keys))


_FLOATS = st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), max_size=60)


@settings(max_examples=60)
@given(_FLOATS, _FLOATS)
def test_a_histogram_holds_every_value(own, earlier):
    both = [ColumnSummary(len(each), 0, Numbers.of(np.array(each))) for each in (own, earlier)]
    if own or earlier:
        made = histogram("x", "float", *both)
        assert len(made.labels) <= 32
        assert sum(made.own) == pytest.approx(float(bool(own)), abs=1e-3)
        assert sum(made.earlier) == pytest.approx(float(bool(earlier)), abs=1e-3)


@pytest.mark.parametrize("name", ["flights", "retail"])
def test_real_days_pass_and_planted_faults_are_caught(tmp_path, request, name):
    """The first five weeks. benchmarks/check_rates.py does every day."""
    if name == "flights":
        spec = load_spec(demo.lay_out(tmp_path))
    else:
        spec = parse_spec(check_rates.RETAIL, str(request.getfixturevalue("shared") / "data" / "x"))
    days = dict(list(check_rates.read_days(spec).items())[:35])
    results = check_rates.measure(spec, days, halve=name == "flights", verbose=False)
    assert sum(results["real days left out"]) <= 1
    assert np.mean(results["all faults: caught"]) >= 0.95
