"""Counts the rows that the real loop trains on. Run as a script, it does so on several devices."""

import json
import sys
from types import SimpleNamespace

import keras
import numpy as np
import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.input_pipeline.datasets import Feed
from pipeline_runtime.planning.catalog import find_dataset
from tests.support.datasets import context_for
from training.fit.cluster import open_cluster
from training.fit.loop import Fitting


class Tally(keras.Model):
    """Its output is the row's own weight, so that gradient descent subtracts a row's count."""

    def __init__(self, rows, logits):
        """`logits` makes what it is scored by, from its output."""
        super().__init__()
        self.logits = logits
        self.table = self.add_weight(shape=[rows], initializer="zeros")
        self.built = True

    def call(self, features, training=False):
        assert set(features) == {"row", "unit_price", "unit_price_missing"}
        outputs = tf.gather(self.table, features["row"])
        return outputs if training else self.logits(outputs)[:, None, None]


def tally_network(dataset, batch_size=64, epochs=2, patience=None, logits=tf.zeros_like, **changes):
    parts = {
        "model": Tally(dataset.record_schema.features[0].cardinality, logits),
        "needs_autograph": True,
        "defaults": SimpleNamespace(epochs=epochs, batch_size=batch_size, patience=patience),
        "optimizer": lambda steps, epochs: keras.optimizers.SGD(float(batch_size)),
        "loss": lambda outputs, labels: outputs,
    }
    return SimpleNamespace(**parts | changes)


def count_rows(context, dataset, epochs=2, on_epoch=None):
    """For each epoch, the weight with which each row was trained on. Then the loop itself."""
    cluster, tables = open_cluster("cpu"), [0]
    with cluster.strategy.scope():
        network = tally_network(dataset, epochs=epochs)

    def note(entry):
        tables.append(-network.model.table.numpy()[1:])
        if on_epoch:
            on_epoch(entry)

    with Feed(context, dataset, cluster.worker, cluster.workers) as feed:
        fitting = Fitting(context, network, dataset, feed, cluster)
        fitting.run(on_epoch=note)
    return np.diff(np.broadcast_arrays(*tables), axis=0).round(3).tolist(), fitting


def main(path, devices):
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(
        cpu, [tf.config.LogicalDeviceConfiguration()] * devices
    )
    context = context_for(path, cache="none", shuffle_mb=0.01, device="cpu")
    dataset = Dataset.open(context.store, find_dataset(context.spec, context.store, None))
    counts, fitting = count_rows(context, dataset)
    found = {"counts": counts, "scored": fitting.evaluate("test").totals()[0]}
    if devices > 1:
        from pipeline_runtime.runner.processes.commands import Profile
        from training.fit.profiling import profile
        from training.fit.session import fit

        fast = context_for(path, epochs=2, learning_rate=0.02, precision="mixed_float16", xla=True)
        fitted = fit(fast, dataset)
        found["fit"] = {"training": fitted.summary.model_dump(), "metrics": fitted.metrics}
        found["profile"] = profile(context, Profile(date=None, seconds=0.05, trace=None))
    print(json.dumps(found), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
