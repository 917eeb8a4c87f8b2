import datetime as dt
import shlex
import sys

import pytest

from pipeline_runtime import HeadraceError
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.registry import serving_folder
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store import files
from tests.support import failing
from tests.support.audit import assert_whole
from tests.support.pipelines import record_sets, write_days, write_spec

pytestmark = pytest.mark.slow
KEYS = {"window": 2, "training": {"epochs": 1, "deterministic": True}, "gate": "off"}


def test_a_failure_at_every_store_write_loses_nothing(tmp_path, run_pipeline, monkeypatch):
    write_days(tmp_path, days=2, rows=300, first=dt.date(2024, 6, 3))
    clean = run_pipeline(write_spec(tmp_path, "clean.yaml", store="clean", **KEYS))

    root, ledger, python = tmp_path / "faulty", tmp_path / "ledger", tmp_path / "python"
    ledger.mkdir()
    command = shlex.join([sys.executable, "-P", failing.__file__, str(root), str(ledger)])
    python.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    python.chmod(0o755)
    interpreters = dict.fromkeys(("beam", "train"), str(python))
    spec = load_spec(write_spec(tmp_path, store=str(root), interpreters=interpreters, **KEYS))
    monkeypatch.setattr(files, "_local_write", failing.failing_write(str(root), str(ledger)))

    store, options, result = spec.open_store(), RunOptions(date=clean.date), None
    with Children(keep=True) as children:
        while result is None:
            failed = len(list(ledger.iterdir()))
            try:
                result = execute(start_run(spec, store, options, Reporter(), children))
            except (HeadraceError, OSError) as error:
                assert len(list(ledger.iterdir())) > failed, error
                assert "No space left on device" in str(error)
            assert_whole(store)

    hit = {mark.read_text().split("/")[1] for mark in ledger.iterdir()}
    assert hit >= {"rows", "summary", "transform", "records", "dataset", "model", "verification"}
    assert record_sets(result) == record_sets(clean)
    assert result.metrics["test"] == pytest.approx(clean.metrics["test"])
    assert (result.status, result.live, serving_folder.versions(store)) == (
        "published",
        result.model,
        [1],
    )
    assert not list(root.rglob("*.tmp"))
