"""What `headrace airflow` does before it starts Airflow."""

import subprocess
import sys

import pytest

from pipeline_runtime.cli.airflow.home import Home
from tests.support.airflow import free_port
from tests.support.pipelines import headrace, write_spec


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.yaml"], "gone.yaml does not exist"),
        (["broken.yaml"], "Did you mean `window`?"),
        (["theirs"], "No .yaml file is in theirs"),
        (["spec.yaml", "--dir", "100%"], "whose path holds %"),
        (["spec.yaml", "--dir", "theirs"], "belongs to another Airflow"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, arguments, message):
    write_spec(tmp_path)
    write_spec(tmp_path, "broken.yaml", windw=3)
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "airflow.cfg").write_text("[core]\n")
    before = sorted(tmp_path.rglob("*"))
    ended = headrace("airflow", *arguments, "--port", free_port(), cwd=tmp_path)
    assert ended.returncode == 2
    assert message in ended.stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_keys_are_random_private_and_kept(tmp_path):
    def settings(name):
        home = Home(tmp_path / name)
        home.create()
        home.write_settings(8080, 8793)
        return home.password, (home.folder / "airflow.cfg").read_text().replace(name, "")

    first = settings("first")
    assert settings("first") == first
    assert all(a != b for a, b in zip(settings("second"), first, strict=True))
    for name in ("airflow.cfg", "passwords.json"):
        assert (tmp_path / "first" / name).stat().st_mode & 0o077 == 0


def test_the_settings_of_another_airflow_are_not_inherited(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "sqlite:////theirs.db")
    monkeypatch.setenv("AIRFLOW_CONFIG", "theirs.cfg")
    environment = Home(tmp_path).environment
    assert [key for key in environment if key.startswith("AIRFLOW")] == ["AIRFLOW_HOME"]


WRITE_AFTER_READ = """
import sqlite3

from airflow.settings import engine

other = sqlite3.connect("airflow.db", timeout=0, isolation_level=None)
other.executescript("PRAGMA journal_mode = WAL; CREATE TABLE runs (id)")
with engine.begin() as ours, ours.begin_nested():
    ours.exec_driver_sql("SELECT * FROM runs").all()
    try:
        other.execute("INSERT INTO runs VALUES (1)")
    except sqlite3.OperationalError:
        print("the other writer has to wait")
    ours.exec_driver_sql("INSERT INTO runs VALUES (2)")
"""


def test_creating_a_backfill_cannot_lose_the_database_to_the_scheduler(tmp_path):
    home = Home(tmp_path)
    home.create()
    home.write_settings(8080, 8793)
    command = [sys.executable, "-c", WRITE_AFTER_READ]
    ended = subprocess.run(
        command, cwd=tmp_path, env=home.environment, capture_output=True, text=True
    )
    assert (ended.stdout, ended.stderr) == ("the other writer has to wait\n", "")
