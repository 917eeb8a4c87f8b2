"""Starts a local Airflow on SQLite and loopback, and keeps it up until it is told to stop."""

import contextlib
import fcntl
import http.client
import importlib.util
import json
import shlex
import signal
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from pipeline_runtime.cli.airflow.home import HOST, USER, Home
from pipeline_runtime.errors import SpecError
from pipeline_runtime.runner.processes.context import Reporter

_DEMO_FOLDER = "headrace-demo"


def serve(specs: Sequence[str], folder: str, port: int, reporter: Reporter) -> None:
    """Without specs, serve the demo's."""
    if importlib.util.find_spec("airflow") is None:
        raise SpecError(f"{sys.executable} has no Airflow. Install Headrace's `airflow` extra.")
    from pipeline_runtime.cli.airflow.processes import Processes

    home, default_date = Home(Path(folder).absolute()), None
    _require_free(port)
    if not specs:
        from pipeline_runtime.cli.demo import flights as demo

        specs, default_date = [str(demo.lay_out(_DEMO_FOLDER))], demo.DATE.isoformat()
    dags = _dag_ids(specs, reporter)
    home.create()
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(name, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        _only_one(home),
        socket.socket() as never_listening,
        Processes(home) as processes,
    ):
        never_listening.bind((HOST, 0))
        home.write_settings(port, never_listening.getsockname()[1])
        home.write_dags(specs, default_date)
        reporter.info(f"Starting Airflow in {home.folder} ...")
        processes.run("db", "migrate")
        processes.start("api-server")
        processes.run("dags", "reserialize")  # so that a trigger finds its DAG at once
        processes.start("dag-processor")
        processes.wait_until(lambda: _health(port) is not None)
        # Only now: a task that is due fails if the API server is not there to hear from it.
        processes.start("scheduler", "--skip-serve-logs")
        processes.wait_until(lambda: _health(port) == "healthy")
        reporter.output(_welcome(home, port, dags))
        try:
            while True:
                processes.check()
                time.sleep(1)
        except KeyboardInterrupt:
            with contextlib.suppress(OSError):  # the terminal may be what went away
                reporter.info("Stopping Airflow ...")


def _dag_ids(locations: Sequence[str], reporter: Reporter) -> list[str]:
    from pipeline_runtime.orchestration.specs import dag_id, load_all

    for location in locations:
        if not Path(location).exists():
            raise SpecError(f"{location} does not exist. `headrace init` drafts a spec.")
    specs, faults = load_all(locations)
    if not specs:
        raise SpecError("\n".join(faults) or f"No .yaml file is in {', '.join(locations)}.")
    for fault in faults:
        reporter.warn(f"{fault}\nAirflow shows this as an import error until it is fixed.")
    return [dag_id(spec) for spec in specs]


def _require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = str(error.strerror).split(" (")[0]
        raise SpecError(f"Can't use port {port}: {cause}. Give another --port.") from None


@contextlib.contextmanager
def _only_one(home: Home) -> Iterator[None]:
    with (home.folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SpecError(
                f"Airflow is already running in {home.folder}. Stop it, or give another --dir."
            ) from None
        yield


def _health(port: int) -> str | None:
    """The scheduler's state, or None while the API server does not answer."""
    # Unlike urllib, http.client heeds no proxy setting.
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=10)) as connection:
        try:
            connection.request("GET", "/api/v2/monitor/health")
            return str(json.load(connection.getresponse())["scheduler"]["status"])
        except (OSError, ValueError, KeyError, http.client.HTTPException):
            return None


def _welcome(home: Home, port: int, dags: Sequence[str]) -> str:
    command = Path(sys.executable).with_name("airflow")
    words = [shlex.quote(str(each)) for each in (home.folder, command)]
    return f"""\
Airflow is ready. Ctrl-C stops it.
  address   http://{HOST}:{port}
  user      {USER}
  password  {home.password}
  DAGs      {", ".join(dags)}
  commands  AIRFLOW_HOME={words[0]} {words[1]} dags list
"""
