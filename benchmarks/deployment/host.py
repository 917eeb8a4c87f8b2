"""Runs the services of compose.yaml as plain processes, for a Linux host with no Docker engine.

Each service keeps its command, variables and ports. It gets a loopback address of its own in place
of its name, and folders in place of its image's paths and its volumes.
"""

import contextlib
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import psutil

from benchmarks.deployment.environments import ROOT, bare, run

PATIENCE_SECONDS = 1200


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"FAILED: gave up waiting for {what}")
        time.sleep(2)


def _program(name: str) -> str:
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = str(debian[-1]) if debian else shutil.which(name)
    return found or sys.exit(f"FAILED: this check needs {name} on PATH")


class Host:
    def __init__(self, services: dict[str, Any], images: Path, folder: Path) -> None:
        self._services, self._images, self._folder = services, images, folder
        network = random.randrange(2, 255)
        self.addresses = {name: f"127.{network}.0.{n}" for n, name in enumerate(services, 1)}
        self._running: list[tuple[str, subprocess.Popen[bytes]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for name, process in reversed(self._running):
            family = self._family(process)
            process.send_signal(signal.SIGINT if name == "postgres" else signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(15)
            for each in family:
                with contextlib.suppress(psutil.Error):
                    each.kill()

    def _family(self, process: subprocess.Popen[bytes]) -> list[psutil.Process]:
        if process.poll() is not None:
            return []
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]

    def require_alive(self) -> None:
        """And on loopback, since these processes have no private network around them."""
        sockets = [each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN]
        for name, process in self._running:
            if process.poll() is not None:
                log = (self._folder / f"{name}.log").read_text(errors="replace")
                sys.exit(f"FAILED: {name} ended with status {process.returncode}\n{log[-4000:]}")
            pids = {each.pid for each in self._family(process)}
            for each in sockets:
                if each.pid in pids and not each.laddr.ip.startswith("127."):
                    sys.exit(f"FAILED: {name} listens on {each.laddr.ip}, port {each.laddr.port}")

    def volume(self, name: str) -> Path:
        path = self._folder / "volumes" / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def translate(self, service: str, text: str) -> str:
        text = re.sub(r"0\.0\.0\.0|127\.0\.0\.1", self.addresses[service], text)
        names = "|".join(self.addresses)
        as_host = rf"(?<=[/@])({names})(?=:\d)|(?<=--host=).+"
        text = re.sub(as_host, lambda found: self.addresses[found[0]], text)
        paths = {
            "/store": self.volume("store"),
            "/data": self.volume("s3"),
            "/opt/headrace/scripts": ROOT / "docker/scripts",
        }
        return re.sub(rf"(?<![^=])({'|'.join(paths)})", lambda found: str(paths[found[1]]), text)

    def _home(self, name: str) -> Path:
        """What the image and the mounts put in AIRFLOW_HOME."""
        home = self._folder / "containers" / name
        if not home.exists():
            (home / "dags").mkdir(parents=True)
            for file in ("headrace_dags.py", "headrace_errors.py", ".airflowignore"):
                shutil.copy(ROOT / "dags" / file, home / "dags")
            for mount in self._services[name].get("volumes", ()):
                if (below := mount["target"].removeprefix("/opt/airflow/")) != mount["target"]:
                    bound = mount["type"] == "bind"
                    source = mount["source"] if bound else self.volume(mount["source"])
                    (home / below).symlink_to(source)
        return home

    def _options(self, name: str) -> dict[str, Any]:
        service, home = self._services[name], self._home(name)
        own = {k: self.translate(name, v) for k, v in service.get("environment", {}).items()}
        image = self._images / service.get("build", {}).get("target", "none")
        return {"cwd": home, "env": {**bare(image, home), "AIRFLOW_HOME": str(home), **own}}

    def _command(self, name: str) -> list[str]:
        command = [self.translate(name, word) for word in self._services[name]["command"]]
        if name == "s3":
            return [_program("weed"), *command]
        return [_program(command[0]), *command[1:]] if name == "redis" else command

    def finish(self, name: str) -> None:
        run(*self._command(name), **self._options(name))

    def start(self, name: str) -> None:
        options = self._options(name)
        command = self._postgres(options) if name == "postgres" else self._command(name)
        with (self._folder / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        self._running.append((name, process))
        if check := self._services[name].get("healthcheck"):
            wait_for(lambda: self._is_healthy(name, check["test"][1:]), f"{name} to be healthy")

    def _is_healthy(self, name: str, test: list[str]) -> bool:
        self.require_alive()
        command = [self.translate(name, word) for word in test]
        return subprocess.run(command, capture_output=True, **self._options(name)).returncode == 0

    def _postgres(self, options: dict[str, Any]) -> list[str]:
        """Do as the image's entry point does. PostgreSQL refuses to run as root."""
        data, variables = self.volume("postgres") / "data", options["env"]
        user, password = variables["POSTGRES_USER"], data.with_name("password")
        password.write_text(variables["POSTGRES_PASSWORD"])
        if os.geteuid() == 0:
            self._folder.chmod(0o711)
            shutil.chown(data.parent, "nobody")
            options["user"] = "nobody"
        login = ["--username", user, "--pwfile", password, "--auth", "scram-sha-256"]
        initdb = [_program("initdb"), "--no-sync", "--pgdata", data, *login]
        subprocess.run(initdb, check=True, capture_output=True, **options)
        server = [_program("postgres"), "-D", str(data)]
        create = f"CREATE DATABASE {user}\n".encode()
        single = [server[0], "--single", *server[1:], "postgres"]
        subprocess.run(single, input=create, check=True, capture_output=True, **options)
        return [*server, "-h", self.addresses["postgres"], "-k", ""]
