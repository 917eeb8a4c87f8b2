"""Whether what a model came from is still as it was."""

import contextlib
import datetime as dt
import sqlite3

from pipeline_runtime.registry.lineage import Input, Lineage, code_state, input_states
from pipeline_runtime.sources.discovery.partitions import find_partitions
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.user_code import code_digests
from tests.support.pipelines import write_days, write_spec


def watching(spec_path, pattern):
    """A function that gives the state of today's inputs at some later time."""
    spec = load_spec(spec_path)
    (partition,) = find_partitions(spec, dt.date(2024, 6, 1), spec.open_store())
    inputs = (Input(partition=partition, role="train", pattern=pattern),)
    origin = Lineage(
        spec_path="", spec_text="", inputs=inputs, columns={}, code={}, versions={}, exposures=()
    )
    return lambda: [state for _, _, state in input_states(spec, origin)]


def test_a_late_file_is_noticed(tmp_path):
    write_days(tmp_path, days=1)
    spec = write_spec(tmp_path, source={"path": "data/*.csv"}, window=None, split=None)
    states = watching(spec, f"{tmp_path}/data/*.csv")
    assert states() == ["unchanged"]
    write_days(tmp_path, days=2)
    assert states() == ["unchanged", "added"]


def test_a_query_that_gains_rows_or_loses_its_database_is_noticed(tmp_path):
    def execute(script):
        with contextlib.closing(sqlite3.connect(tmp_path / "db")) as database:
            database.executescript(script)

    execute("create table t (x, click); insert into t values (1, 0)")
    spec = write_spec(
        tmp_path,
        source={"url": f"sqlite:///{tmp_path}/db", "query": "select * from t"},
        columns={"x": "float", "click": "int"},
        features={"x": {"op": "zscore"}},
        window=None,
        split=None,
    )
    states = watching(spec, None)
    assert states() == ["unchanged"]
    execute("insert into t values (2, 1)")
    assert states() == ["rewritten"]
    (tmp_path / "db").unlink()
    assert states() == ["unknown"]


def test_edited_code_is_noticed(tmp_path):
    (code := tmp_path / "model.py").write_text("WIDTH = 1\n")
    sha256 = code_digests(str(code))["model.py"]
    assert code_state(str(code), sha256) == "unchanged"
    code.write_text("WIDTH = 2\n")
    assert code_state(str(code), sha256) == "rewritten"
