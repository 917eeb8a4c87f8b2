"""MySQL's errors, as its driver raises them from the server's own packets."""

import struct

import pymysql
import pytest
import sqlalchemy as sa

from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.sources.connectors import connect, sql
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.read_options import ReadOptions
from tests.support.pipelines import write_spec


@pytest.mark.parametrize(
    ("code", "text", "status", "fix"),
    [
        (1054, b"#42S22Unknown column 'prise' in 'field list'", 2, "Check `source.query`"),
        (1205, b"#HY000Lock wait timeout exceeded", 1, "Run again"),
    ],
)
def test_only_a_passing_fault_says_to_run_again(tmp_path, monkeypatch, code, text, status, fix):
    with pytest.raises(pymysql.OperationalError) as raised:
        pymysql.err.raise_mysql_exception(b"\xff" + struct.pack("<h", code) + text)

    def fail(*_):
        raise sa.exc.OperationalError("SELECT", {}, raised.value)

    engine = sa.create_engine("sqlite://")
    sa.event.listen(engine, "before_execute", fail)
    monkeypatch.setattr(engine.dialect, "name", "mysql")
    monkeypatch.setattr(sql, "_engine", lambda read_options: engine)
    source = {"url": "mysql+pymysql://127.0.0.1/logs", "query": "SELECT prise FROM clicks"}
    spec = load_spec(write_spec(tmp_path, source=source, window=None, split=None))
    with pytest.raises(HeadraceError, match=fix) as failed:
        connect(ReadOptions.of(spec)).lacks(None)
    assert failed.value.exit_status == status
