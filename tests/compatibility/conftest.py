"""The stores of releases 5f1860b and 88aa9b2, unpacked somewhere else than where they were made.

The tests here use only the command line and the public API.
"""

import contextlib
import io
import json
import os
import shutil
from pathlib import Path

import pytest

from pipeline_runtime.cli.app import build_app

ARCHIVE = Path(__file__).with_name("store.tar.xz")
ARCHIVE_WITH_HISTORY = Path(__file__).with_name("store_with_history.tar.xz")


class Project:
    def __init__(self, folder, name="clicks"):
        self.folder, self.store = folder, folder / "headrace-store"
        self.name, self.spec = name, f"{name}.yaml"
        self.printed = json.loads((folder / "printed.json").read_text())

    def headrace(self, *arguments):
        """Run a command in this process, which saves its imports, and return its output."""
        output = io.StringIO()
        with contextlib.chdir(self.folder), contextlib.redirect_stdout(output):
            build_app()(list(map(str, arguments)), standalone_mode=False)
        return output.getvalue()

    def json(self, *arguments):
        return json.loads(self.headrace(*arguments, "--json"))

    def scores(self, spec, rows="rows.csv"):
        return [json.loads(line) for line in self.headrace("predict", spec, rows).splitlines()]

    def statuses(self):
        return {each["date"]: each["status"] for each in self.json("models", self.spec)}

    def assert_serves(self, date):
        """The model of this date is live, and is the serving folder's highest version."""
        (live,) = (m for m in self.json("models", self.spec) if m["status"] == "live")
        serving = self.store / self.name / "serving"
        assert live["date"] == date
        assert _contents(serving / max(os.listdir(serving), key=int)) == _contents(live["path"])

    def expect(self, found, released, where="the output"):
        """`found` has all that the release printed. It may have more fields, at any depth."""
        if isinstance(released, dict):
            for key, value in released.items():
                assert key in found, f"{where} has lost `{key}`"
                self.expect(found[key], value, f"{where}.{key}")
        elif isinstance(released, list):
            assert len(found) == len(released), where
            for at, pair in enumerate(zip(found, released, strict=True)):
                self.expect(*pair, f"{where}[{at}]")
        elif isinstance(released, float):
            assert found == pytest.approx(released, rel=1e-5, abs=1e-5), where
        elif isinstance(released, str):
            assert found in (released, released.replace("/project", str(self.folder))), where
        else:
            assert found == released, where


def _contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(ARCHIVE, folder)
    return folder


@pytest.fixture
def released(unpacked, tmp_path):
    """`clicks` has models of 4 to 6 June, the last rolled back. `categories` has one model."""
    return Project(shutil.copytree(unpacked, tmp_path / "project"))


@pytest.fixture(scope="session")
def unpacked_with_history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released_with_history")
    shutil.unpack_archive(ARCHIVE_WITH_HISTORY, folder)
    return folder


@pytest.fixture
def with_history(unpacked_with_history, tmp_path):
    """`orders` published 6 and 7 June, and held 8 June under a freeze. The raw files of 1 to 4 June
    have expired, and those of 9 June have arrived.
    """
    return Project(shutil.copytree(unpacked_with_history, tmp_path / "project"), "orders")
