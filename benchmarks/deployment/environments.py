"""What the two checks share: running commands away from the checkout and its environment."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run(*command: object, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> str:
    """The command's standard output. If it fails, so does the check."""
    words = [str(each) for each in command]
    ended = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(f"FAILED: {' '.join(words)}\n{ended.stdout[-4000:]}{ended.stderr[-4000:]}")
    return ended.stdout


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
