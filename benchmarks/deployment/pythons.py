"""Runs the quick tests in a clean environment, with another Python or the lowest versions allowed.

.venv/bin/python -m benchmarks.deployment.pythons python3.12 python3.13
.venv/bin/python -m benchmarks.deployment.pythons python3.11 --lowest
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.deployment.environments import ROOT, bare, expect, run

UV = Path(sys.executable).with_name("uv")


def check(python: str, is_lowest: bool, folder: Path) -> None:
    run(UV, "venv", "--python", python, environment := folder / "venv")
    install = [UV, "pip", "install", "--python", environment / "bin/python"]
    if is_lowest:
        run(*install, "--resolution=lowest-direct", "-r", "pyproject.toml", "--extra=all")
        (folder / "lowest").write_text(run(UV, "pip", "freeze", *install[-2:]))
        run(*install, "--group=dev", "--constraint", folder / "lowest")
    else:
        run(*install, "-r", "requirements.lock")
    run(*install, "--no-deps", "--editable", ".")
    tests = ["pytest", "-q", "-m", "not slow", "--tb=short", "-p", "no:cacheprovider"]
    ended = subprocess.run(tests, cwd=ROOT, env=bare(environment, folder))
    expect(not ended.returncode, f"the quick tests pass on {python}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+")
    parser.add_argument("--lowest", action="store_true")
    given = parser.parse_args()
    for python in given.pythons:
        with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
            check(python, given.lowest, Path(scratch))


if __name__ == "__main__":
    main()
