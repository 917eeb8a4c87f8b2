import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.errors import SpecError
from pipeline_runtime.objectives import ranking as module
from pipeline_runtime.objectives.metrics import Metrics
from tests.support.datasets import Heard
from training.fit.class_weights import class_weights

BINARY = LabelInfo(column="y", task="binary", counts=(90, 10))
CLASSES = LabelInfo(column="y", task="multiclass", classes=("a", "b", "c"), counts=(6, 3, 1))
NUMBER = LabelInfo(column="y", task="regression", mean=5, deviation=2)


def pairwise_auc(scores, labels, weights):
    above = np.sign(scores[labels == 1, None] - scores[labels == 0]) / 2 + 0.5
    return np.average(above, weights=np.outer(weights[labels == 1], weights[labels == 0]))


@given(
    st.lists(st.tuples(st.integers(0, 8), st.integers(0, 1), st.integers(1, 3))), st.integers(1, 9)
)
def test_auc_is_the_share_of_pairs_in_order_however_rows_are_batched(rows, size):
    scores, labels, weights = np.array([(3, 0, 1), (5, 1, 2), *rows]).T
    metrics = Metrics(BINARY)
    for start in range(0, len(labels), size):
        metrics.add(*(each[start : start + size] for each in (scores / 8, labels, weights)))
    assert metrics.result()["auc"] == pytest.approx(pairwise_auc(scores, labels, weights))


def test_many_rows_and_several_workers_give_the_same_figures_in_bounded_memory(monkeypatch):
    rng = np.random.default_rng(0)
    scores = rng.beta(1, 200, 60_000).astype(np.float32)  # crowded near 0, as click rates are
    labels = rng.random(60_000) < 10 * scores
    exact, halves = Metrics(BINARY), [Metrics(BINARY), Metrics(BINARY)]
    exact.add(scores, labels)
    monkeypatch.setattr(module, "_EXACT_ROWS", 7000)
    for n, rows in enumerate(np.split(np.arange(60_000), 12)):
        halves[n % 2].add(scores[rows], labels[rows])
        assert halves[n % 2].ranking._kept_rows <= 7000
    halves[0].set_totals(halves[0].totals() + halves[1].totals())
    binned, wanted = halves[0].result(), exact.result()
    assert binned.pop("pr_auc") == pytest.approx(wanted.pop("pr_auc"), abs=1e-5)
    assert binned == pytest.approx(wanted, abs=1e-6)


def test_scores_in_a_column_are_not_broadcast_against_the_labels():
    metrics = Metrics(NUMBER)
    metrics.add([[1.0], [2.0], [7.0]], [1.0, 2.0, 4.0])
    assert metrics.result() == pytest.approx({"rmse": 3**0.5, "mae": 1.0})
    assert metrics.loss == pytest.approx(3 / 4)
    with pytest.raises(ValueError, match="reshape"):
        metrics.add(np.zeros((3, 2)), [1.0, 2.0, 4.0])


def test_a_class_that_training_never_saw_is_a_miss():
    metrics = Metrics(CLASSES)
    metrics.add([[0.5, 0.3, 0.2], [0.0, 0.0, 1.0]], [0, -1])
    assert metrics.result() == pytest.approx(
        {"accuracy": 0.5, "log_loss": -np.log(0.5e-7) / 2}
        | dict.fromkeys(("precision", "recall", "macro_f1"), 0.5)
    )


def test_macro_figures_weigh_each_class_alike():
    metrics = Metrics(CLASSES)
    metrics.add(np.eye(3)[[0, 0, 0, 1, 1, 0]], [0, 0, 0, 0, 1, 2])
    wanted = {"precision": (3 / 4 + 1 / 2) / 3, "recall": (3 / 4 + 1) / 3}
    wanted["macro_f1"] = (3 / 4 + 2 / 3) / 3
    assert {name: metrics.result()[name] for name in wanted} == pytest.approx(wanted)


def test_multilabel_figures_pool_the_classes_and_follow_the_threshold():
    metrics = Metrics(LabelInfo(column="y", task="multilabel", classes=("a", "b"), threshold=0.3))
    metrics.add([[0.9, 0.4], [0.35, 0.1], [0.2, 0.25]], [[1, 1], [0, 0], [0, 1]])
    assert metrics.result() == pytest.approx(
        {"accuracy": 1 / 3, "precision": 2 / 3, "recall": 2 / 3, "macro_f1": 2 / 3, "auc": 8 / 9}
        | {"pr_auc": 2.75 / 3, "log_loss": -np.log(0.9 * 0.4 * 0.65 * 0.9 * 0.8 * 0.25) / 3}
    )


def test_what_is_undefined_is_left_out():
    metrics = Metrics(BINARY)
    assert metrics.result() == {} and metrics.loss is None
    metrics.add([0.9, 0.4], [1, 1])
    assert set(metrics.result()) == {
        "accuracy",
        "log_loss",
        "pr_auc",
        "precision",
        "recall",
        "macro_f1",
    }
    negatives = Metrics(BINARY)
    negatives.add([0.1, 0.4], [0, 0])
    assert set(negatives.result()) == {"accuracy", "log_loss", "macro_f1"}


def test_class_weights_steer_early_stopping_and_leave_metrics_alone():
    metrics = Metrics(BINARY, [0, 1])
    metrics.add([0.5, 0.25], [0, 1])
    assert metrics.loss == pytest.approx(np.log(4))
    assert metrics.result()["log_loss"] == pytest.approx(np.log(8) / 2)


def test_class_weights_average_one_over_the_training_rows():
    heard = Heard()
    assert class_weights("balanced", BINARY, heard) == pytest.approx([100 / 180, 5])
    assert class_weights({"true": 11}, BINARY, heard) == pytest.approx([0.5, 5.5])
    assert class_weights({"c": 11, "d": 2}, CLASSES, heard) == pytest.approx([0.5, 0.5, 5.5])
    assert ["['d']" in warning for warning in heard.warnings] == [True]


@pytest.mark.parametrize(
    ("asked", "label"),
    [({"yes": 2, "1": 2}, BINARY), ({"d": 2}, CLASSES), ({"0": 0, "1": 0}, BINARY)],
)
def test_class_weights_that_make_no_sense_are_refused(asked, label):
    with pytest.raises(SpecError, match="class_weights"):
        class_weights(asked, label, Heard())
