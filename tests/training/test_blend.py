"""Blends, and what trees get beside their features: a linear start, label means and ranks."""

import numpy as np
import pytest

from pipeline_runtime import SpecError, load_model
from pipeline_runtime.spec import load_spec
from tests.support.capped import run_capped
from tests.support.pipelines import write_csv, write_spec

pytestmark = pytest.mark.slow


def write(folder, rows, features, task, **keys):
    write_csv(folder / "rows.csv", rows)
    columns = dict.fromkeys(rows, "float") | dict.fromkeys(rows.keys() & {"a", "b"}, "string")
    columns |= {"y": "int"} if task == "binary" else {}
    columns |= {"ts": "timestamp"} if "ts" in rows else {}
    keys = {"source": {"path": "rows.csv"}, "window": None, "split": None} | keys
    return write_spec(
        folder, columns=columns, features=features, label={"column": "y", "task": task}, **keys
    )


def test_a_blend_follows_a_pair_of_ids_and_serves_its_final_fit(tmp_path, run_pipeline):
    rng = np.random.default_rng(0)
    (a, b), x = rng.integers(0, 12, (2, 3000)), rng.normal(size=3000)
    y = (2 * rng.normal(size=(12, 12))[a, b] + x + rng.logistic(size=3000) > 0).astype(int)
    features = {"a": {"op": "vocabulary"}, "b": {"op": "vocabulary"}, "x": {"op": "zscore"}}
    keys = {
        "model": {"kind": "blend", "hidden": [8], "params": {"num_iterations": 40}},
        "training": {"epochs": 2, "final_fit": True},
    }
    spec = write(tmp_path, {"a": a, "b": b, "x": x, "y": y}, features, "binary", **keys)
    result = run_pipeline(spec)
    assert result.status == "published" and result.metrics["test"]["auc"] > 0.8
    (answer,) = load_model(spec).predict([{"a": "3", "b": "new", "x": None}], explain=True)
    logit = np.log(answer["probability"] / (1 - answer["probability"]))
    assert answer["base"] + sum(answer["contributions"].values()) == pytest.approx(logit, abs=1e-4)


def test_trees_carry_a_trend_past_their_rows_and_explain_it(tmp_path, run_pipeline):
    rng, days = np.random.default_rng(0), np.arange(1500) // 3
    a, b = rng.integers(0, 8, (2, 1500))
    rows = {
        "ts": (np.datetime64("2020-01-01") + days).astype(str),
        "a": a,
        "b": b,
        "y": days + 10 * (a * b % 3) + rng.normal(size=1500),
    }
    features = {"t": {"op": "calendar", "column": "ts", "part": "elapsed"}}
    features |= {"a": {"op": "vocabulary"}, "b": {"op": "hash", "buckets": 10**8}}
    keys = {"model": {"kind": "trees"}, "split": {"test": {"column": "ts", "latest": 0.2}}}
    spec = write(tmp_path, rows, features, "regression", training={"epochs": 60}, **keys)
    assert run_pipeline(spec).metrics["test"]["rmse"] < 10  # staying level would give 58
    (answer,) = load_model(spec).predict([{"ts": "2021-05-01", "a": "2", "b": "1"}], explain=True)
    parts = answer["contributions"]
    assert answer["base"] + sum(parts.values()) == pytest.approx(answer["prediction"], rel=1e-5)
    assert parts["ts"] > 250


def test_trees_stay_level_after_a_trend_that_has_turned(tmp_path, run_pipeline):
    rng, days = np.random.default_rng(0), np.arange(1500) // 5
    rows = {
        "ts": (np.datetime64("2020-01-01") + days).astype(str),
        "y": 50 * np.sin(np.pi * days / 400) + rng.normal(size=1500),  # peaks at 50, ends at 35
    }
    features = {"t": {"op": "calendar", "column": "ts", "part": "elapsed"}}
    keys = {"model": {"kind": "trees"}, "training": {"epochs": 60}}
    spec = write(tmp_path, rows, features, "regression", **keys)
    assert run_pipeline(spec).status == "published"
    (answer,) = load_model(spec).predict([{"ts": "2021-03-01"}])
    assert answer["prediction"] == pytest.approx(35, abs=4)


def test_no_training_row_sees_its_own_label_in_a_mean():
    from training.trees.tables import target_means

    rng = np.random.default_rng(0)
    ids, labels = rng.integers(0, 1000, (6000, 2)).astype(np.float32), rng.normal(size=(6000, 1))
    tables, own = target_means(ids, [0, 1], labels, np.ones(6000))
    assert len(own) == 3 and (np.diff(tables["keys"]) > 0).all()
    assert abs(np.corrcoef(own[0][:, 0], labels[:, 0])[0, 1]) < 0.05 < own[0].std()


