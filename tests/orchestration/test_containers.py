"""The promises of docker/ that its text shows. docker/checks/ runs it."""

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


def test_no_image_runs_as_root():
    stages = re.split(r"^FROM \S+ AS ", (DOCKER / "Dockerfile").read_text(), flags=re.MULTILINE)
    users = {each.split()[0]: re.findall(r"^USER (.*)", each, re.MULTILINE) for each in stages}
    targets = {service["build"]["target"] for service in SERVICES.values() if "build" in service}
    assert [users[target] for target in targets] == [["1000"]] * 4


def test_the_example_trains_on_the_queue_that_the_gpu_worker_serves(monkeypatch):
    monkeypatch.setenv("DASK_SCHEDULER", SERVICES["worker"]["environment"]["DASK_SCHEDULER"])
    [spec], faults = load_all([DOCKER / "pipelines"])
    assert not faults
    assert SERVICES["gpu-worker"]["command"][-2:] == ["--queues", spec.airflow.train_queue]


def test_serving_is_as_new_as_the_tensorflow_that_exports():
    locked = re.search(r"^tensorflow==(\d+\.\d+)", (ROOT / "requirements.lock").read_text(), re.M)
    assert SERVICES["serving"]["image"].startswith(f"tensorflow/serving:{locked[1]}.")


def test_the_gpu_file_asks_for_a_gpu_and_trains_on_nothing_else():
    worker = yaml.safe_load((DOCKER / "compose.gpu.yaml").read_text())["services"]["gpu-worker"]
    assert worker["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"
    assert worker["environment"]["HEADRACE_DEVICE"] == "gpu"
    assert re.search(r"gpu\) packages=.*,gpu,", (DOCKER / "install.sh").read_text())


def test_only_the_gpu_lock_holds_cuda():
    assert "nvidia-" not in (ROOT / "requirements.lock").read_text()
    assert "nvidia-cusolver" in (ROOT / "requirements-gpu.lock").read_text()
