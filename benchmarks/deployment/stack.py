"""Checks the images and compose.yaml without a Docker engine: one whole DAG run, and a request.

    .venv/bin/python -m benchmarks.deployment.stack

It needs the images of `images`, and docker-compose, PostgreSQL, redis-server, wget and weed.
TensorFlow Serving is not started.
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import httpx

from benchmarks.deployment.environments import FLIGHT, ROOT, expect, run
from benchmarks.deployment.host import Host, wait_for

DOCKER = ROOT / "docker"
DAG = "/api/v2/dags/headrace_flights"


def read_compose(folder: Path) -> dict[str, Any]:
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    compose += ["-f", str(DOCKER / "compose.yaml")]
    bare = subprocess.run([*compose, "--env-file", "/dev/null", "config"], capture_output=True)
    expect(b"make-env.sh" in bare.stderr, "without secrets, compose refuses and names the fix")
    run(DOCKER / "make-env.sh", folder / "secrets")
    config = json.loads(run(*compose, "--env-file", folder / "secrets", "config", "--format=json"))
    ports = [port for each in config["services"].values() for port in each.get("ports", ())]
    expect({port["host_ip"] for port in ports} == {"127.0.0.1"}, "every port is on loopback")
    return dict(config["services"])


def run_the_dag(host: Host, password: str) -> None:
    address = f"http://{host.addresses['api-server']}:8080"
    api = httpx.Client(base_url=address, timeout=120, trust_env=False)
    login = api.post("/auth/token", json={"username": "admin", "password": password})
    api.headers["Authorization"] = f"Bearer {login.json()['access_token']}"
    api.headers["Connection"] = "close"
    wait_for(lambda: host.require_alive() or api.get(DAG).is_success, "the DAG")
    api.patch(DAG, json={"is_paused": False}).raise_for_status()
    trigger = {"dag_run_id": "check", "logical_date": None, "conf": {"date": "2013-06-30"}}
    api.post(f"{DAG}/dagRuns", json=trigger).raise_for_status()
    path = f"{DAG}/dagRuns/check"
    wait_for(lambda: host.require_alive() or api.get(path).json()["end_date"], "the run to end")
    tasks = api.get(f"{path}/taskInstances").json()["task_instances"]
    states = {(task["task_id"], task["state"], task["try_number"]) for task in tasks}
    failed = sorted(
        each for each in states - {("held", "skipped", 1)} if each[1:] != ("success", 1)
    )
    expect(not failed, f"a DAG run passes on Celery, Dask and S3 {failed or ''}".strip())
    on_gpu = {task["task_id"] for task in tasks if task["queue"] == task["pool"] == "gpu"}
    expect(on_gpu == {"train"}, "train, and nothing else, goes to the GPU worker")
    link = api.get(f"{path}/taskInstances/report/links").json()["extra_links"]["Report"]
    expect(api.get(link).is_success, "the Report link answers")


def ask_the_server(host: Host, token: str) -> None:
    host.start("server")
    route = f"http://{host.addresses['server']}:8501/v1/models/flights:predict"
    headers = {"Authorization": f"Bearer {token}"}
    answer = httpx.post(route, json={"instances": [FLIGHT]}, headers=headers, trust_env=False)
    expect(answer.is_success, f"the server answers {answer.text}")


def check_stack(services: dict[str, Any], folder: Path) -> None:
    with Host(services, folder) as host:
        for name in ("postgres", "redis", "s3"):
            host.start(name)
        host.finish("init")
        s3 = httpx.get(f"http://{host.addresses['s3']}:8333/headrace", trust_env=False)
        expect(s3.status_code == 403, "the S3 server asks for its keys")
        for name in ("api-server", "dag-processor", "scheduler", "worker", "gpu-worker"):
            host.start(name)
        for name in ("dask-scheduler", "dask-worker"):
            host.start(name)
        run_the_dag(host, services["api-server"]["environment"]["AIRFLOW_PASSWORD"])
        served = services["serving"]["command"][-1].split("=/store/")[1]
        model = host.volume("store") / served / "1/saved_model.pb"
        expect(model.is_file(), "Serving's folder has the model")
        ask_the_server(host, services["server"]["environment"]["HEADRACE_TOKEN"])


def main() -> None:
    folder = Path(tempfile.mkdtemp(prefix="headrace-stack-"))
    print(f"Logs are in {folder}, which is removed if all goes well.", flush=True)
    check_stack(read_compose(folder), folder)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
