"""Runs the services of compose.yaml on a Linux host with no Docker engine.

Each keeps its command and variables, and gets a loopback address of its own in place of its name.
Ours run in their images, through buildah. PostgreSQL, Redis and SeaweedFS are the host's programs.
"""

import contextlib
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import psutil

from benchmarks.deployment.environments import run, started
from benchmarks.deployment.images import Container, container

PATIENCE_SECONDS = 600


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
    def __init__(self, services: dict[str, Any], folder: Path) -> None:
        self._services, self._folder, self._stack = services, folder, contextlib.ExitStack()
        network = random.randrange(2, 255)
        self.addresses = {name: f"127.{network}.0.{n}" for n, name in enumerate(services, 1)}
        self._running: list[tuple[str, psutil.Popen]] = []
        self._containers: dict[str, Container] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _family(self, process: psutil.Popen) -> list[psutil.Process]:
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
        return re.sub(as_host, lambda found: self.addresses[found[0]], text)

    def _variables(self, name: str) -> dict[str, str]:
        given = self._services[name].get("environment", {})
        return {key: self.translate(name, value) for key, value in given.items()}

    def _mount(self, mount: dict[str, Any]) -> str:
        if mount["type"] == "bind":
            return f"{mount['source']}:{mount['target']}:ro"
        shutil.chown(path := self.volume(mount["source"]), 1000, 1000)
        return f"{path}:{mount['target']}"

    def _command(self, name: str, words: list[str], *, is_main: bool = True) -> list[str]:
        service = self._services[name]
        if "build" not in service:
            words = [self.translate(name, word) for word in words]
            words = [word.replace("=/data", f"={self.volume(name)}") for word in words]
            words = ["weed", *words] if name == "s3" and is_main else words
            return [_program(words[0]), *words[1:]]
        if name not in self._containers:
            self._containers[name] = self._stack.enter_context(
                container(service["build"]["target"])
            )
        own = self._containers[name]
        words = [*(own.config.get("Entrypoint") or ()), *words] if is_main else words
        words = [self.translate(name, word) for word in words]
        return own.command(words, self._variables(name), [*map(self._mount, service["volumes"])])

    def finish(self, name: str) -> None:
        run(*self._command(name, self._services[name]["command"]))

    def start(self, name: str) -> None:
        service = self._services[name]
        options = {"cwd": self.volume(name), "env": {**os.environ, **self._variables(name)}}
        is_postgres = name == "postgres"
        command = (
            self._postgres(options) if is_postgres else self._command(name, service["command"])
        )
        process = self._stack.enter_context(
            started(command, self._folder / f"{name}.log", **options)
        )
        self._running.append((name, process))
        if check := service.get("healthcheck"):
            test = self._command(name, check["test"][1:], is_main=False)
            wait_for(lambda: self._passes(test), f"{name} to be healthy")

    def _passes(self, test: list[str]) -> bool:
        self.require_alive()
        return subprocess.run(test, capture_output=True).returncode == 0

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
