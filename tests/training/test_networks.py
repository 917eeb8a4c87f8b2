"""The networks alone, on arrays."""

import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, LabelInfo, Schema
from pipeline_runtime.errors import SpecError
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_spec

pytestmark = pytest.mark.slow

ROWS = 256
LABELS = {
    "binary": LabelInfo(column="y", task="binary", counts=(3, 1)),
    "multiclass": LabelInfo(column="y", task="multiclass", classes=tuple("abc"), counts=(1, 1, 1)),
    "regression": LabelInfo(column="y", task="regression", mean=5000, deviation=1000),
}


def feature(name, kind, **more):
    return FeatureInfo(name=name, key=name, kind=kind, op="any", columns=(name,), **more)


FEATURES = (
    feature("x", "number"),
    feature("x_missing", "flag"),
    feature("item", "id", cardinality=1000),
    feature("day", "id", cardinality=8, one_hot=True),
    feature("tags", "id", cardinality=8, shape=(4,), is_list=True),
    feature("words", "id", cardinality=8, shape=(None,), padding=-1),
    feature("weights", "number", shape=(None,)),
    feature("vector", "number", shape=(3,)),
)


def batch():
    rng = np.random.default_rng(0)
    shapes = {f: (ROWS, *(size or 2 for size in f.shape)) for f in FEATURES}
    return {
        f.key: rng.integers(0, 8, shape) if f.kind == "id" else rng.random(shape, np.float32)
        for f, shape in shapes.items()
    }


def build(folder, task="binary", rows=ROWS, code=None, **keys):
    import keras

    from training.models import build_network

    if code:
        (folder / "model.py").write_text("import keras\n" + textwrap.dedent(code))
        keys["model"] = {"file": "model.py"}
    dataset = Dataset.model_construct(
        record_schema=Schema(inputs=(), features=FEATURES, label=LABELS[task]),
        counts=RowCounts(train=rows),
    )
    keras.utils.set_random_seed(0)
    return build_network(load_spec(write_spec(folder, **keys)), dataset, batch())


def fit(network, features, labels, steps):
    import tensorflow as tf

    optimizer, variables = network.optimizer(steps, 1), network.model.trainable_variables
    optimizer.build(variables)

    @tf.function(autograph=False)
    def step(features):
        with tf.GradientTape() as tape:
            loss = network.loss(network.model(features, training=True), labels)
        optimizer.apply(tape.gradient(loss, variables), variables)

    for _ in range(steps):
        step(features)


def score(network, features):
    return network.scores(network.model(features)).numpy()


@pytest.mark.parametrize(
    ("kind", "task"), [("mlp", "multiclass"), ("mlp", "regression"), ("dcn", "binary")]
)
def test_a_network_learns_from_a_list_and_a_number(tmp_path, kind, task):
    features, network = batch(), build(tmp_path, task, model={"kind": kind})
    signal = (features["tags"] == 3).any(1).astype(np.int64)
    if task != "binary":
        signal += features["x"] > 0.5
    labels = np.float32(4000 + 1000 * signal) if task == "regression" else signal
    fit(network, features, labels, 120)
    scores = score(network, features)
    if task == "regression":
        assert np.abs(scores - labels).mean() < 200
    else:
        assert ((scores > 0.5 if task == "binary" else scores.argmax(1)) == labels).mean() > 0.95


def test_padding_neighbours_and_undeclared_keys_change_no_score(tmp_path):
    features, network = batch(), build(tmp_path)
    before = score(network, features)
    wider = {
        "words": np.pad(features["words"], [(0, 0), (0, 5)], constant_values=-1),
        "weights": np.pad(features["weights"], [(0, 0), (0, 5)]),
        "label": np.arange(ROWS),
    }
    np.testing.assert_allclose(score(network, features | wider), before, atol=1e-6)
    alone = {key: values[7:8] for key, values in features.items()}
    np.testing.assert_allclose(score(network, alone), before[7:8], atol=1e-6)


def test_extreme_numbers_and_empty_lists_give_finite_scores(tmp_path):
    features = batch()
    odd = {
        "x": np.resize(np.float32([3e38, -3e38]), ROWS),
        "vector": np.full((ROWS, 3), 3e38, np.float32),
        "words": features["words"][:, :0],
        "weights": features["weights"][:, :0],
    }
    assert np.isfinite(score(build(tmp_path, "regression"), features | odd)).all()


def test_labels_of_either_shape_give_one_loss_per_row(tmp_path):
    network = build(tmp_path, "regression", model={"ensemble": 1})
    raw, labels = network.model(batch()), np.linspace(0, 9000, ROWS, dtype=np.float32)
    expected = ((network.scores(raw).numpy() - labels) / 1000) ** 2
    for shaped in (labels, labels[:, None]):
        np.testing.assert_allclose(network.loss(raw, shaped), expected, rtol=1e-4, atol=1e-5)


def test_a_step_touches_only_the_embedding_rows_in_its_batch(tmp_path):
    features, network = batch(), build(tmp_path)
    (table,) = (weight for weight in network.model.weights if weight.name == "table")
    before = table.numpy()
    fit(network, features, features["day"] % 2, 2)
    moved = (table.numpy() != before).any(1)[:1000]
    assert np.flatnonzero(moved).tolist() == list(range(8))


