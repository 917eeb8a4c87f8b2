"""Users' own models and functions, through a whole run."""

import re
from pathlib import Path

import pytest

from pipeline_runtime.errors import HeadraceError, SpecError
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_days, write_spec

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs"
SUBCLASSED = """
import keras

class Model(keras.Model):
    def __init__(self, outputs):
        super().__init__()
        self.evening = keras.layers.IntegerLookup(vocabulary=[19, 20, 21], output_mode="one_hot")
        self.norm, self.drop = keras.layers.BatchNormalization(), keras.layers.Dropout(0.1)
        self.last = keras.layers.Dense(outputs, kernel_regularizer="l2")

    def call(self, inputs):
        price = self.norm(inputs["price"][:, None])
        return self.last(self.drop(keras.ops.concatenate([price, self.evening(inputs["hour"])], 1)))

def build(inputs, vocabulary_sizes, outputs):
    return Model(outputs)
"""
ACROSS_THE_BATCH = """
import tensorflow as tf

def preprocess(inputs):
    user = tf.cast(inputs["user"], tf.float32)
    return {"centred": user - tf.reduce_mean(user)}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("user-code")
    write_days(made)
    return made


def run_model(folder, run_pipeline, code):
    (folder / "model.py").write_text(code)
    keys = {"training": {"epochs": 4, "learning_rate": 0.05}, "gate": "off"}
    return run_pipeline(write_spec(folder, model={"file": "model.py"}, **keys))


def test_the_model_in_the_docs_learns_and_a_wrong_width_is_refused(folder, run_pipeline):
    code = re.search(r"```python\n(.*?)```", (DOCS / "models.md").read_text(), re.S)[1]
    result = run_model(folder, run_pipeline, code)
    assert result.status == "published" and result.metrics["test"]["auc"] > 0.8
    with pytest.raises(SpecError, match=r"gives outputs of shape \(None, 2\)"):
        run_model(folder, run_pipeline, code.replace("Dense(outputs)", "Dense(2)"))

    page = (DOCS / "serving.md").read_text()
    snippet = re.search(r"```python\n(import tensorflow.*?)```", page, re.S)[1]
    names = {}
    exec(snippet.replace("headrace-store/clicks/serving/1", result.model), names)
    assert names["answer"]["prediction"].numpy()[0] == 1


def test_a_subclassed_model_with_a_lookup_table_is_exported(folder, run_pipeline):
    result = run_model(folder, run_pipeline, SUBCLASSED)
    assert result.status == "published" and result.metrics["test"]["auc"] > 0.75


def test_a_function_that_looks_across_the_batch_is_never_published(folder, run_pipeline):
    (folder / "features.py").write_text(ACROSS_THE_BATCH)
    preprocessing = {"file": "features.py", "columns": ["user"]}
    spec = write_spec(folder, name="skewed", preprocessing=preprocessing, training={"epochs": 1})
    with pytest.raises(HeadraceError, match="'centred'"):
        run_pipeline(spec)
    assert not Path(load_spec(spec).open_store().path("serving")).exists()
