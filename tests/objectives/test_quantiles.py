"""The losses of a regression, and the calibration of its quantiles."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as sklearn

from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.errors import SpecError
from pipeline_runtime.objectives import labels, objective_of
from pipeline_runtime.objectives.metrics import Metrics
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.label import Label
from tests.support.pipelines import write_spec


def info(**keys):
    return LabelInfo(column="y", task="regression", **{"mean": 1.0} | keys)


def measured(label, scores, truth, weights=None):
    metrics = Metrics(label)
    metrics.add(scores, truth, weights)
    return metrics


@pytest.mark.parametrize(("loss", "power"), [("squared", 0), ("poisson", 1), ("tweedie", 1.2)])
def test_losses_and_metrics_equal_scikit_learns(loss, power):
    rng = np.random.default_rng(0)
    truth, weights, said = rng.poisson(1, 300), rng.random(300), rng.gamma(2, 0.5, 300)
    wanted = sklearn.mean_tweedie_deviance(truth, said, sample_weight=weights, power=power)
    assert measured(info(loss=loss), said, truth, weights).loss == pytest.approx(wanted)
    scores = np.column_stack([said, said / 2, said * 2])
    found = measured(info(loss=loss, quantiles=(0.2, 0.9)), scores, truth, weights).result()
    pinballs = [
        sklearn.mean_pinball_loss(truth, scores[:, at], sample_weight=weights, alpha=level)
        for at, level in ((1, 0.2), (2, 0.9))
    ]
    assert found["pinball"] == pytest.approx(np.mean(pinballs))
    inside = (said / 2 <= truth) & (truth <= said * 2)
    assert found["coverage"] == pytest.approx(np.average(inside, weights=weights))


@pytest.mark.slow
@pytest.mark.parametrize("levels", [(0.1, 0.9), (0.05, 0.25, 0.5, 0.75, 0.95), (0.9,), (0.2,)])
@pytest.mark.parametrize("keys", [{}, {"loss": "tweedie", "log_moments": (1.0, 0.5)}])
def test_crossed_and_narrow_outputs_become_quantiles_that_hold_on_new_rows(levels, keys):
    import tensorflow as tf

    rng, label = np.random.default_rng(0), info(quantiles=levels, **keys)
    truth = rng.gamma(3, 1, (2, 5000)).astype(np.float32)
    raw = rng.normal(1, 0.1, (2, 5000, 3, 1 + len(levels))).astype(np.float32)
    raw[..., 1:] += np.float32(levels) - 0.5
    first = measured(label, objective_of(label).scores(tf, raw[0]), truth[0])
    trained = objective_of(label).losses(tf, raw[0].mean(1, keepdims=True), truth[0], 0)
    assert first.loss == pytest.approx(np.sum(trained) / 5000, rel=0.01)
    label = objective_of(label).calibrated(first.sums)
    scores = objective_of(label).scores(tf, raw[1]).numpy()
    assert (np.diff(scores[:, 1:]) >= 0).all()
    promised = levels[-1] - levels[0] or levels[0]
    coverage = measured(label, scores, truth[1]).result()["coverage"]
    assert coverage == pytest.approx(promised, abs=0.025)


def test_a_negative_label_is_rejected_only_by_the_losses_that_cannot_learn_it():
    table = pa.table({"y": [3, -1, None, 0]})
    assert not labels.faults(table, Label(column="y", task="regression", loss="absolute"))
    ((rows, _, why),) = labels.faults(table, Label(column="y", task="regression", loss="poisson"))
    assert rows.tolist() == [False, True, False, False]
    assert "loss: poisson" in why


@pytest.mark.parametrize(
    ("label", "keys", "message"),
    [
        ({"task": "binary", "loss": "poisson"}, {}, "task: regression"),
        ({"quantiles": [10, 90]}, {}, "less than 1"),
        ({"quantiles": [0.9]}, {"split": {"validation": {"fraction": 0}}}, "validation rows"),
        ({}, {"gate": {"floors": {"coverage": 0.7}}}, "rmse, mae"),
    ],
)
def test_keys_that_cannot_work_are_refused(tmp_path, label, keys, message):
    with pytest.raises(SpecError, match=message):
        load_spec(
            write_spec(tmp_path, label={"column": "click", "task": "regression"} | label, **keys)
        )
