"""Trains in `mixed_float16` with an overflow on the last replica alone. Run it as a script."""

import json
import sys

import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.input_pipeline.datasets import Feed
from pipeline_runtime.planning.catalog import find_dataset
from tests.support.counting import tally_network
from tests.support.datasets import context_for
from training.fit.cluster import open_cluster
from training.fit.loop import Fitting


def overflow_once(context, dataset):
    """How many rows were trained on after each of three steps, the second of which overflows."""
    cluster = open_cluster("cpu")
    with cluster.strategy.scope():
        armed = tf.Variable(False, trainable=False)

        @tf.custom_gradient
        def spoil(outputs):
            is_last = tf.distribute.get_replica_context().replica_id_in_sync_group == 1
            factor = tf.where(armed.read_value() & is_last, float("inf"), 1.0)
            return outputs, lambda gradient: gradient * factor

        network = tally_network(dataset, loss=lambda outputs, labels: spoil(outputs))
    trained = []
    with Feed(context, dataset, cluster.worker, cluster.workers) as feed:
        fitting = Fitting(context, network, dataset, feed, cluster)
        batches = iter(cluster.distribute(fitting.batches()))
        for step in range(3):
            armed.assign(step == 1)
            fitting.stepper(batches, 1)
            copies = cluster.strategy.experimental_local_results(network.model.table.value)
            trained.append([round(-float(copy.numpy().sum()), 2) for copy in copies])
    cluster.from_chief("done")
    return trained


if __name__ == "__main__":
    cpu = tf.config.list_physical_devices("CPU")[0]
    devices = [tf.config.LogicalDeviceConfiguration()] * int(sys.argv[2])
    tf.config.set_logical_device_configuration(cpu, devices)
    context = context_for(sys.argv[1], cache="none", precision="mixed_float16")
    dataset = Dataset.open(context.store, find_dataset(context.spec, context.store, None))
    print(json.dumps(overflow_once(context, dataset)), flush=True)
