"""Other libraries' private parts are used in a few modules, and each use still does its job."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PRIVATE_MODULES = re.compile(
    r"tensorflow\.python|keras\.src|tensorflow_transform\.(impl_helper|analyzer_nodes|schema_inf)"
)
OF_PYTHON = {"_exit", "_replace", "_asdict", "_fields", "_make"}


def test_private_apis_are_used_in_these_modules_only():
    trees = {
        str(path.relative_to(ROOT)): list(ast.walk(ast.parse(path.read_text())))
        for package in ("pipeline_runtime", "beam_jobs", "training")
        for path in (ROOT / package).rglob("*.py")
    }
    ours = set(OF_PYTHON)
    for node in (node for nodes in trees.values() for node in nodes):
        is_set = isinstance(getattr(node, "ctx", None), ast.Store)
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            ours.add(node.name)
        elif is_set and isinstance(node, ast.Name):
            ours.add(node.id)
        elif is_set and isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
            ours.add(node.attr)

    def is_private(node):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            return any(PRIVATE_MODULES.match(start + each.name) for each in node.names)
        is_hidden = isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr)
        return is_hidden and node.attr not in ours

    assert {name for name, nodes in trees.items() if any(map(is_private, nodes))} == {
        "beam_jobs/analyze/tft_internals.py",
        "beam_jobs/execution/runners.py",  # argparse's; test_remote_jobs.py covers it
        "pipeline_runtime/input_pipeline/tf_internals.py",
        "training/export/tft_assets.py",  # test_export.py moves and loads such an export
        "training/models/keras_internals.py",
        "training/server/connections.py",  # uvicorn's; test_server.py keeps a connection alive
    }


@pytest.mark.parametrize("name", ["keras", "tensorflow", "tensorflow-transform"])
def test_those_libraries_are_bound_to_the_tested_minor_release(name):
    lock = (ROOT / "requirements.lock").read_text()
    major, minor = map(int, re.search(rf"^{name}==(\d+)\.(\d+)", lock, re.M).groups())
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    bounds = {each for needs in extras.values() for each in needs if each.startswith(f"{name}>")}
    assert bounds == {f"{name}>={major}.{minor},<{major}.{minor + 1}"}


@pytest.mark.slow
def test_keras():
    import keras

    from training.models import keras_internals

    inputs = {"a": keras.Input([], dtype="int64", name="a")}
    table, last = keras.layers.Embedding(3, 2), keras.layers.Dense(1)
    inner = keras.Sequential([keras.Input([2], name="b"), last])
    model = keras.Model(inputs, inner(table(inputs["a"])))
    assert {table, last} <= set(keras_internals.all_layers(model))
    assert keras_internals.maker_of(model.outputs[0]) is inner
    assert keras_internals.input_names(table) == {"a"}
    assert list(keras_internals.declared_inputs(model)) == ["a"]
    assert keras_internals.declared_inputs(inner).name == "b"
    optimizer = keras.optimizers.SGD()
    optimizer.build(last.weights)
    assert keras_internals.variable_index(optimizer, last.bias.value) == 1


@pytest.mark.slow
def test_tensorflow():
    import tensorflow as tf

    from pipeline_runtime.input_pipeline import tf_internals
    from training import cuda

    ending, numbers = tf_internals.CancellationManager(), iter(tf.data.Dataset.range(2))
    assert tf_internals.cancellable_next(numbers, ending) == 0
    ending.start_cancel()
    with pytest.raises(tf.errors.CancelledError):
        tf_internals.cancellable_next(numbers, ending)

    tf.config.experimental.enable_op_determinism()
    tf_internals.disable_op_determinism()
    assert tf.timestamp() > 0  # which determinism forbids

    if tf.test.is_built_with_cuda():
        [library] = cuda._in_package("tensorflow", "libtensorflow_framework.so.2")
        assert hasattr(cuda.ctypes.CDLL(library), cuda._TENSORFLOWS_CHECK)


@pytest.mark.slow
def test_tft(tmp_path):
    import tensorflow as tf
    import tensorflow_transform as tft

    from beam_jobs.analyze import tft_internals

    def mapped(raw):
        ids = tf.identity(raw["x"])
        assert tft_internals.declared_range(ids) is None
        tft_internals.declare_range(ids, tf.constant(7, tf.int64))
        assert len(tft_internals.declared_range(ids)) == 2
        return {"y": ids}

    specs = {"x": tf.TensorSpec([None], tf.int64)}
    assert not tft_internals.trace(mapped, specs)[1]
    assert tft_internals.trace(lambda raw: {"y": raw["x"] - tft.max(raw["x"])}, specs)[1]
    tft_internals.write_output(mapped, specs, str(tmp_path / "output"))
    [feature] = tft.TFTransformOutput(str(tmp_path / "output")).transformed_metadata.schema.feature
    assert feature.int_domain.max == 7