def test_a_pairs_mean_is_credited_to_the_column_that_moves_it():
    from training.trees.tables import target_means

    rng = np.random.default_rng(0)
    shop, is_abroad = rng.integers(0, 30, 6000), rng.random(6000) < 0.01
    ids = np.float32([shop, is_abroad, np.ones(6000)]).T
    labels = (rng.normal(size=30)[shop] + rng.normal(size=6000))[:, None]
    tables, _ = target_means(ids, [0, 1, 2], labels, np.ones(6000))
    assert tables["pairs"].tolist() == [[0, 0], [0, 1]]
    assert tables["shares"] == pytest.approx([1, 1], abs=0.02)


@pytest.mark.parametrize(("weekly", "left_out"), [(0, [1]), (2, [])])
def test_a_weekday_is_left_out_only_if_it_tells_nothing_of_other_weeks(weekly, left_out):
    from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
    from pipeline_runtime.objectives import objective_of
    from training.trees.boosting import Rows
    from training.trees.calendars import misleading

    rng, days = np.random.default_rng(0), np.arange(5600) // 200
    matrix = np.float32([rng.normal(size=5600), days % 7, rng.integers(0, 24, 5600)]).T
    labels = matrix[:, 0] + rng.normal(size=28)[days] + weekly * (days % 7)
    objective = objective_of(LabelInfo(column="y", task="regression"))
    assert misleading(objective, Rows(matrix, labels, np.ones(5600)), days, [1, 2], []) == left_out


def test_a_network_is_blind_to_a_weekday_that_misleads(tmp_path, run_pipeline):
    rng, days = np.random.default_rng(0), np.datetime64("2024-05-07") + np.arange(29)
    for day, x in zip(days, rng.normal(size=(29, 60)), strict=True):
        rows = {"ts": [f"{day} 12:00:00"] * 60, "x": x, "y": 3 * x + rng.normal()}
        write_csv(tmp_path / f"data/{day}.csv", rows)
    spec = write_spec(
        tmp_path,
        columns={"ts": "timestamp", "x": "float", "y": "float"},
        features={
            "x": {"op": "zscore"},
            "day": {"op": "calendar", "column": "ts", "part": "weekday"},
        },
        label={"column": "y", "task": "regression"},
        window=29,
        checks="off",
        split={"test": {"days": 1}},
        training={"epochs": 2},
    )
    assert run_pipeline(spec).status == "published"
    week = load_model(spec).predict([{"ts": f"{day} 12:00:00", "x": 1} for day in days[:7]])
    assert np.ptp([each["prediction"] for each in week]) < 1e-5


def fit_the_spec():
    import os

    from pipeline_runtime.artifacts.dataset import DATASET
    from pipeline_runtime.runner.processes.context import JobContext, Reporter
    from pipeline_runtime.spec import load_spec
    from training.trees.fitting import fit

    spec = load_spec(os.environ["SPEC"])
    (dataset,) = spec.open_store().artifacts(DATASET)
    fitted = fit(JobContext(spec, spec.open_store(), Reporter()), dataset.facts, None, None, id)
    assert fitted.metrics["test"]["auc"] > 0.8


def test_a_hundred_million_buckets_take_no_more_than_the_ids_seen(
    tmp_path, run_pipeline, monkeypatch
):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 20, (2, 20_000))
    y = (rng.normal(size=(20, 20))[a, b] + rng.normal(size=20_000) > 0).astype(int)
    features = {"pair": {"op": "cross", "columns": ["a", "b"], "buckets": 10**8}}
    rows = {"a": a, "b": b, "x": np.arange(20_000), "y": y}
    spec = write(tmp_path, rows, features, "binary", model={"kind": "trees", "ensemble": 1})
    run_pipeline(spec, until="materialize")
    monkeypatch.setenv("SPEC", str(spec))
    run_capped(fit_the_spec, gigabytes=2.5, cpu_seconds=120)

    from pipeline_runtime.artifacts.dataset import DATASET
    from pipeline_runtime.runner.processes.context import JobContext, Reporter
    from training.trees import fitting

    loaded = load_spec(spec)
    (dataset,) = loaded.open_store().artifacts(DATASET)
    monkeypatch.setattr(fitting, "machine_bytes", lambda: 100_000)
    monkeypatch.setattr(fitting, "Feed", lambda *_: pytest.fail("rows were read"))
    with pytest.raises(SpecError, match="Trees hold all 20,000 rows in memory"):
        fitting.fit(
            JobContext(loaded, loaded.open_store(), Reporter()), dataset.facts, None, None, id
        )


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"reg_lambda": 1}, "is not one of .*lambda_l2"),
        ({"num_leaves": 8}, "model.leaves"),
        ({"max_depth": 2.5}, "of type int"),
        ({"num_iterations": -1}, "at least 1"),
    ],
)
def test_params_that_the_export_cannot_follow_are_refused(tmp_path, params, words):
    with pytest.raises(SpecError, match=words):
        load_spec(write_spec(tmp_path, model={"kind": "trees", "params": params}))


def test_params_may_be_zero_or_one(tmp_path):
    params = {"lambda_l2": 1, "bagging_freq": 0, "feature_fraction": 0.5, "extra_trees": True}
    found = load_spec(write_spec(tmp_path, model={"kind": "trees", "params": params})).model.params
    assert repr(found) == repr(params)
