"""Rules that every service must keep, and files that must agree."""

import os
import re
import subprocess
from pathlib import Path

import yaml

from pipeline_runtime.orchestration.specs import load_all

ROOT = Path(__file__).parents[2]
DOCKER = ROOT / "docker"
COMPOSE = (DOCKER / "compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]


def test_every_port_is_on_loopback():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_no_secret_has_a_default():
    for service in SERVICES.values():
        for name, value in service.get("environment", {}).items():
            if re.search("PASSWORD|SECRET|TOKEN|KEY|BROKER|_CONN", name):
                assert ":?run docker/make-env.sh}" in value, name


def test_secrets_are_random_private_and_kept(tmp_path):
    def make(name):
        subprocess.run([DOCKER / "make-env.sh", tmp_path / name], check=True, capture_output=True)
        return dict(line.split("=", 1) for line in (tmp_path / name).read_text().split())

    first = make("first")
    assert set(first) == set(re.findall(r"\$\{(\w+):\?", COMPOSE))
    assert make("first") == first
    assert len({*first.values(), *make("second").values()}) == 2 * len(first)
    assert (tmp_path / "first").stat().st_mode & 0o077 == 0


def test_the_example_trains_on_the_queue_that_the_gpu_worker_serves(monkeypatch):
    monkeypatch.setenv("DASK_SCHEDULER", SERVICES["worker"]["environment"]["DASK_SCHEDULER"])
    [spec], faults = load_all([DOCKER / "pipelines"])
    assert not faults
    assert SERVICES["gpu-worker"]["command"][-2:] == ["--queues", spec.airflow.train_queue]


def test_the_default_pool_queues_no_more_tasks_than_the_worker_has_slots(tmp_path):
    for program in ("airflow", "python"):
        (tmp_path / program).write_text('#!/bin/sh\necho "$@"\n')
        (tmp_path / program).chmod(0o755)
    variables = SERVICES["init"]["environment"] | {"HEADRACE_STORE": str(tmp_path)}
    variables["PATH"] = f"{tmp_path}:{os.defpath}"
    asked = subprocess.check_output([DOCKER / "scripts/init.sh"], env=variables, text=True)
    worker = SERVICES["worker"]["command"]
    assert f"pools set default_pool {worker[worker.index('--concurrency') + 1]} " in asked


def test_serving_is_as_new_as_the_tensorflow_that_exports():
    locked = re.search(r"^tensorflow==(\d+\.\d+)", (ROOT / "requirements.lock").read_text(), re.M)
    assert SERVICES["serving"]["image"].startswith(f"tensorflow/serving:{locked[1]}.")


def test_only_the_gpu_lock_holds_cuda():
    assert "nvidia-" not in (ROOT / "requirements.lock").read_text()
    assert "nvidia-cusolver" in (ROOT / "requirements-gpu.lock").read_text()
