"""Several devices, several workers and the data service, as real processes on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline_runtime.errors import HeadraceError
from tests.support.datasets import context_for, write_dataset
from tests.support.pipelines import write_days, write_spec
from tests.support.services import free_ports

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SHARDS = (300, 7, 150, 1, 243)
ONCE_PER_EPOCH = [[1] * 701] * 2
WAIT = 600


@contextlib.contextmanager
def started(module, *arguments, **variables):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    environment = os.environ | variables
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=ROOT, env=environment
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def answer(process):
    output = process.communicate(timeout=WAIT)[0]
    assert process.returncode == 0
    return json.loads(output.splitlines()[-1]) if output else None


def tf_configs():
    cluster = {"worker": [f"127.0.0.1:{port}" for port in free_ports(2)]}
    return [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}}) for n in (0, 1)
    ]


def test_two_logical_devices(tmp_path):
    path, _ = write_dataset(tmp_path, SHARDS)
    with started("tests.support.counting", path, 2) as process:
        found = answer(process)
    assert found["counts"] == ONCE_PER_EPOCH and found["scored"] == 61
    assert found["fit"]["training"]["devices"] == 2 and found["fit"]["metrics"]["test"]["auc"] > 0.7
    assert found["profile"]["step_ms"]["repeated"] > 0


def test_two_workers_train_on_each_row_once_per_epoch(tmp_path):
    path, _ = write_dataset(tmp_path, SHARDS, layout="blocks")
    chief, other = (
        started("tests.support.counting", path, 1, TF_CONFIG=each) for each in tf_configs()
    )
    with chief as one, other as two:
        assert answer(one) == answer(two) == {"counts": ONCE_PER_EPOCH, "scored": 61}


def test_an_overflow_on_the_second_device_is_skipped_by_both(tmp_path):
    path, _ = write_dataset(tmp_path, SHARDS)
    with started("tests.support.overflowing", path, 2) as process:
        assert answer(process) == [[64, 64], [64, 64], [128, 128]]


def test_an_overflow_on_the_second_worker_is_skipped_by_both(tmp_path):
    path, _ = write_dataset(tmp_path, SHARDS)
    chief, other = (
        started("tests.support.overflowing", path, 1, TF_CONFIG=each) for each in tf_configs()
    )
    with chief as one, other as two:
        assert answer(one) == answer(two) == [[64], [64], [128]]


def test_a_chief_and_an_assistant_store_one_model_that_verifies(tmp_path, run_pipeline):
    write_days(tmp_path)
    spec = write_spec(tmp_path, training={"epochs": 3})
    run_pipeline(spec, until="materialize")
    configs, cli = tf_configs(), "pipeline_runtime.cli"
    run = ("run", spec, "--date", "2024-06-04", "--until", "train", "--json")
    with (
        started(cli, *run, TF_CONFIG=configs[0]) as chief,
        started(cli, "assist", spec, TF_CONFIG=configs[1]) as other,
    ):
        answer(other)
        answer(chief)
    result = run_pipeline(spec, until="verify")
    assert result.metrics["test"]["auc"] > 0.75
    (model,) = (tmp_path / "headrace-store/clicks/model").iterdir()
    assert json.loads((model / "manifest.json").read_text())["facts"]["training"]["devices"] == 2
    assert len(list(model.iterdir())) == 2  # the manifest, and one attempt


def test_the_data_service_gives_each_row_once_and_outlives_a_worker(tmp_path, monkeypatch):
    from pipeline_runtime.input_pipeline import service
    from pipeline_runtime.input_pipeline.datasets import Feed
    from tests.support.counting import count_rows

    monkeypatch.setattr(service, "PATIENCE_SECONDS", WAIT)
    (port,), cli = free_ports(1), "pipeline_runtime.cli"
    address = f"grpc://127.0.0.1:{port}"
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(started(cli, "service", "dispatcher", "--port", port))]
        servers += [
            stack.enter_context(started(cli, "service", "worker", address)) for _ in range(2)
        ]
        lines = [server.stdout.readline() for server in servers]
        assert lines[0] == f"Dispatcher at {address}\n" and all(
            "Worker" in line for line in lines[1:]
        )

        for layout in ("rows", "blocks"):
            path, dataset = write_dataset(tmp_path / layout, SHARDS, layout=layout)
            context = context_for(path, data_service=address, shuffle_mb=0.01)
            assert count_rows(context, dataset)[0] == ONCE_PER_EPOCH
            assert not context.reporter.warnings  # so every row came from a worker

        # More rows than the buffers hold, so that the worker dies with some in its hands.
        monkeypatch.setattr(service, "PATIENCE_SECONDS", 4)
        path, dataset = write_dataset(tmp_path / "large", [1500] * 6, layout="blocks")
        context = context_for(path, data_service=address, shuffle_mb=0.05)
        counts, _ = count_rows(context, dataset, 3, lambda entry: servers[1].kill())
        assert counts == [[1] * 9000] * 3

        # With its last worker killed in the middle of a shard, the trainer reads on from there.
        monkeypatch.setattr(service, "PATIENCE_SECONDS", WAIT)
        context, rows = context_for(path, data_service=address, shuffle_mb=0.01), []
        for batch in Feed(context, dataset).shuffled(100):
            if not rows:
                monkeypatch.setattr(service, "PATIENCE_SECONDS", 1)
                servers[2].kill()
            rows += batch["row"].numpy().tolist()
    assert sorted(rows) == list(range(1, 9001))
    assert "the trainer reads the last" in context.reporter.warnings[0]


def test_a_dispatcher_that_is_not_there_is_reported():
    from pipeline_runtime.input_pipeline.service import require_dispatcher

    with socket.socket() as unused:  # bound, so that nothing else can be listening
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(HeadraceError, match="headrace service dispatcher"):
            require_dispatcher(f"grpc://127.0.0.1:{unused.getsockname()[1]}", patience=0)
