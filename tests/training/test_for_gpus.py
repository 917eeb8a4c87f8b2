"""What GPU workers need, as far as a CPU can show it."""

from types import SimpleNamespace

import numpy as np
import pytest

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, Schema
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_spec
from tests.training.test_networks import FEATURES, LABELS, ROWS, batch, feature

pytestmark = pytest.mark.slow

TEXT = FeatureInfo(
    name="text", key="text", kind="id", op="text", columns=("text",), cardinality=99, shape=(None,)
)
SEEN = feature("seen", "id", cardinality=1000, shape=(4,), is_list=True, like="item")
PHOTO = feature("photo", "image", image_size=(8, 8))
RNG = np.random.default_rng(0)
ROWS_OF = batch() | {
    "text": RNG.integers(0, 99, (ROWS, 5)),
    "seen": RNG.integers(0, 8, (ROWS, 4)),
    "photo": RNG.random((ROWS, 8, 8, 3), np.float32),
}


def network_of(folder, features, kind="mlp"):
    import keras

    from training.models import build_network

    schema = Schema(inputs=(), features=features, label=LABELS["binary"])
    dataset = Dataset.model_construct(record_schema=schema, counts=RowCounts(train=ROWS))
    keras.utils.set_random_seed(0)
    spec = load_spec(write_spec(folder, model={"kind": kind, "hidden": [8]}))
    return build_network(spec, dataset, ROWS_OF), schema


def gradients(network, model):
    import tensorflow as tf

    with tf.GradientTape() as tape:
        outputs = model({key: tf.constant(each) for key, each in ROWS_OF.items()}, training=True)
        loss = tf.reduce_mean(network.loss(outputs, tf.range(ROWS, dtype=tf.int64) % 2))
    assert outputs.dtype == tf.float32
    return tape.gradient(loss, model.trainable_variables)


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("kind", ["mlp", "dcn", "cnn"])
def test_every_kind_of_feature_trains_in_mixed_precision(tmp_path, kind, precision):
    import tensorflow as tf

    from training.fit.session import _precision

    network, _ = network_of(tmp_path, (*FEATURES, TEXT, SEEN, PHOTO), kind)
    with _precision(precision):
        twin = network.build_model()
    assert all(np.isfinite(tf.convert_to_tensor(each)).all() for each in gradients(network, twin))


def test_xla_sees_few_widths_of_text_and_the_same_scores(tmp_path):
    from training.fit.steps import with_few_widths

    network, schema = network_of(tmp_path, (*FEATURES, TEXT))
    network.model.set_weights([each + 0.1 for each in network.model.get_weights()])
    texts = (ROWS_OF | {"text": np.ones((ROWS, width), np.int64)} for width in range(1, 250, 7))
    assert {with_few_widths(each, schema)["text"].shape[1] for each in texts} == {64, 128, 256}
    padded = with_few_widths(ROWS_OF, schema)
    np.testing.assert_allclose(network.model(padded), network.model(ROWS_OF), rtol=1e-5)


def test_a_deterministic_gpu_sets_the_same_rows_without_a_scatter(tmp_path, monkeypatch):
    import tensorflow as tf

    from training.models import optimizer as optimizers

    found = []
    for is_on_cpu in (True, False):
        monkeypatch.setattr(optimizers, "is_on_cpu", lambda answer=is_on_cpu: answer)
        monkeypatch.setattr(optimizers, "is_op_determinism_enabled", lambda: True)
        network, _ = network_of(tmp_path, (FEATURES[2], TEXT))
        optimizer, variables = network.optimizer(2, 1), network.model.trainable_variables
        optimizer.build(variables)
        step = tf.function(optimizer.apply, autograph=False)
        for _ in range(2):
            step(last := gradients(network, network.model))
        ops = {op.type for op in step.get_concrete_function(last).graph.get_operations()}
        assert any("Scatter" in name for name in ops) == is_on_cpu
        found.append(network.model.get_weights())
    for one, other in zip(*found, strict=True):
        np.testing.assert_array_equal(one, other)


def test_metrics_are_taken_without_tf32(tmp_path):
    import tensorflow as tf

    from training.fit.steps import Scorer

    network, schema = network_of(tmp_path, FEATURES[:2])
    is_allowed, seen = tf.config.experimental.tensor_float_32_execution_enabled, []
    metrics = SimpleNamespace(objective=network.objective, add=lambda *_: seen.append(is_allowed()))
    Scorer(network, schema, "/CPU:0")([ROWS_OF | {"label": tf.zeros(ROWS)}], metrics)
    assert (seen, is_allowed()) == ([False], True)
