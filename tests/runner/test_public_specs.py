"""The specs on public data run as written."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def test_adult(shared, run_pipeline, tmp_path):
    result = run_pipeline(shared / "specs/adult.yaml", store=tmp_path)
    assert (result.status, result.rows.test, result.rows.rejected) == ("published", 16_281, 1)
    assert result.metrics["test"]["auc"] >= 0.905


def test_housing(shared, run_pipeline, tmp_path):
    result = run_pipeline(shared / "specs/housing.yaml", store=tmp_path)
    assert (result.status, result.rows.read) == ("published", 20_640)
    assert result.metrics["test"]["rmse"] < 60_000


def test_retail(shared, run_pipeline, tmp_path):
    result = run_pipeline(shared / "specs/retail.yaml", "2011-11-30", store=tmp_path)
    rows = result.rows
    assert (rows.read, rows.validation, rows.test) == (80_293, 5_668, 11_097)
    # Returns are rare and hard to foresee: on these days LightGBM does not beat a constant either.
    assert result.status in ("published", "held")
    assert result.metrics["test"]["auc"] > 0.6


def test_departures(shared, run_pipeline, tmp_path, monkeypatch):
    subprocess.run([sys.executable, shared / "flight_data.py", tmp_path], check=True)
    monkeypatch.setenv("FLIGHTS", str(tmp_path))
    result = run_pipeline(shared / "specs/departures.yaml", "2013-06-30", store=tmp_path / "store")
    assert (result.status, result.rows.read, result.rows.test) == ("published", 65_542, 12_683)
    assert result.metrics["test"]["auc"] >= 0.745
