"""The train step and its commands, in real runs."""

import json
from pathlib import Path

import numpy as np
import pytest

from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.runner.processes.commands import Profile, ShowBatch
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec import load_spec
from tests.support.datasets import Heard
from tests.support.pipelines import FIRST_DAY, click_rows, write_csv, write_days, write_spec
from training import cuda

pytestmark = pytest.mark.slow

KEYS = {
    "records": {"layout": "blocks", "compression": "gzip"},
    "features": {"price": {"op": "minmax"}, "category": {"op": "vocabulary"}},
}
TRAINING = {
    "epochs": 3,
    "batch_size": 64,
    "deterministic": True,
    "checkpoint_seconds": 0,
    "feature_masking": 0.1,
    "cache": "none",
    "shuffle_mb": 0.03,
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, run_pipeline):
    folder = tmp_path_factory.mktemp("job")
    write_days(folder)
    spec, heard = write_spec(folder, **KEYS, training=TRAINING), Heard()
    return spec, run_pipeline(spec, until="verify", reporter=heard), heard


def model_folder(result):
    return Path(result.model).parent


def facts_of(result):
    return json.loads((model_folder(result).parent / "manifest.json").read_text())["facts"]


def weights_of(result):
    import tensorflow as tf

    reader = tf.train.load_checkpoint(f"{result.model}/variables/variables")
    names = sorted(n for n in reader.get_variable_to_shape_map() if n.startswith("weights/"))
    return np.concatenate([np.ravel(reader.get_tensor(name)) for name in names])


def call(children, spec_path, job):
    spec, heard = load_spec(spec_path), Heard()
    return children.call(JobContext(spec, spec.open_store(), heard), job), heard


def test_training_records_its_history_and_writes_tensorboard_scalars(trained):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    _, result, heard = trained
    facts = facts_of(result)
    assert facts["metrics"]["test"]["auc"] > 0.7
    assert [entry["epoch"] for entry in facts["history"]] == [1, 2, 3]
    assert facts["metrics"]["validation"]["log_loss"] == min(
        e["validation_loss"] for e in facts["history"]
    )
    assert any("waiting for input" in line for line in heard.lines)
    events = EventAccumulator(str(model_folder(result) / "tensorboard")).Reload()
    assert [event.step for event in events.Tensors("validation/auc")] == [1, 2, 3]


def test_a_trainer_killed_mid_epoch_ends_with_the_weights_of_an_unbroken_run(
    trained, run_pipeline, tmp_path
):
    spec, unbroken, _ = trained
    per_epoch = facts_of(unbroken)["training"]["steps"] // 3

    class Killer(Heard):
        def progress(self, done, total, detail=""):
            if detail.startswith("epoch") and done >= per_epoch + 3:
                raise KeyboardInterrupt  # at which the parent sends the trainer SIGKILL

    with pytest.raises(KeyboardInterrupt):
        run_pipeline(spec, until="train", store=tmp_path, reporter=Killer())
    (checkpoint,) = tmp_path.glob("clicks/checkpoints/*/state.npz")
    resumed = run_pipeline(spec, until="train", store=tmp_path, reporter=(heard := Heard()))
    assert any(line.startswith("Resuming from a checkpoint") for line in heard.lines)
    np.testing.assert_array_equal(weights_of(resumed), weights_of(unbroken))
    assert facts_of(resumed)["history"] == facts_of(unbroken)["history"]
    assert not checkpoint.parent.exists()


def test_a_masked_number_looks_like_a_missing_one(trained):
    from pipeline_runtime import load_dataset

    path = write_spec(
        trained[0].parent, "masked.yaml", **KEYS, training={"feature_masking": {"price": 0.5}}
    )
    (train, _), (test, _) = (
        next(load_dataset(path, split=s).as_numpy_iterator()) for s in ("train", "test")
    )
    assert 0.45 < train["price_missing"].mean() < 0.6 and 0 < test["price_missing"].mean() < 0.1
    filled = [set(batch["price"][batch["price_missing"] == 1]) for batch in (train, test)]
    assert filled[0] == filled[1] != {0} and train["category"].min() > 0


def test_a_model_whose_loss_becomes_nan_is_not_stored(trained, run_pipeline):
    folder = trained[0].parent
    before = sorted(folder.glob("headrace-store/clicks/model/*/*"))
    with pytest.raises(HeadraceError, match="NaN or infinite"):
        run_pipeline(write_spec(folder, "nan.yaml", **KEYS, training={"learning_rate": 1e30}))
    assert sorted(folder.glob("headrace-store/clicks/model/*/*")) == before


def test_a_source_sorted_by_label_is_mixed_from_the_first_step(tmp_path, run_pipeline):
    from pipeline_runtime import load_dataset

    rows = click_rows(FIRST_DAY, 8000) | {"click": [0] * 6000 + [1] * 2000}
    write_csv(tmp_path / "sorted.csv", rows)
    small = {"records": {"shard_mb": 0.05}, "training": {"cache": "none", "shuffle_mb": 0.05}}
    spec = write_spec(tmp_path, source={"path": "sorted.csv"}, window=None, split=None, **small)
    assert len(run_pipeline(spec, until="materialize").records["train"]) > 4
    batches = load_dataset(spec, batch_size=200)
    one, two = ([labels.numpy().mean() for _, labels in batches.take(20)] for _ in range(2))
    assert one != two and min(one + two) > 0.1 and max(one + two) < 0.4


def test_preview_shows_a_finished_batch(trained, children):
    _, heard = call(children, trained[0], ShowBatch(limit=5))
    rows = [json.loads(line) for line in heard.text.splitlines()]
    assert [set(row) for row in rows] == [{"price", "price_missing", "category", "label"}] * 5


def test_profile_times_every_stage_and_writes_a_trace(trained, children, tmp_path):
    from pipeline_runtime.cli.profile import as_text

    found, _ = call(children, trained[0], Profile(date=None, seconds=0.05, trace=str(tmp_path)))
    assert list(found["rows_per_second"]) == ["read", "parse", "shuffle", "batch"]
    assert min(*found["rows_per_second"].values(), *found["step_ms"].values()) > 0
    assert f"Verdict: {found['verdict']}." in as_text(found)
    assert list(tmp_path.rglob("*.xplane.pb"))


@pytest.mark.parametrize(
    ("steps", "verdict", "setting"),
    [
        ((5, 1, 1), "input", "records.compression: none"),
        ((5, 5, 1), "copy", "training.batch_size"),
        ((5, 5, 5), "model", "training.precision"),
    ],
)
def test_the_verdict_names_a_setting(trained, steps, verdict, setting):
    from pipeline_runtime.artifacts.dataset import Dataset
    from training.fit.bottleneck import Timings, judge

    spec = load_spec(trained[0])
    dataset = Dataset.open(spec.open_store(), facts_of(trained[1])["dataset"])
    stages = {"read": 100, "parse": 90, "shuffle": 80, "batch": 70}
    found, advice = judge(Timings(stages, *steps, 0, cached=False, on_gpu=True), spec, dataset)
    assert found == verdict and setting in advice


@pytest.mark.gpu
def test_a_gpu_trains_a_model_that_verifies(tmp_path, run_pipeline):
    if not cuda.find_gpus():
        pytest.skip("this machine has no NVIDIA GPU")
    write_days(tmp_path)
    training = {"device": "gpu", "precision": "mixed_float16", "xla": True}
    result = run_pipeline(write_spec(tmp_path, training=training), until="verify")
    assert result.metrics["test"]["auc"] > 0.75 and cuda.find_gpus()[0].name in result.device
