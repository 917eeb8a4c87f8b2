"""The devices and workers that train one model together."""

import contextlib
import functools
import ipaddress
import json
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike, NDArray

from pipeline_runtime.errors import SpecError
from pipeline_runtime.input_pipeline.open_ports import confine_to_loopback
from pipeline_runtime.runner.processes.tf_config import Task, this_task
from training import cuda


@dataclass(frozen=True)
class Cluster:
    strategy: tf.distribute.Strategy
    device: str  # the first of this worker's
    worker: int = 0  # the chief is 0
    workers: int = 1

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    @property
    def name(self) -> str:
        """Such as `CPU` or `2 x NVIDIA H100`. Other workers are taken to be like this one."""
        if "GPU" not in self.device:
            return cuda.describe(["CPU"] * self.replicas)
        return cuda.describe(gpu_names() * self.workers)

    def distribute(self, batches: tf.data.Dataset) -> Any:
        """Deal this worker's batches to its devices, and copy them there ahead of the step."""
        if self.replicas == 1 and "CPU" in self.device:
            return batches
        options = tf.distribute.InputOptions(experimental_per_replica_buffer_size=2)
        return self.strategy.distribute_datasets_from_function(lambda _: batches, options)

    def total(self, values: ArrayLike) -> NDArray[np.float64]:
        """The sum over workers. Each of them must make the same calls, in the same order."""
        mine = np.asarray(values, np.float64)
        if self.workers == 1:
            return mine
        devices = self.replicas // self.workers
        once = self.strategy.experimental_distribute_values_from_function(
            lambda place: tf.constant(mine * (place.replica_id_in_sync_group % devices == 0))
        )
        return np.asarray(self.strategy.reduce("SUM", once, axis=None))

    def from_chief(self, value: Any) -> Any:
        """The JSON value that the chief passes."""
        text = b"" if self.worker else json.dumps(value).encode()
        size = int(self.total([len(text)])[0])
        codes = self.total(np.frombuffer(text.ljust(size, b"\0"), np.uint8))
        return json.loads(codes.astype(np.uint8).tobytes())


def gpu_names() -> list[str]:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [each.get("device_name", "GPU") for each in details]


def wanted_device(setting: str) -> str:
    """HEADRACE_DEVICE says what `training.device: auto` means on this machine."""
    device = (os.environ.get("HEADRACE_DEVICE") or "auto") if setting == "auto" else setting
    if device not in ("auto", "cpu", "gpu"):
        raise SpecError(f"HEADRACE_DEVICE is {device!r}. Set it to auto, cpu or gpu.")
    return device


def gpu_warning(setting: str) -> str | None:
    """What to tell a user who left the choice to us, and may expect more than they get."""
    if wanted_device(setting) == "cpu" or cuda.is_hidden():
        return None
    if gpu_names():
        return cuda.unsupported(cuda.find_gpus())
    cause = cuda.why_unused()
    return cause and f"Training on the CPU, though this machine has a GPU. {cause}"


def require_gpu(setting: str) -> None:
    """Where one was asked for."""
    if wanted_device(setting) == "gpu" and not gpu_names():
        key = "`training.device`" if setting == "gpu" else "HEADRACE_DEVICE"
        cause = cuda.why_unused() or "This machine has no NVIDIA GPU. Train on one that has."
        raise SpecError(f"{key} is gpu, but TensorFlow sees none. {cause} Or set it to auto.")


def open_cluster(setting: str) -> Cluster:
    """Use every GPU, or else the CPU, and the workers that TF_CONFIG lists."""
    require_gpu(setting)
    device, gpus = wanted_device(setting), tf.config.get_visible_devices("GPU")
    with contextlib.suppress(RuntimeError, ValueError):  # an earlier job, or the user, has chosen
        if device == "cpu":  # TensorFlow takes some memory on every GPU that it can see
            tf.config.set_visible_devices([], "GPU")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    return _cluster("GPU" if gpus and device != "cpu" else "CPU", this_task())


# A process keeps its strategies: a second one would reuse the keys of the first's collectives.
@functools.cache
def _cluster(kind: str, task: Task | None) -> Cluster:
    if task:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        if all(_is_loopback(address.rpartition(":")[0]) for address in task.addresses):
            confine_to_loopback(int(task.addresses[task.index].rpartition(":")[2]))
        return Cluster(
            strategy, strategy.extended.worker_devices[0], task.index, len(task.addresses)
        )
    devices = [device.name for device in tf.config.list_logical_devices(kind)]
    if len(devices) > 1:
        return Cluster(tf.distribute.MirroredStrategy(devices), devices[0])
    if tf.config.list_logical_devices("GPU"):
        return Cluster(tf.distribute.OneDeviceStrategy(devices[0]), devices[0])
    return Cluster(tf.distribute.get_strategy(), devices[0])


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
