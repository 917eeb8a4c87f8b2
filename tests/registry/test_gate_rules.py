"""The gate's arithmetic, on synthetic predictions."""

import numpy as np
import pyarrow as pa
import pytest

from pipeline_runtime.artifacts.judgement import Judgement, Slice
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.registry.gate import rules
from pipeline_runtime.spec.gate import Gate
from pipeline_runtime.spec.label import Label
from training.evaluation.scores import Scores


def scores(task, said, truth, classes=(), weights=None):
    table = pa.table({"y": truth, "w": weights or [1] * len(truth)})
    label = Label(column="y", task=task, weight="w")
    info = LabelInfo(column="y", task=task, classes=classes)
    return Scores.of({"probability": said, "prediction": said}, table, label, info)


def failed(own, live=None, slices=(), **gate):
    judgement = Judgement(
        rows=len(own),
        is_finite=own.is_finite,
        metrics=own.metrics(),
        constant=own.constant(),
        evidence=own.evidence(),
        comparison=live and own.compared_with(live),
        slices=slices,
    )
    return [rule.name for rule in rules(judgement, Gate(**gate), own.label) if not rule.passed]


def draw(task, rng, rows, *, signal=1.0, noise=0.0, models=1):
    """Models that know `signal` of the truth, each with errors of its own."""
    logit = rng.normal(0, 2, rows)
    said = [signal * logit + rng.normal(0, noise, rows) for _ in range(models)]
    if task == "regression":
        truth = logit + rng.normal(0, 1, rows)
        return [scores(task, each, truth) for each in said]
    truth = (rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(int)
    return [scores(task, 1 / (1 + np.exp(-each)), truth) for each in said]


def test_metrics_match_their_definitions():
    said, truth, weights = [0.9, 0.6, 0.6, 0.2], [1, 1, 0, 0], [1, 2, 1, 1]
    assert scores("binary", said, truth, weights=weights).metrics() == pytest.approx(
        {"auc": 5 / 6, "accuracy": 0.8, "log_loss": -np.log(0.9 * 0.6**2 * 0.4 * 0.8) / 5}
        | {
            "pr_auc": 1 / 3 + 2 / 4,
            "precision": 3 / 4,
            "recall": 1,
            "macro_f1": (6 / 7 + 2 / 3) / 2,
        }
    )
    assert scores("regression", [1.0, 5.0], [4, 1]).metrics() == {"rmse": 12.5**0.5, "mae": 3.5}


def test_a_model_is_not_worse_for_knowing_one_more_tag():
    truth = [["a"], ["a", "b"], [], ["b"]]
    both = scores("multilabel", [[0.8, 0.2], [0.8, 0.8], [0.2, 0.2], [0.2, 0.8]], truth, ("a", "b"))
    one = scores("multilabel", [[0.8], [0.8], [0.2], [0.2]], truth, ("a",))
    comparison = both.compared_with(one)
    assert comparison.candidate_loss < comparison.live_loss


@pytest.mark.parametrize("metric", ["pr_auc", "precision", "recall", "macro_f1"])
def test_a_metric_of_decisions_can_be_a_floor(metric):
    (own,) = draw("binary", np.random.default_rng(0), 2000)
    assert failed(own, floors={metric: 0.6}) == []
    assert len(failed(own, floors={metric: 0.95})) == 1


def test_classes_are_matched_by_name_and_an_unknown_one_costs_the_most():
    truth = ["cat", "dog", "eel"]
    own = scores("multiclass", [[0.7, 0.3], [0.4, 0.6], [0.5, 0.5]], truth, ("cat", "dog"))
    turned = scores("multiclass", [[0.3, 0.7], [0.6, 0.4], [0.5, 0.5]], truth, ("dog", "cat"))
    assert own.loss == pytest.approx(-np.log([0.7, 0.6, 1e-7]))
    assert own.metrics() == turned.metrics()


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("rows", [10, 60, 1000])
def test_chance_seldom_beats_the_constant(task, rows):
    rng = np.random.default_rng(rows)
    noises = np.tile([0.02, 0.1, 0.3, 1], 75)
    passes = sum(not failed(*draw(task, rng, rows, signal=0, noise=each)) for each in noises)
    assert passes <= 0.02 * len(noises)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_an_equal_model_passes_and_a_worse_one_is_held(task):
    rng = np.random.default_rng(0)
    assert sum(bool(failed(*draw(task, rng, 200, noise=0.5, models=2))) for _ in range(100)) <= 5
    (live,), (worse,) = (draw(task, np.random.default_rng(1), 2000, signal=s) for s in (1, 0.4))
    assert failed(worse, live) == ["No worse than the live model"]
    assert failed(worse, live, tolerance=1) == failed(live, worse) == []


def test_predictions_that_are_not_finite_are_held_with_the_gate_off():
    own = scores("regression", [1.0, float("nan")], [1, 2])
    judgement = Judgement(is_finite=own.is_finite)
    assert [rule.passed for rule in rules(judgement, Gate(enabled=False), own.label)] == [False]


def test_rows_of_one_class_or_no_rows_prove_nothing():
    assert failed(scores("binary", [0.01] * 500, [0] * 500)) == ["Beats a constant"]
    assert "split.test" in rules(Judgement(), Gate(), Label(column="y", task="binary"))[0].words


def test_floors_apply_in_each_metrics_own_direction_and_spare_small_slices():
    (own,) = draw("binary", np.random.default_rng(0), 2000)
    assert failed(own, floors={"auc": 0.8, "log_loss": 0.6}) == []
    assert failed(own, floors={"auc": 0.99, "log_loss": 0.1}) == [
        "Floor on AUC",
        "Floor on log loss",
    ]
    weak = [Slice(column="c", value="v", rows=50, metrics={"auc": 0.5})]
    assert failed(own, slices=weak, slice_floors={"auc": 0.7}) == []
    held = failed(own, slices=weak, slice_floors={"auc": 0.7}, min_slice_rows=50)
    assert held == ["Floor on AUC by slice"]


def test_a_class_that_the_model_lacks_is_a_miss_for_the_floors():
    own = scores("multiclass", [[0.9, 0.1]] * 4, ["a", "a", "new", "new"], ("a", "b"))
    found = own.judged_metrics()
    assert (found["accuracy"], found["log_loss"]) == pytest.approx((0.5, -np.log(0.9)))
