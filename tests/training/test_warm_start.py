"""Overnight, token frequencies swap, prices rise and the commonest class changes."""

import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.row_files import read_split
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.planning.catalog import find_dataset
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.dates import parse_date
from tests.support.pipelines import write_csv, write_spec

pytestmark = pytest.mark.slow

FIRST, SECOND = "2024-06-01", "2024-06-02"
FEATURES = {
    "item": {"op": "vocabulary"},
    "shop": {"op": "vocabulary", "one_hot": True},
    "price": {"op": "zscore"},
}
USER_MODEL = """
import keras

def embedded(inputs, vocabulary_sizes, outputs):
    parts = [keras.layers.Embedding(n, 4)(inputs[name]) for name, n in vocabulary_sizes.items()]
    return keras.Model(inputs, keras.layers.Dense(outputs)(keras.layers.Concatenate()(parts)))

def one_hot(inputs, vocabulary_sizes, outputs):
    return keras.layers.Dense(outputs)(keras.ops.one_hot(inputs["item"], vocabulary_sizes["item"]))
"""


class Listener(Reporter):
    def __init__(self):
        self.said = ""

    def info(self, message):
        self.said += message + "\n"


def write_day(folder, date, shares, price):
    rng = np.random.default_rng(int(date[-1]))
    item, shop = (rng.choice(len(shares), 500, p=shares) for _ in range(2))
    prices = rng.normal(price, price / 4, 500).round(2)
    columns = {
        "item": np.array(list("wxyz"))[item],
        "shop": shop,
        "price": prices,
        "kind": np.array(["pear", "plum", "lime", "apple"])[item],
        "spent": 100 * item + 30 * shop + 10 * prices,
    }
    write_csv(folder / "data" / f"{date}.csv", columns)


def write(folder, label, task, **keys):
    columns = {
        "item": "string",
        "shop": "int",
        "price": "float",
        "kind": "string",
        "spent": "float",
    }
    training = {"epochs": 4, "learning_rate": 0.02, "warm_start": True}
    keys = {"features": FEATURES, "training": training, "gate": "off", "checks": "off", **keys}
    label = {"column": label, "task": task}
    return write_spec(folder, columns=columns, window=1, split=None, label=label, **keys)


@pytest.fixture
def folder(tmp_path):
    write_day(tmp_path, FIRST, [0.6, 0.3, 0.1], price=20)
    write_day(tmp_path, SECOND, [0.1, 0.25, 0.6, 0.05], price=22)
    (tmp_path / "model.py").write_text(USER_MODEL)
    return tmp_path


def warmed(path, first):
    """The second night's network before any step; and both models' scores for known tokens."""
    from pipeline_runtime.features.transform.graph import Transform
    from pipeline_runtime.features.transform.tensors import raw_tensors
    from training.export.exported import Exported
    from training.models import build_network
    from training.warm_start.transfer import warm_start

    spec, listener = load_spec(path), Listener()
    store = spec.open_store()
    dataset = Dataset.open(store, find_dataset(spec, store, parse_date(SECOND)))
    schema = dataset.record_schema
    rows = pa.concat_tables(read_split(store, dataset.partitions[0], "train"))
    rows = rows.filter((rows["item"].to_numpy() != "z") & (rows["shop"].to_numpy() != 3))
    transform = Transform(store.get(TRANSFORM, dataset.transform).path("transform"), schema)
    features = {k: v.numpy() for k, v in transform(raw_tensors(rows, schema.inputs)).items()}
    network = build_network(spec, dataset, features)
    warm_start(JobContext(spec, store, listener), network, dataset, first.model.split("/")[-3])
    return SimpleNamespace(
        scores=network.scores(network.model(features)).numpy(),
        before=Exported(first.model).predict(rows),
        said=listener.said,
    )


def test_it_predicts_as_before_and_then_trains_on(folder, run_pipeline):
    path = write(folder, "spent", "regression")
    first = run_pipeline(path, FIRST)
    shutil.rmtree(first.transform)  # the export alone must do
    run_pipeline(path, SECOND, until="materialize")
    night = warmed(path, first)
    assert night.before["prediction"].std() > 50
    np.testing.assert_allclose(night.scores, night.before["prediction"], rtol=1e-4)
    assert "start fresh: new tokens of 'item' (1), new tokens of 'shop' (1)." in night.said

    listener = Listener()
    assert run_pipeline(path, SECOND, reporter=listener).status == "published"
    assert f"Warm start from the model of {FIRST}" in listener.said

    # Another shape of network, and a number under another op: the rest is still carried over.
    features = {**FEATURES, "price": {"op": "log"}}
    path = write(folder, "spent", "regression", features=features, model={"hidden": [128, 7]})
    run_pipeline(path, SECOND, until="materialize")
    said = warmed(path, first).said
    assert "the feature 'price'" in said and "layer hidden_1" in said and "layer ids" not in said

    # As when a wide table grows past the size that gets several members.
    path = write(folder, "spent", "regression", model={"ensemble": 1})
    night = warmed(path, first)
    assert "layer heads" in night.said and "layer hidden_0" not in night.said
    assert np.isfinite(night.scores).all()


@pytest.mark.parametrize("model", [{"kind": "dcn"}, {"file": "model.py", "function": "embedded"}])
def test_classes_keep_their_weights_when_a_new_one_sorts_first(folder, run_pipeline, model):
    path = write(folder, "kind", "multiclass", model=model)
    first = run_pipeline(path, FIRST)
    run_pipeline(path, SECOND, until="materialize")
    night = warmed(path, first)
    known = night.scores[:, 1:] / night.scores[:, 1:].sum(1, keepdims=True)
    np.testing.assert_allclose(known, night.before["probability"], atol=1e-4)
    assert set(night.before["prediction"]) == {"pear", "plum", "lime"}
    assert "new classes (1)" in night.said
    if "file" in model:
        path = write(folder, "kind", "multiclass", model={**model, "function": "one_hot"})
        assert "No warm start from the model of 2024-06-01: 'item'" in warmed(path, first).said
