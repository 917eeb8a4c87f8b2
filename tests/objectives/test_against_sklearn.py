"""Every metric of every task equals scikit-learn's, with tied scores, weights and batches."""

import numpy as np
import pytest
from sklearn import metrics as sk

from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.objectives.metrics import Metrics

ROWS = 500


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(params=["unweighted", "weighted"])
def weights(request, random):
    return random.uniform(0.1, 5, ROWS) if request.param == "weighted" else None


def ours(scores, labels, weights, **label):
    metrics = Metrics(LabelInfo(column="y", **label))
    for rows in np.array_split(np.arange(ROWS), 7):
        metrics.add(scores[rows], labels[rows], None if weights is None else weights[rows])
    return metrics.result()


def tied_scores(random, *shape):
    """Some lie exactly on each threshold, and those predict 0."""
    return random.integers(1, 32, shape) / 32


@pytest.mark.parametrize("threshold", [0.5, 0.25])
def test_binary(random, weights, threshold):
    scores = tied_scores(random, ROWS)
    labels, decided = (random.random(ROWS) < scores**2).astype(int), scores > threshold
    assert ours(scores, labels, weights, task="binary", threshold=threshold) == pytest.approx(
        {
            "auc": sk.roc_auc_score(labels, scores, sample_weight=weights),
            "pr_auc": sk.average_precision_score(labels, scores, sample_weight=weights),
            "log_loss": sk.log_loss(labels, scores, sample_weight=weights),
            "accuracy": sk.accuracy_score(labels, decided, sample_weight=weights),
            "precision": sk.precision_score(labels, decided, sample_weight=weights),
            "recall": sk.recall_score(labels, decided, sample_weight=weights),
            "macro_f1": sk.f1_score(labels, decided, average="macro", sample_weight=weights),
        }
    )


def test_multiclass(random, weights):
    """Class d occurs but is never predicted, e is only predicted, and f is neither."""
    scores = random.uniform(0.1, 1, (ROWS, 6)) * [1, 1, 1, 0.01, 1, 0.01]
    scores /= scores.sum(1, keepdims=True)
    labels, decided = random.integers(0, 4, ROWS), scores.argmax(1)
    precision, recall, f1, _ = sk.precision_recall_fscore_support(
        labels, decided, average="macro", sample_weight=weights, zero_division=0
    )
    found = ours(scores, labels, weights, task="multiclass", classes=tuple("abcdef"))
    assert found == pytest.approx(
        {
            "accuracy": sk.accuracy_score(labels, decided, sample_weight=weights),
            "log_loss": sk.log_loss(labels, scores, labels=range(6), sample_weight=weights),
            "precision": precision,
            "recall": recall,
            "macro_f1": f1,
        }
    )


def test_multilabel(random, weights):
    scores = tied_scores(random, ROWS, 3)
    labels, decided = (random.random((ROWS, 3)) < scores**2).astype(int), scores > 0.5
    pooled = {"average": "micro", "sample_weight": weights}
    losses = [sk.log_loss(labels[:, n], scores[:, n], sample_weight=weights) for n in range(3)]
    found = ours(scores, labels, weights, task="multilabel", classes=tuple("abc"))
    assert found == pytest.approx(
        {
            "auc": sk.roc_auc_score(labels, scores, **pooled),
            "pr_auc": sk.average_precision_score(labels, scores, **pooled),
            "log_loss": sum(losses),
            "accuracy": sk.accuracy_score(labels, decided, sample_weight=weights),
            "precision": sk.precision_score(labels, decided, **pooled),
            "recall": sk.recall_score(labels, decided, **pooled),
            "macro_f1": sk.f1_score(labels, decided, average="macro", sample_weight=weights),
        }
    )


def test_regression(random, weights):
    labels = random.normal(50, 10, ROWS)
    scores = labels + random.standard_t(3, ROWS)
    assert ours(scores, labels, weights, task="regression", mean=50, deviation=10) == pytest.approx(
        {
            "rmse": sk.root_mean_squared_error(labels, scores, sample_weight=weights),
            "mae": sk.mean_absolute_error(labels, scores, sample_weight=weights),
        }
    )
