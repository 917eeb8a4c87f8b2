"""What the checks share: running commands away from the checkout and its environment."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[2]
FLIGHT = {"dep_delay": 40, "sched_dep_time": 900, "sched_arr_time": 1200, "distance": 2475}
FLIGHT |= {"carrier": "AA", "origin": "JFK", "dest": "LAX", "tailnum": "N338AA"}
FLIGHT |= {"time_hour": "2013-07-01T13:00:00Z"}


def run(*command: object, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> str:
    """The command's standard output. If it fails, so does the check."""
    words = [str(each) for each in command]
    ended = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(f"FAILED: {' '.join(words)}\n{ended.stdout[-4000:]}{ended.stderr[-4000:]}")
    return ended.stdout


@contextlib.contextmanager
def started(command: Sequence[object], log: Path, **options: Any) -> Iterator[psutil.Popen]:
    """A server. It is ended with all that it has started."""
    with log.open("wb") as file:
        process = psutil.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        family = [process, *process.children(recursive=True)] if process.poll() is None else []
        for each in family:
            with contextlib.suppress(psutil.Error):
                each.kill()
        process.wait()


def expect(holds: object, claim: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


def bare(environment: Path, home: Path) -> dict[str, str]:
    """Variables through which nothing of the caller's Python or Airflow can be reached."""
    path = f"{environment / 'bin'}{os.pathsep}{os.defpath}"
    return {"PATH": path, "HOME": str(home), "LANG": "C.UTF-8"}


def installed(environment: Path) -> dict[str, str]:
    uv = Path(sys.executable).with_name("uv")
    lines = run(uv, "pip", "list", "--format", "freeze", "--python", environment / "bin/python")
    return dict(line.lower().replace("_", "-").split("==") for line in lines.split())
