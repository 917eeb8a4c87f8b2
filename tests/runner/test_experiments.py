"""`backtest` and `tune`."""

import csv
import json
import math
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from pipeline_runtime import load_model
from pipeline_runtime.errors import DataError
from pipeline_runtime.registry import entries, releases
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import ran, write_days, write_spec

pytestmark = pytest.mark.slow

KEYS = {
    "time": "ts",
    "history": {"past": {"by": ["category"], "of": "label", "stats": ["mean"], "over": ["2d"]}},
    "features": {"price": {"op": "log"}, "past_mean_2d": {"op": "zscore"}},
    "window": 3,
    "model": {"kind": "trees", "ensemble": 1},
    "gate": {"slices": ["category"]},
}


def assert_untouched(spec):
    store = load_spec(spec).open_store()
    assert not (releases.latest(store) or entries.every(store))
    assert not any(Path(store.root).glob("[rn][ui][ng]*s/*")), "no run or night is recorded"


def test_a_backtest_equals_running_the_nights_and_scoring_the_next_days(
    tmp_path, command, run_pipeline
):
    days = write_days(tmp_path, days=6, rows=300)
    spec = write_spec(tmp_path, **KEYS)
    span = ("--from=2024-06-04", "--to=2024-06-06", "--every=2d", "--output", tmp_path / "out")
    first, second = map(json.loads, command("backtest", spec, *span, "--json").out.splitlines())
    assert (first["date"], first["rows"], second["rows"]) == ("2024-06-04", 600, 0)
    assert_untouched(spec)
    assert "log loss by category" in (tmp_path / "out/backtest.html").read_text()

    assert not ran(run_pipeline(spec, days[3]), "train")
    truth, said = [], []
    for day in days[4:]:
        with open(tmp_path / f"data/{day}.csv") as file:
            rows = list(csv.DictReader(file))
        truth += [int(row["click"]) for row in rows]
        said += [each["probability"] for each in load_model(spec).predict(rows)]
        if day < days[-1]:
            run_pipeline(spec, day, until="enrich")  # the same weights, with the night's lookups
    assert first["metrics"]["log_loss"] == pytest.approx(log_loss(truth, said), rel=1e-6)
    assert first["metrics"]["auc"] == pytest.approx(roc_auc_score(truth, said))
    assert first["metrics"]["log_loss"] < first["baseline"]["log_loss"] <= math.log(2)
    with pytest.raises(DataError, match="No labelled row follows"):
        command("backtest", spec, "--from=2024-06-06", "--to=2024-06-06")


def test_tune_goes_on_from_its_stored_trials_and_keeps_the_comments(tmp_path, command):
    write_days(tmp_path, rows=300)
    spec = write_spec(
        tmp_path, model={"kind": "trees", "ensemble": 1, "leaves": 2}, training={"epochs": 9}
    )
    spec.write_text(spec.read_text().replace("  leaves: 2", "  leaves: 2  # a guess"))
    store, options = Path(load_spec(spec).open_store().root), (spec, "--date=2024-06-04")
    short = json.loads(command("tune", *options, "--trials=1", "--json").out)
    found = json.loads(command("tune", *options, "--trials=2", "--json").out)
    assert found["trials"][:2] == short["trials"]
    assert len(list(store.glob("model/*/*/saved_model"))) == 3
    assert len(list(store.glob("dataset/*"))) == 1
    best = min(found["trials"], key=lambda each: each["value"])
    assert found["best"] == best["number"] > 0
    tuned = tmp_path / "spec.tuned.yaml"
    assert f"leaves: {best['settings']['model.leaves']}  # a guess" in tuned.read_text()
    assert "noise." in command("tune", *options, "--trials=2").out
    assert_untouched(spec)


def test_a_backtest_names_the_days_that_fail_their_checks_even_its_last(tmp_path, command):
    days = write_days(tmp_path, days=8, rows=300)
    for day in (days[5], days[7]):
        path = tmp_path / f"data/{day}.csv"
        rows = pd.read_csv(path)
        rows.assign(price=rows["price"] * 1000).to_csv(path, index=False)
    span = ("--from=2024-06-05", "--to=2024-06-05", "--every=3d", "--output", tmp_path / "out")
    found = json.loads(command("backtest", write_spec(tmp_path, **KEYS), *span, "--json").out)
    assert (found["rows"], list(found["left_out"])) == (300, [str(days[5]), str(days[7])])
    assert f"{days[7]} is left out" in (tmp_path / "out/backtest.html").read_text()