def test_defaults_follow_the_rows_and_yield_to_the_spec(tmp_path):
    small, large = (build(tmp_path, rows=rows).defaults for rows in (300, 10_000_000))
    assert small.batch_size <= 32 and small.epochs >= 20
    assert large.batch_size >= 1024 and large.epochs <= 3
    chosen = build(tmp_path, training={"epochs": 7, "batch_size": 5, "learning_rate": 0.5}).defaults
    assert (chosen.epochs, chosen.batch_size, chosen.learning_rate) == (7, 5, 0.5)


@given(st.lists(st.floats(-1e6, 1e6, width=32) | st.just(0.0), max_size=200), st.integers(2, 48))
def test_bin_edges_rise_and_span_the_values(values, bins):
    from training.models.numbers import bin_edges

    edges = bin_edges(np.float32(values), bins)
    assert len(edges) <= bins + 1 and (np.diff(edges) > 0).all()
    assert not values or (edges[0], edges[-1]) == (min(values), max(values))


def test_a_value_that_most_rows_share_leaves_the_bins_to_the_rest():
    from training.models.numbers import bin_edges

    assert len(bin_edges(np.concatenate([np.zeros(9000), np.arange(1000.0)]), 32)) >= 31


@pytest.mark.parametrize(
    "body",
    [
        "return keras.Model(inputs, keras.layers.Dense(3)(inputs['vector']))",
        "return keras.Model(inputs['vector'], keras.layers.Dense(3)(inputs['vector']))",
        "return keras.layers.Embedding(sizes['item'], 3)(inputs['item'])",
    ],
)
def test_a_users_model_may_take_some_of_the_inputs(tmp_path, body):
    network = build(tmp_path, "multiclass", code=f"def build(inputs, sizes): {body}")
    np.testing.assert_allclose(score(network, batch()).sum(1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return keras.layers.Dense(2)(inputs['vector'])", r"\(None, 2\).*needs \(None, 1\)"),
        ("return keras.layers.Dense(1)(inputs['weights'])", r"model\.py, line 2"),
        ("return keras.layers.Dense(1, 'sigmoid')(inputs['vector'])", "ends in a sigmoid"),
        ("return keras.layers.Embedding(9, 1)(inputs['item'])", "9 rows, but it has 1000 ids"),
        ("return inputs['label']", "line 2: KeyError: 'label'"),
        ("return keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])", "not a feature"),
        ("return None", "must return a keras.Model"),
    ],
)
def test_a_faulty_user_model_is_refused_before_training(tmp_path, body, message):
    with pytest.raises(SpecError, match=message):
        build(tmp_path, code=f"def build(inputs, sizes, outputs): {body}")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"kind": "cnn"}, "needs a feature with `op: image`"),
        ({"kind": "mlp", "file": "model.py"}, "`kind` is for built-in models"),
        ({"kind": "dcn", "ensemble": 4}, "belongs to `kind: mlp`"),
        ({"function": "make"}, "needs `file`"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(tmp_path, model, message):
    with pytest.raises(SpecError, match=message):
        build(tmp_path, model=model)


def test_views_scale_each_row_as_if_it_were_repeated():
    import tensorflow as tf

    from training.models.axes import whole
    from training.models.dense import Heads, Linear

    rng = np.random.default_rng(0)
    rows, views = rng.normal(size=(5, 7)).astype("f"), rng.normal(size=(3, 7)).astype("f")
    linear = Linear("linear", whole("in", 7), whole("out", 4))
    linear.bias.assign(rng.normal(size=4))
    hidden = linear(tf.constant(rows), tf.constant(views)).numpy()
    repeated = (rows[:, None] * views).reshape(15, 7)
    np.testing.assert_allclose(hidden, linear(tf.constant(repeated)), atol=1e-5)
    heads = Heads(whole("out", 4), whole("classes", 2), 3)
    each = np.einsum("nmw,mwo->nmo", hidden.reshape(5, 3, 4), heads.kernel.numpy())
    np.testing.assert_allclose(heads(tf.constant(hidden)), each, atol=1e-5)


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    import keras
    import tensorflow as tf

    from training.models.dense import Dropout

    keras.utils.set_random_seed(0)
    dropout, ones = Dropout("dropout", 64, rate), tf.ones([20_000, 64])
    first, second = (dropout(ones, training=True).numpy() for _ in range(2))
    assert (first == 0).mean() == pytest.approx(rate, rel=0.1)
    np.testing.assert_allclose(first.mean(0), 1, atol=0.1)
    assert (first != second).any() and (dropout(ones).numpy() == 1).all()


@pytest.mark.parametrize(
    ("op", "task", "is_hidden"),
    [("calendar", "binary", True), ("calendar", "regression", False), ("hash", "binary", False)],
)
def test_of_common_ids_only_a_classifiers_calendar_is_hidden_in_training(op, task, is_hidden):
    from training.models.defaults import Sizes
    from training.models.encoder import Ids

    day = FeatureInfo(name="day", key="day", kind="id", op=op, columns=("day",), cardinality=8)
    rows = {"day": np.arange(800) % 7 + 1}
    ids = Ids([day], rows, Sizes(hidden=()), LABELS[task])
    hidden = (ids(rows, training=True).numpy() == 0).all(1).mean()
    assert hidden == (pytest.approx(0.25, abs=0.08) if is_hidden else 0)
    assert ids(rows, training=False).numpy().any(1).all()
