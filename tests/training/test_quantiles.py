"""Whole runs with a loss and quantiles, on the demand of shops of very different sizes."""

import datetime as dt
import json
import re

import numpy as np
import pytest

from pipeline_runtime import load_model
from tests.support.pipelines import FIRST_DAY, write_csv, write_spec
from tests.support.server import Server

pytestmark = pytest.mark.slow

SIZES = {"kiosk": 0.7, "corner": 6, "market": 50, "giant": 900}
ROWS = [{"shop": shop, "price": 1.0} for shop in SIZES]


def demand(day, rows=1200):
    rng = np.random.default_rng(day)
    shop, price = rng.choice(list(SIZES), rows), rng.uniform(0.5, 1.5, rows).round(2)
    sold = rng.poisson([SIZES[each] for each in shop] / price * rng.gamma(10, 0.1, rows))
    return {"shop": shop.tolist(), "price": price.tolist(), "sold": sold.tolist()}


def write(folder, kind, loss, **keys):
    for day in range(6):
        write_csv(folder / "data" / f"{FIRST_DAY + dt.timedelta(days=day)}.csv", demand(day))
    return write_spec(
        folder,
        columns={"shop": "string", "price": "float", "sold": "int"},
        window=5,
        split={"validation": {"days": 1}, "test": {"days": 1}},
        features={"shop": {"op": "vocabulary"}, "price": {"op": "zscore"}},
        label={"column": "sold", "task": "regression", "loss": loss, "quantiles": [0.9, 0.1]},
        model={"kind": kind, "ensemble": 2},
        **keys,
    )


def assert_holds(spec, result):
    assert result.status == "published"
    assert 0.76 < result.metrics["test"]["coverage"] < 0.86
    model, later = load_model(spec), demand(99, 4000)
    answers = model.predict([{"shop": s, "price": p} for s, p, _ in zip(*later.values())])  # noqa: B905
    low, high = (np.array([each["quantiles"][q] for each in answers]) for q in ("0.1", "0.9"))
    inside = (low <= later["sold"]) & (later["sold"] <= high)
    for shop in list(SIZES)[1:]:  # the kiosk sells 0, 1 or 2, so no interval can hold just 80%
        assert 0.65 < inside[np.array(later["shop"]) == shop].mean() < 0.92, shop
    answers = model.predict(ROWS, explain=True)
    for each in answers:
        total = each["base"] + sum(each["contributions"].values())
        assert total == pytest.approx(each["prediction"], rel=1e-5, abs=1e-4)
    assert [each["prediction"] for each in answers] == pytest.approx(list(SIZES.values()), 0.2, 1)
    return answers


def test_trees_give_the_same_intervals_to_python_the_command_the_server_and_the_score_step(
    tmp_path, run_pipeline, command
):
    rows = write_csv(tmp_path / "rows.csv", {"shop": list(SIZES), "price": [1.0] * 4})
    score = {"source": {"path": "rows.csv"}, "output": "scores.csv"}
    spec = write(tmp_path, "trees", "poisson", score=score, training={"final_fit": True})
    answers = assert_holds(spec, run_pipeline(spec, "2024-06-05"))
    printed = [json.loads(line) for line in command("predict", spec, rows).out.splitlines()]
    with Server(spec) as server:
        served = server.ask(f"{server.route}:predict", {"instances": ROWS})[1]["predictions"]
    for others in (printed, served):
        for ours, theirs in zip(answers, others, strict=True):
            assert theirs["quantiles"] == pytest.approx(ours["quantiles"], rel=1e-5)
    assert '"quantiles.0.1","quantiles.0.9"' in (tmp_path / "scores.csv").read_text()


def test_a_network_starts_warm_and_is_judged_by_todays_loss(tmp_path, run_pipeline):
    spec = write(tmp_path, "mlp", "tweedie", training={"warm_start": True})
    assert_holds(spec, run_pipeline(spec, "2024-06-05"))
    spec = write(tmp_path, "mlp", "absolute", training={"warm_start": True})
    second = run_pipeline(spec, "2024-06-06")
    with open(second.report) as page:
        assert re.search(r"Its MAE is [\d.]+, against [\d.]+ for the live model", page.read())
    assert 0.76 < second.metrics["test"]["coverage"] < 0.86
