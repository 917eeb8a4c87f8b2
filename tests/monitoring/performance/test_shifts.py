"""Inputs that leave the training data, on made-up days and in real nights without labels."""

import datetime as dt

import numpy as np
import pytest

from pipeline_runtime.artifacts.column_summaries import Categories, ColumnSummary
from pipeline_runtime.artifacts.number_summaries import Numbers
from pipeline_runtime.monitoring.performance import shifts
from pipeline_runtime.monitoring.performance.input_checks import InputCheck, Shift
from pipeline_runtime.monitoring.status.state import State
from pipeline_runtime.spec import load_spec
from tests.support.inbox import Inbox
from tests.support.pipelines import CLICKS, click_rows, write_csv, write_days, write_spec

ROWS = 900


def numbers(values, missing=0):
    return {"x": ColumnSummary(len(values) + missing, missing, Numbers.of(np.asarray(values)))}


def tokens(**counts):
    total = sum(counts.values())
    return {"x": ColumnSummary(total, 0, categories=Categories(counts, total))}


def delays(rng, zeroed=0.0, added=0):
    values = rng.exponential(rng.uniform(15, 30), ROWS).round() - 8 + added
    return np.where(rng.random(ROWS) < zeroed, 0, values)


def found(training, day):
    return [(each.measure, each.value) for each in shifts.find(training, day, ["x"], None)]


@pytest.mark.parametrize("seed", range(3))
def test_a_slide_towards_one_value_is_found_although_each_night_trains_on_it(seed):
    rng = np.random.default_rng(seed)
    days = [numbers(delays(rng, 0.02 * max(n - 27, 0))) for n in range(34)]
    nights = [found(days[n - 28 : n - 3], days[n]) for n in range(28, 34)]
    assert (nights[0], nights[-1]) == ([], [("value", "0")])


def test_a_move_a_gap_and_a_new_value_are_found():
    rng = np.random.default_rng(0)
    training = [numbers(delays(rng)) for _ in range(25)]
    assert found(training, numbers(delays(rng))) == []
    assert found(training, numbers(delays(rng, added=30))) == [("distance", None)]
    assert found(training, numbers(delays(rng), missing=300)) == [("missing", None)]
    usual = [tokens(a=500, b=400)] * 5
    assert found(usual, tokens(a=400, b=300, c=200)) == [("value", "'c'")]
    assert found(usual, tokens(a=650, b=250)) == []


def test_columns_that_jump_from_day_to_day_by_nature_are_not_reported():
    weather = [numbers([float(n % 11)] * ROWS) for n in range(25)]
    assert found(weather, numbers([30.0] * ROWS)) == []
    promotions = [tokens(on=ROWS) if n == 12 else tokens(off=ROWS) for n in range(25)]
    assert found(promotions, tokens(on=ROWS)) == []


def test_a_spell_outlasts_a_few_bad_training_days_but_not_a_column_that_always_jumps():
    shift = Shift(column="x", measure="distance", share=1)
    last = InputCheck(date=dt.date(2024, 6, 1), model="", inputs="", shifts=[shift])
    flickering = [numbers([9.0 if n in (20, 22) else 1.0] * ROWS) for n in range(25)]
    weather = [numbers([float(n)] * ROWS) for n in range(25)]
    assert list(shifts.find(flickering, numbers([9.0] * ROWS), ["x"], last))
    assert not list(shifts.find(weather, numbers([30.0] * ROWS), ["x"], last))


def test_an_older_models_32_bit_values_are_the_same_values():
    values = np.repeat([0.1, 0.7], ROWS)
    assert found([numbers(values.astype(np.float32))] * 5, numbers(values)) == []


def test_a_small_day_proves_little():
    rng = np.random.default_rng(0)
    training = [numbers(rng.normal(size=ROWS))]
    assert not any(found(training, numbers(rng.normal(size=8))) for _ in range(200))


@pytest.mark.slow
def test_a_shift_is_an_alert_before_its_labels_arrive(tmp_path, run_pipeline):
    """The model takes `price` only through a derived column, and has no use for `user`."""
    write_days(tmp_path, days=6)
    rows = click_rows(dt.date(2024, 6, 7))
    rows["price"] = [price and price + 28.125 for price in rows["price"]]
    rows |= {"user": [user + 150 for user in rows["user"]], "click": [None] * 600}
    write_csv(tmp_path / "data" / "2024-06-07.csv", rows)
    with Inbox() as inbox:
        path = write_spec(
            tmp_path,
            window=6,
            derive={"half": "price / 2"},
            features={"half": {"op": "log"}, "user": {"op": "zscore"}},
            label=CLICKS["label"] | {"delay": "2d"},
            model={"kind": "trees"},
            notify={"urls": inbox.url},
        )
        assert run_pipeline(path, "2024-06-06").status == "published"
        run_pipeline(path, "2024-06-07", until="monitor")
        (message,) = inbox.take()
    spec = load_spec(path)
    (alert,) = State.read(spec, spec.open_store(), dt.datetime.now(dt.UTC)).attention()
    assert alert.kind == "degraded" and "price has shifted by" in alert.cause
    assert "price has shifted by" in message["message"] and "user" not in alert.cause


@pytest.mark.slow
def test_monitoring_that_fails_needs_attention_until_it_works_again(tmp_path, run_pipeline):
    write_days(tmp_path, days=5)
    keys = {"model": {"kind": "trees"}}
    run_pipeline(write_spec(tmp_path, **keys))
    titles = []
    for interpreters in ({"verify": "false"}, None):
        path = write_spec(tmp_path, interpreters=interpreters, **keys)
        assert run_pipeline(path, "2024-06-05", until="monitor").status == "partial"
        state = State.read(spec := load_spec(path), spec.open_store(), dt.datetime.now(dt.UTC))
        titles.append([each.title for each in state.attention()])
    assert titles == [["Monitoring has failed, since 2024-06-05"], []]
