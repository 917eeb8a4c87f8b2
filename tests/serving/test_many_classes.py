"""Short requests to a model of many classes have long answers."""

import concurrent.futures
from pathlib import Path

import pytest

from tests.support.pipelines import write_csv, write_spec
from tests.support.server import Server


@pytest.mark.slow
def test_answers_are_limited_and_the_server_stays_small(tmp_path, run_pipeline):
    write_csv(tmp_path / "rows.csv", {"x": range(12_000), "y": [n % 5000 for n in range(12_000)]})
    keys = {
        "source": {"path": "rows.csv"},
        "columns": {"x": "int", "y": "int"},
        "features": {"x": {"op": "zscore"}},
        "label": {"column": "y", "task": "multiclass"},
        "split": {"validation": {"fraction": 0.01}, "test": {"fraction": 0.01}},
        "model": {"hidden": [], "ensemble": 1},
    }
    spec = write_spec(tmp_path, window=None, training={"epochs": 1}, **keys)
    with Server(run_pipeline(spec, until="train").model) as server:
        status, answer = server.post({"instances": [1] * 10_000})
        assert status == 400 and "for a model of so many classes" in answer["error"]
        with concurrent.futures.ThreadPoolExecutor(12) as pool:
            counts = pool.map(lambda _: len(server.predict([1] * 200)["predictions"]), range(12))
            assert list(counts) == [200] * 12
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        assert int(status.split("VmHWM:")[1].split()[0]) < 1_500_000  # kB, at its peak
