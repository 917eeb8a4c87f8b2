"""The training loop, in this process."""

import numpy as np
import pytest

from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.store import files
from tests.support.datasets import context_for, write_dataset

pytestmark = pytest.mark.slow

SHARDS = (300, 7, 150, 1, 243)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("loop"), SHARDS, layout="blocks")


def fitting_for(stored, network, **training):
    from pipeline_runtime.input_pipeline.datasets import Feed
    from training.fit.cluster import open_cluster
    from training.fit.loop import Fitting

    context = context_for(stored[0], **training)
    feed = Feed(context, stored[1])
    return Fitting(context, network, stored[1], feed, open_cluster("cpu"))


def test_one_device_trains_on_each_row_once_per_epoch(stored):
    from tests.support.counting import count_rows

    counts, fitting = count_rows(context_for(stored[0], cache="none", shuffle_mb=0.01), stored[1])
    assert counts == [[1] * 701] * 2
    assert fitting.progress.steps == 22


def test_drop_remainder_leaves_out_other_rows_in_each_epoch(stored):
    from tests.support.counting import count_rows

    counts, fitting = count_rows(context_for(stored[0], drop_remainder=True), stored[1])
    assert [sorted(epoch) for epoch in counts] == [[0] * 61 + [1] * 640] * 2
    assert counts[0] != counts[1]
    assert fitting.evaluate("validation").totals()[0] == 61


def test_example_weights_and_class_weights_multiply(tmp_path):
    from tests.support.counting import count_rows

    path, dataset = write_dataset(tmp_path, (60, 40), weighted=True)
    counts, _ = count_rows(context_for(path, class_weights={1: 3}), dataset, epochs=1)
    rows = np.arange(1, 101)
    np.testing.assert_allclose(counts[0], rows % 3 * np.where(rows > 50, 1.5, 0.5))


def test_early_stopping_keeps_the_best_epoch(stored):
    from tests.support.counting import tally_network

    # The table falls by one per epoch, and scores are at their best, one half, at minus two.
    network = tally_network(stored[1], epochs=20, patience=2, logits=lambda out: out + 2)
    progress = fitting_for(stored, network).run()
    assert (progress.best_epoch, len(progress.history)) == (2, 4)
    np.testing.assert_allclose(network.model.table.numpy()[1:], -2)


def test_a_nan_loss_stops_training(stored):
    import tensorflow as tf

    from tests.support.counting import tally_network

    network = tally_network(stored[1], loss=lambda out, labels: out + 0 * tf.math.log(out + 1.5))
    with pytest.raises(HeadraceError, match=r"NaN or infinite in epoch 2.*learning_rate"):
        fitting_for(stored, network).run()


def test_a_loss_that_broadcasts_is_refused(stored):
    import tensorflow as tf

    from tests.support.counting import tally_network

    network = tally_network(stored[1], loss=lambda out, y: out[:, None] - tf.cast(y, tf.float32))
    with pytest.raises(SpecError, match="one value per row"):
        fitting_for(stored, network).run()


def test_training_needs_no_validation_or_test_rows(tmp_path):
    from training.fit.session import fit

    path, dataset = write_dataset(tmp_path, (5,), held=())
    fitted = fit(context_for(path, epochs=3), dataset)
    assert fitted.metrics == {"test": {}, "validation": {}}
    assert fitted.summary.best_epoch == 3 and fitted.history[0]["validation_loss"] is None


def test_mixed_precision_and_xla_give_a_float32_model(stored):
    import keras

    from training.fit.session import fit

    keys = {"xla": True, "precision": "mixed_bfloat16"}
    fitted = fit(context_for(stored[0], epochs=2, learning_rate=0.02, **keys), stored[1])
    assert fitted.metrics["test"]["auc"] > 0.7
    assert {layer.compute_dtype for layer in fitted.predictor.model._flatten_layers()} == {
        "float32"
    }
    assert keras.config.dtype_policy().name == "float32"


def test_a_large_batch_trains_alike_with_and_without_xla(tmp_path):
    """Without XLA, a CPU embeds its numbers by sparse products, which XLA lacks."""
    from training.fit.session import fit

    path, dataset = write_dataset(tmp_path, [600])
    plain, compiled = (
        fit(context_for(path, epochs=2, batch_size=512, xla=xla), dataset).history[-1]
        for xla in (False, True)
    )
    assert plain["validation_loss"] == pytest.approx(compiled["validation_loss"], rel=0.02)


def test_the_strategy_that_one_gpu_gets_trains_too(stored, monkeypatch):
    import tensorflow as tf

    from training.fit import session
    from training.fit.cluster import Cluster

    cluster = Cluster(tf.distribute.OneDeviceStrategy("/CPU:0"), "/CPU:0")
    monkeypatch.setattr(session, "open_cluster", lambda device: cluster)
    fitted = session.fit(context_for(stored[0], epochs=2, learning_rate=0.02), stored[1])
    assert fitted.metrics["test"]["auc"] > 0.7


def test_asking_for_a_gpu_where_there_is_none(stored):
    import tensorflow as tf

    from training.fit.session import fit

    if tf.config.list_physical_devices("GPU"):
        pytest.skip("this machine has a GPU")
    with pytest.raises(SpecError, match="is gpu, but TensorFlow sees none"):
        fit(context_for(stored[0], device="gpu"), stored[1])


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data: data[:-9], "is cut off"),
        (lambda data: None, "is missing"),
        (lambda data: data[::-1], "has another checksum"),
    ],
)
def test_a_damaged_shard_is_named_before_training(tmp_path, damage, said):
    from training.fit.session import fit

    path, dataset = write_dataset(tmp_path, (20, 20))
    context = context_for(path)
    shard = context.store.path(dataset.shards["test"][1].path)
    data = damage(files.read_bytes(shard))
    files.remove(shard)
    if data:
        files.write_bytes(shard, data)
    with pytest.raises(DataError, match=rf"test-1\.tfrecord {said}.*remake the records"):
        fit(context, dataset, on_epoch=pytest.fail)


def test_a_stray_shard_is_named_and_never_read(tmp_path):
    from pipeline_runtime import load_dataset

    path, dataset = write_dataset(tmp_path, (20, 20))
    shard = context_for(path).store.path(dataset.shards["train"][0].path)
    files.copy(shard, shard.replace("train-0", "train-2"))
    with pytest.warns(UserWarning, match=r"train-2\.tfrecord"):
        batches = load_dataset(path)
    assert [len(labels) for _, labels in batches] == [40]


def test_a_checkpoint_that_is_damaged_or_for_other_batches_is_passed_over(stored, tmp_path):
    from pipeline_runtime.store.store import Store
    from tests.support.counting import tally_network
    from training.fit.checkpoints import Checkpoints

    checkpoints, warnings = Checkpoints(Store(str(tmp_path)), "model"), []

    def epochs_trained(batch_size):
        network = tally_network(stored[1], batch_size, epochs=1)
        fitting = fitting_for(stored, network, checkpoint_seconds=0)
        fitting.run(checkpoints)
        warnings.extend(fitting._reporter.warnings)
        return fitting.progress.steps, any("Resuming" in line for line in fitting._reporter.lines)

    assert [epochs_trained(size) for size in (256, 256, 128)] == [(3, False), (3, True), (6, False)]
    state = tmp_path / "checkpoints/model/state.npz"
    state.write_bytes(state.read_bytes()[:-100])
    assert epochs_trained(128) == (6, False)
    assert [str(state) in each and "starts over" in each for each in warnings] == [True]
