"""Floats keep 64 bits until they are centred, from the file to every way of scoring."""

import numpy as np
import pytest

from pipeline_runtime import load_model
from tests.support.pipelines import write_csv, write_spec

pytestmark = pytest.mark.slow

START = 250_000_000
PREPROCESS = """
import tensorflow_transform as tft

def preprocess(inputs):
    return {"scaled": tft.scale_to_z_score(inputs["reading"])}
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory, run_pipeline):
    """The label is the reading, and 4 more for a discount of up to 0.1."""
    folder, rng, count = tmp_path_factory.mktemp("wide"), np.random.default_rng(0), 1200
    reading = START + rng.uniform(0, 8, count).round(2)
    discount, size = rng.choice([0.05, 0.1, 0.2], count), rng.choice([0.1, 0.3, 0.7], count)
    rows = {"id": range(count), "reading": reading, "discount": discount, "size": size}
    write_csv(folder / "a.csv", rows | {"y": reading + 4 * (discount <= 0.1)})
    (folder / "own.py").write_text(PREPROCESS)
    spec = write_spec(
        folder,
        source={"path": "a.csv"},
        columns={"id": "int", **dict.fromkeys(("reading", "discount", "size", "y"), "float")},
        derive={"small": "COALESCE(discount, 0) <= 0.1"},
        features={
            "reading": {"op": "zscore"},
            "small": {"op": "identity"},
            "size": {"op": "quantiles"},
        },
        preprocessing={"file": "own.py", "function": "preprocess", "columns": ["reading"]},
        label={"column": "y", "task": "regression"},
        training={"epochs": 30},
        window=None,
        split=None,
    )
    result = run_pipeline(spec)
    assert result.status == "published"
    return load_model(spec)


def test_close_readings_are_learnt_and_answered_apart(trained):
    assert trained.metrics["test"]["rmse"] < 0.5
    sent = [(1.0, 0.1), (6.5, 0.1), (6.5, 0.2)]
    rows = [{"reading": START + reading, "discount": d, "size": 0.1} for reading, d in sent]
    found = [each["prediction"] - START for each in trained.predict(rows)]
    assert found == pytest.approx([5, 10.5, 6.5], abs=0.7)


def test_the_signature_has_64_bits_only_where_they_matter(trained):
    import tensorflow as tf

    signatures = tf.saved_model.load(trained.path).signatures
    features = signatures["transform"](
        reading=tf.constant([START + 1.0, START + 1.01, START + 1.02], tf.float64),
        discount=tf.constant([0.05, 0.1, 0.2], tf.float64),
        size=tf.constant([0.1, 0.3, 0.7], tf.float32),
    )
    assert features["small"].numpy().tolist() == [1, 1, 0]
    assert features["size"].numpy().tolist() == [1, 2, 3]
    for name in ("reading", "scaled"):
        assert (np.diff(features[name].numpy()) > 0).all(), name

    example = tf.train.Example()
    example.features.feature["reading"].bytes_list.value.append(b"250000006.5")
    example.features.feature["discount"].bytes_list.value.append(b"0.1")
    answer = signatures["serve_examples"](examples=tf.constant([example.SerializeToString()]))
    assert answer["prediction"].numpy() - START == pytest.approx([10.5], abs=1)
