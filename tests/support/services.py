"""A real S3 server, Dask cluster and Azure emulator, on loopback."""

import base64
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

LOOPBACK = "127.0.0.1"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind((LOOPBACK, 0))
        return [each.getsockname()[1] for each in sockets]


def wait_for(condition, what, seconds=180, pause=0.1):
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(OSError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)


def _start(command, log, **options):
    with open(log, "a") as file:
        return subprocess.Popen(command, stdout=file, stderr=file, **options)


class S3Server:
    """SeaweedFS. `environment` points a client at it, and at nothing else."""

    bucket = "s3://headrace"
    program = shutil.which("weed")

    def __init__(self, folder):
        self._folder = Path(folder)
        names = [f"{n}.port{s}" for n in ("s3", "master", "volume", "filer") for s in ("", ".grpc")]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        self._url = f"http://{LOOPBACK}:{self._ports['s3.port']}"
        self.environment = {
            "AWS_ENDPOINT_URL": self._url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test-only",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def _answers(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError):  # it exists after a restart
            direct.open(urllib.request.Request(f"{self._url}/headrace", method="PUT"), timeout=5)
        probe = urllib.request.Request(f"{self._url}/headrace/ready", b"x" * 4096, method="PUT")
        return direct.open(probe, timeout=30).status == 200

    def start(self):
        keys = [{"accessKey": "test", "secretKey": "test-only"}]
        users = [{"name": "test", "credentials": keys}, {"name": "anonymous"}]
        config = {
            "identities": [user | {"actions": ["Admin", "Read", "Write", "List"]} for user in users]
        }
        (self._folder / "s3.json").write_text(json.dumps(config))
        command = [self.program, "server", "-s3", "-dir=.", "-s3.config=s3.json"]
        command += [f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-master.telemetry=false"]
        command += ["-s3.port.iceberg=0", "-volume.max=50", "-master.volumeSizeLimitMB=256"]
        command += ["-volume.minFreeSpace=100MiB", "-volume.preStopSeconds=0"]
        command += [f"-{name}={port}" for name, port in self._ports.items()]
        self.process = _start(command, self._folder / "log", cwd=self._folder)
        wait_for(self._answers, f"the S3 server; see {self._folder}/log")

    def kill(self):
        self.process.kill()
        self.process.wait()


class DaskCluster:
    """A scheduler and single-threaded worker processes, which share no working folder."""

    def __init__(self, folder, workers=2):
        self._folder = Path(folder)
        [port] = free_ports(1)
        self.address = f"tcp://{LOOPBACK}:{port}"
        self._scheduler = self._dask("scheduler", "scheduler", f"--port={port}")
        self.workers = {}
        for number in range(workers):
            options = ("--nthreads=1", "--no-nanny", "--memory-limit=0", f"--name=w{number}")
            self.workers[f"w{number}"] = self._dask(f"w{number}", "worker", self.address, *options)

    def _dask(self, name, *arguments):
        folder = self._folder / name
        folder.mkdir()
        local = (f"--host={LOOPBACK}", "--no-dashboard", f"--dashboard-address={LOOPBACK}:0")
        command = [sys.executable, "-m", "dask", *arguments, *local]
        return _start(
            command, folder / "log", cwd=folder, env={**os.environ, "TMPDIR": str(folder)}
        )

    def close(self):
        for process in (*self.workers.values(), self._scheduler):
            process.kill()
            process.wait()


class Azurite:
    """Azure's own emulator of Blob Storage, with an account and a key that are made up here."""

    container = "az://headrace"
    program = shutil.which("azurite-blob")

    def __init__(self, folder):
        [self._port], self._folder = free_ports(1), Path(folder)
        self._key = base64.b64encode(os.urandom(32)).decode()
        self.environment = {"AZURE_STORAGE_CONNECTION_STRING": self.connection_string(self._key)}

    def connection_string(self, key):
        endpoint = f"BlobEndpoint=http://{LOOPBACK}:{self._port}/tests"
        return f"DefaultEndpointsProtocol=http;AccountName=tests;AccountKey={key};{endpoint};"

    def __enter__(self):
        from azure.storage.blob import BlobServiceClient

        command = [self.program, "--blobHost", LOOPBACK, "--blobPort", str(self._port), "--silent"]
        command += ["--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence"]
        variables = {**os.environ, "AZURITE_ACCOUNTS": f"tests:{self._key}"}
        self._process = _start(command, self._folder / "log", cwd=self._folder, env=variables)
        wait_for(lambda: socket.create_connection((LOOPBACK, self._port)).close() or 1, "Azurite")
        client = BlobServiceClient.from_connection_string(self.connection_string(self._key))
        client.create_container("headrace")
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
