"""Airflow for tests. It always runs in other processes, since importing it sets up a home."""

import contextlib
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

from pipeline_runtime.cli.airflow.home import Home

PATIENCE_SECONDS = 900


def in_airflow(folder, code):
    """Runs Python code in `folder`, with a home of its own there. Returns all that it printed."""
    environment = {
        **Home(Path(folder) / "airflow").environment,
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "0",
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
    }
    ended = subprocess.run(
        [sys.executable, "-P", "-c", code],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=2 * PATIENCE_SECONDS,
    )
    assert ended.returncode == 0, ended.stdout[-8000:]
    return ended.stdout


def eventually(look, what):
    """The first true value that `look` gives."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class LocalAirflow:
    """`headrace airflow`, used as a person would: by what it prints, its API and its commands."""

    def __init__(self, folder, *specs):
        self.port = free_port()
        self.home = Home(Path(folder) / "headrace-airflow")
        command = ["-P", "-m", "pipeline_runtime.cli", "airflow", *specs, "--port", self.port]
        self.process = subprocess.Popen(
            [sys.executable, *map(str, command)], cwd=folder, stdout=subprocess.PIPE, text=True
        )

    def __enter__(self):
        with contextlib.ExitStack() as unless_ready:
            unless_ready.callback(self.stop)
            welcome = "".join(self.process.stdout.readline() for _ in range(6))
            assert "Airflow is ready" in welcome
            self.printed = dict(re.findall(r"^  (\w+) +(.*)$", welcome, re.MULTILINE))
            address = self.printed["address"]
            self.client = httpx.Client(base_url=address, timeout=120, trust_env=False)
            login = {"username": self.printed["user"], "password": self.printed["password"]}
            token = self.client.post("/auth/token", json=login).json()["access_token"]
            self.client.headers["Authorization"] = f"Bearer {token}"
            self.client.headers["Connection"] = "close"  # the server drops idle ones at any moment
            unless_ready.pop_all()
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(PATIENCE_SECONDS)

    def command(self, *arguments):
        command = [sys.executable, "-P", "-m", "airflow", *map(str, arguments)]
        ended = subprocess.run(command, env=self.home.environment, capture_output=True, text=True)
        assert ended.returncode == 0, (ended.stdout + ended.stderr)[-2000:]

    def api(self, method, path, **body):
        response = self.client.request(method, f"/api/v2/{path}", json=body or None)
        assert response.is_success, response.text
        return response.json()

    def trigger(self, name, **conf):
        return self.api("POST", f"dags/headrace_{name}/dagRuns", logical_date=None, conf=conf)

    def runs(self, name, kind):
        path = f"dags/headrace_{name}/dagRuns?run_type={kind}&order_by=logical_date"
        return self.api("GET", path)["dag_runs"]

    def of_run(self, run, below="", method="GET", **body):
        return self.api(method, f"dags/{run['dag_id']}/dagRuns/{run['dag_run_id']}{below}", **body)

    def tasks(self, run):
        """By name. A mapped task is named with its label, as in `ingest 2024-06-01`."""
        every = self.of_run(run, "/taskInstances")["task_instances"]
        return {f"{t['task_id']} {t['rendered_map_index'] or ''}".strip(): t for t in every}

    def states(self, run):
        return {name: task["state"] for name, task in self.tasks(run).items()}

    def ended(self, run):
        """Waits for the run, and gives its state."""
        eventually(lambda: self.of_run(run)["state"] in ("success", "failed"), run["dag_run_id"])
        return self.of_run(run)["state"]

    def log(self, run, name):
        task = self.tasks(run)[name]
        below = f"/taskInstances/{task['task_id']}/logs/{task['try_number']}"
        return str(self.of_run(run, f"{below}?map_index={task['map_index']}")["content"])

    def events(self, task):
        """What each asset event of a task carried, oldest first."""
        found = self.api("GET", f"assets/events?source_task_id={task}&order_by=timestamp")
        return [event["extra"] for event in found["asset_events"]]
