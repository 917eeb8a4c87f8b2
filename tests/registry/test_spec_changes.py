"""The gate in real runs: a changed label, classes or split, class weights, and missing labels."""

import datetime as dt

import numpy as np
import pytest

from pipeline_runtime.registry import promotion
from tests.support.pipelines import CLICKS, click_rows, write_csv

pytestmark = pytest.mark.slow

FOURTH, FIFTH, SIXTH = "2024-06-04", "2024-06-05", "2024-06-06"
SMALL = {"ensemble": 1, "hidden": [16]}


def rewritten(project, edit, rows=600):
    """A source of the project's own, for 1 to 5 June."""
    for day in (dt.date(2024, 6, n) for n in range(1, 6)):
        columns = click_rows(day, rows)
        write_csv(project.folder / "own" / f"{day}.csv", columns | edit(day, columns))
    return {"path": "own/{date}.csv"}


def test_after_a_change_of_label_both_models_are_judged_on_the_new_one(project, run_pipeline):
    opposite = CLICKS["label"] | {"positive": [0]}
    features = CLICKS["features"] | {"user": {"op": "hash", "buckets": 2}}
    keys = {"features": features, "model": SMALL, "gate": {"approval": "never"}}
    result = run_pipeline(project.spec(label=opposite, **keys), FIFTH)
    live = project.judgement(result).comparison.live
    assert live["auc"] == pytest.approx(1 - project.second.metrics["test"]["auc"], abs=1e-4)
    assert result.status == "published"
    assert "`label` has changed" in result.warnings[0]
    assert "Check the clients of the live model. It takes new inputs: user." in result.warnings


def test_a_new_class_is_matched_by_name_and_clients_are_told(project, run_pipeline):
    """`bargain` sorts first, so it moves the other classes' columns."""

    def bands(day, columns):
        price = np.array([each or 20 for each in columns["price"]])
        lowest = "bargain" if day.day >= 4 else "cheap"
        return {"band": np.select([price < 12, price < 25], [lowest, "cheap"], "dear")}

    spec = project.spec(
        name="bands",
        source=rewritten(project, bands),
        columns=CLICKS["columns"] | {"band": "string"},
        label={"column": "band", "task": "multiclass"},
        window=2,
        model=SMALL,
        checks="off",
    )
    first, second = run_pipeline(spec, "2024-06-03"), run_pipeline(spec, FIFTH)
    assert (first.status, second.status) == ("published", "published")
    labels = bands(dt.date(2024, 6, 5), click_rows(dt.date(2024, 6, 5)))["band"]
    live = project.judgement(second).comparison.live
    assert live["accuracy"] == pytest.approx((labels != "bargain").mean(), abs=0.06)
    assert any("It has new classes: bargain." in each for each in second.warnings)
    told = []
    promotion.rollback(project.store, None, actor="tester", reason="", warn=told.append)
    assert "It no longer has the classes bargain." in told[0]

    import tensorflow as tf

    signature = tf.saved_model.load(second.model).signatures["serving_default"]
    answers = signature(price=[5.0, 90.0], category=["toys"] * 2, ts=tf.zeros(2, tf.int64))
    assert answers["classes"].numpy().tolist() == [[b"bargain", b"cheap", b"dear"]] * 2
    assert answers["probability"].numpy().argmax(1).tolist() == [0, 2]


def test_rows_that_a_warm_starts_ancestor_trained_on_are_not_compared_on(project, run_pipeline):
    """The live model itself tests on 4 June, but started from one that trained on 85% of it."""
    keys = {"split": {"validation": {"fraction": 0.15}, "test": {"days": 3}}, "window": 5}
    keys["model"] = SMALL
    heir = run_pipeline(
        project.spec(**keys, training={"warm_start": True, "epochs": 1}, gate="off"), SIXTH
    )
    assert heir.status == "published"
    result = run_pipeline(project.spec(**keys, training={"epochs": 1}), SIXTH)
    ancestor = run_pipeline(project.spec(window=2), FIFTH, until="ingest").rows.train
    assert project.judgement(result).comparison.rows == result.rows.test - ancestor
    assert f"trained on {ancestor} of the 1,800 test rows" in result.warnings[0]


def test_with_class_weights_the_gate_judges_what_is_served(project, run_pipeline):
    def rare(day, columns):
        kept = np.random.default_rng(day.day).random(len(columns["click"])) < 0.15
        return {"click": columns["click"] * kept}

    source, training = rewritten(project, rare, rows=1200), {"class_weights": "balanced"}
    result = run_pipeline(project.spec(name="rare", source=source, training=training, model=SMALL))
    judgement = project.judgement(result)
    served, constant = result.metrics["test"], judgement.constant["log_loss"]
    assert judgement.metrics["log_loss"] == pytest.approx(served["log_loss"], abs=1e-4)
    assert served["log_loss"] < constant
    assert judgement.metrics["accuracy"] == pytest.approx(served["accuracy"], abs=1e-3)
    assert result.status == "published"


def test_a_last_day_without_labels_leaves_the_test_to_the_day_before(project, run_pipeline):
    source = rewritten(project, lambda day, _: {"click": [None] * 600} if day.day == 5 else {})
    result = run_pipeline(project.spec(source=source, window=5), FIFTH)
    assert (result.status, result.rows.unlabelled) == ("published", 600)
    assert (result.rows.train, result.rows.test) == (project.first.rows.train, 600)
    assert any(f"No row of {FIFTH} has a label" in each for each in result.warnings)


def test_a_validation_split_with_one_class_is_warned_of(project, run_pipeline):
    source = rewritten(project, lambda day, _: {"click": [0] * 600} if day.day == 3 else {})
    split = {"validation": {"days": 1}, "test": {"days": 1}}
    spec = project.spec(source=source, split=split, checks="off")
    found = [run_pipeline(spec, date, until="check").warnings for date in (FOURTH, FIFTH)]
    assert [sum("same class" in each for each in warnings) for warnings in found] == [1, 0]


def test_by_default_a_model_that_needs_a_new_input_waits_for_a_person(project, run_pipeline):
    keys = {"gate": {"tolerance": 1}, "model": SMALL}
    features = CLICKS["features"] | {"user": {"op": "hash", "buckets": 2}}
    result = run_pipeline(project.spec(features=features, **keys), FIFTH)
    assert (result.status, project.facts(result).verdict.held_by) == ("held", "approval")
    assert "It takes new inputs: user." in result.reason and "headrace promote" in result.reason
    fewer = {name: CLICKS["features"][name] for name in ("price", "category")}
    assert run_pipeline(project.spec(features=fewer, **keys), FIFTH).status == "published"


def test_approval_on_change_holds_only_a_model_that_clients_would_notice(project, run_pipeline):
    keys = {"gate": {"approval": "on_change", "tolerance": 1}, "model": SMALL}
    features = CLICKS["features"] | {"user": {"op": "hash", "buckets": 2}}
    changed = run_pipeline(project.spec(features=features, **keys), FIFTH)
    assert changed.status == "held"
    assert "A change needs approval" in changed.reason and "new inputs: user" in changed.reason
    assert run_pipeline(project.spec(**keys), FIFTH).status == "published"
