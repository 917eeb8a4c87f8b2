"""A forecast's gate, report and backtest."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pytest

from pipeline_runtime import load_model
from pipeline_runtime.artifacts.judgement import Comparison, Judgement
from pipeline_runtime.registry.gate import rules
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import FIRST_DAY, write_csv, write_spec

SPEC = {
    "source": {"path": "sales.csv"},
    "columns": {"shop": "int", "date": "timestamp", "sold": "int"},
    "time": "date",
    "horizon": "7d",
    "window": None,
    "split": None,
    "derive": {"weekday": "EXTRACT(DOW FROM date)"},
    "history": {
        "level": {"by": ["shop"], "of": "label", "stats": ["mean", "last"], "over": ["14d"]},
        "season": {"by": ["shop", "weekday"], "of": "label", "stats": ["last"], "over": ["14d"]},
    },
    "features": {name: {"op": "log"} for name in ("level_*", "season_*", "weekday")},
    "label": {"column": "sold", "task": "regression", "loss": "tweedie", "quantiles": [0.1, 0.9]},
    "model": {"kind": "trees", "ensemble": 1},
}


@pytest.mark.parametrize(("loss", "passed"), [(3.0, True), (4.5, True), (6.0, False)])
def test_last_season_takes_the_place_of_the_constant(tmp_path, loss, passed):
    spec = load_spec(write_spec(tmp_path, **SPEC))
    assert spec.season_column == "season_last_14d"
    own, other = {"rmse": loss**0.5}, {"rmse": 2.0}
    season = Comparison(
        rows=9, candidate=own, live=other, candidate_loss=loss, live_loss=4, error=1
    )
    (rule,) = rules(Judgement(rows=9, metrics=own, season=season), spec.gate, spec.label)
    assert (rule.name, rule.passed) == ("No worse than last season", passed)


@pytest.mark.slow
def test_a_forecast_is_judged_drawn_and_backtested_by_days_ahead(tmp_path, run_pipeline, command):
    rng, days = np.random.default_rng(0), [FIRST_DAY + dt.timedelta(n) for n in range(77)]
    means = np.geomspace(5, 80, 30) * np.tile([1, 1, 1, 1, 2, 3, 0], 11)[:, None]
    sold = rng.poisson(means)
    table = {"shop": list(range(30)) * 77, "date": np.repeat(days, 30), "sold": sold.ravel()}
    write_csv(tmp_path / "sales.csv", table)
    spec, date = write_spec(tmp_path, **SPEC), days[69]
    result = run_pipeline(spec, date)
    assert result.status == "published"
    assert list(result.metrics_by_days_ahead) == list("1234567")
    page = Path(result.report).read_text()
    assert "No worse than last season" in page and "Beats a constant" not in page
    assert "quantiles 0.1 to 0.9" in page and '<rect class="band"' in page

    rows = [{"shop": shop, "date": str(day)} for day in days[70:] for shop in range(30)]
    answers = [(e["prediction"], *e["quantiles"].values()) for e in load_model(spec).predict(rows)]
    said, low, high = np.reshape(np.transpose(answers), (3, 7, 30))
    errors, futures = np.abs(said - sold[70:]), rng.poisson(means[70:], (100, 7, 30))
    assert 0.72 < np.mean((low <= futures) & (futures <= high)) < 0.9
    line = json.loads(command("backtest", spec, f"--from={date}", f"--to={date}", "--json").out)
    assert [each["metrics"]["mae"] for each in line["slices"]] == pytest.approx(errors.mean(1))
    assert line["baseline"]["mae"] == pytest.approx(np.abs(sold[70:] - sold[63:70]).mean())
    inside = (low <= sold[70:]) & (sold[70:] <= high)
    assert (line["rows"], line["metrics"]["coverage"]) == (210, pytest.approx(inside.mean()))


@pytest.mark.parametrize("loss", ["squared", "absolute", "poisson", "tweedie"])
def test_the_trees_start_from_a_line_that_goes_on_past_the_training_rows(loss):
    from training.trees.tables import linear_model

    rng, link = np.random.default_rng(0), np.exp if loss in ("poisson", "tweedie") else np.positive
    level = rng.uniform(-1, 1, (20_000, 1)).astype(np.float32)
    labels = link(0.8 * level[:, 0] - 0.3) * rng.uniform(0.5, 1.5, len(level))
    labels[:1000] += 50 * (loss == "absolute")  # which must not move a median
    found = linear_model(level, [0], [0], labels, np.ones(len(labels)), loss)
    _, (high,), (centre,), (slope,) = found["linear"]
    assert high > 1.9
    assert (1.5 - centre) * slope + found["intercept"][0] == pytest.approx(0.9, abs=0.05)
