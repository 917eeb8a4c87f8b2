"""Class weights change what is predicted, and leave the probabilities real."""

import numpy as np
import pyarrow as pa
import pytest

from tests.support.pipelines import write_csv, write_spec

pytestmark = pytest.mark.slow


def served(folder, run_pipeline, task, model, **training):
    """The answers of a balanced model on new rows, of which 6% are of the class 1."""
    from training.export.exported import Exported

    rng = np.random.default_rng(0)
    x = rng.normal(size=12_000).round(3)
    y = (rng.random(len(x)) < 1 / (1 + np.exp(3.3 - 1.2 * x))).astype(int)
    if task == "multiclass":
        y[(y == 0) & (rng.random(len(x)) < 0.4)] = 2
    write_csv(folder / "rows.csv", {"x": x[:8000], "y": y[:8000]})
    spec = write_spec(
        folder,
        source={"path": "rows.csv"},
        columns={"x": "float", "y": "int"},
        window=None,
        split=None,
        features={"x": {"op": "zscore"}},
        label={"column": "y", "task": task},
        model=model,
        training={"class_weights": "balanced", **training},
    )
    result = run_pipeline(spec)
    assert result.status == "published"
    export = Exported(str(result.model))
    return export, export.predict(pa.table({"x": x[8000:].astype(np.float32)})), y[8000:] == 1


def test_a_binary_models_probability_is_the_real_rate(tmp_path, run_pipeline):
    model = {"kind": "trees", "ensemble": 1}
    export, answers, truth = served(tmp_path, run_pipeline, "binary", model, final_fit=True)
    said, threshold = answers["probability"], export.schema.label.threshold
    assert said.mean() == pytest.approx(truth.mean(), abs=0.015)
    assert threshold == pytest.approx(truth.mean(), abs=0.015)
    assert (answers["prediction"] == (said > np.float32(threshold))).all()
    assert answers["prediction"][truth].mean() > 0.55


def test_a_rare_class_is_still_predicted_at_its_real_probability(tmp_path, run_pipeline):
    model = {"kind": "mlp", "hidden": [16], "ensemble": 1}
    export, answers, truth = served(tmp_path, run_pipeline, "multiclass", model, epochs=8)
    assert answers["probability"][:, 1].mean() == pytest.approx(truth.mean(), abs=0.015)
    assert np.mean(answers["prediction"][truth].astype(str) == "1") > 0.55
    assert export.card.metrics["test"]["log_loss"] < 0.9  # ln 3 = 1.1 is a balanced guess
