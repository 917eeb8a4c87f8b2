"""Every row is accounted for, and lands in the right split and shard."""

import datetime as dt
import json
import os

import numpy as np
import pytest

from pipeline_runtime import DataError, SpecError
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import (
    CLICKS,
    FIRST_DAY,
    click_rows,
    read_records,
    record_sets,
    write_csv,
    write_days,
    write_spec,
)

pytestmark = pytest.mark.slow
NO_HOLDOUT = {"validation": {"fraction": 0}, "test": {"fraction": 0}}


def one_file(folder, rows, **keys):
    write_csv(folder / "rows.csv", rows)
    return write_spec(
        folder, **{"source": {"path": "rows.csv"}, "window": 1, "split": None, **keys}
    )


def test_rejected_and_unlabelled_rows_are_counted_and_kept(tmp_path, run_pipeline):
    rows = click_rows(FIRST_DAY, 500)
    rows["price"][3], rows["click"][7], rows["click"][9] = "cheap", 2, None
    spec = one_file(tmp_path, rows)
    result = run_pipeline(spec, until="materialize")
    counts = result.rows
    assert (counts.read, counts.rejected, counts.unlabelled) == (500, 2, 1)
    assert [len(each) for each in record_sets(result).values()] == [
        counts.train,
        counts.validation,
        counts.test,
    ]
    assert counts.train + counts.validation + counts.test == 497
    [summary] = load_spec(spec).open_store().artifacts(SUMMARY)
    with open(summary.path("rejects.jsonl")) as file:
        places = [(r["file"], r["line"], r["column"]) for r in map(json.loads, file)]
    assert places == [("rows.csv", 5, "price"), ("rows.csv", 9, "click")]
    strict = one_file(tmp_path, rows, source={"path": "rows.csv", "max_rejected": 1})
    with pytest.raises(DataError, match=r"(?s)2 of 500 rows.*line 5, column price.*max_rejected"):
        run_pipeline(strict)


def test_identical_rows_each_get_a_record(tmp_path, run_pipeline):
    rows = {name: values * 100 for name, values in click_rows(FIRST_DAY, 1).items()}
    result = run_pipeline(one_file(tmp_path, rows, split=NO_HOLDOUT), until="materialize")
    assert len(read_records(result.records["train"])) == 100
    with pytest.raises(DataError, match=r"split is empty.*`split"):
        run_pipeline(one_file(tmp_path, rows))


def test_a_split_key_keeps_each_user_on_one_side(tmp_path, run_pipeline):
    write_days(tmp_path)
    spec = write_spec(tmp_path, split={"key": ["user"]}, features={"user": {"op": "identity"}})
    records = run_pipeline(spec, until="materialize").records
    users = [{row["user"] for row in read_records(paths)} for paths in records.values()]
    assert sum(map(len, users)) == len(set.union(*users)) == 199


def test_a_time_column_splits_one_file(tmp_path, run_pipeline):
    rows = click_rows(FIRST_DAY, 400)
    split = {
        "validation": {"column": "ts", "from": "2024-06-01T12:00:00"},
        "test": {"column": "ts", "from": "2024-06-01T18:00:00"},
    }
    records = run_pipeline(one_file(tmp_path, rows, split=split), until="materialize").records
    hours = {k: {row["hour"] - 1 for row in read_records(paths)} for k, paths in records.items()}
    assert [(min(each), max(each)) for each in hours.values()] == [(0, 11), (12, 17), (18, 23)]


@pytest.mark.parametrize(
    ("empty", "validation"),
    [("2024-06-04", 1), ("2024-06-02", 2)],
    ids=["is passed over at the end", "counts among the validation days"],
)
def test_a_day_without_rows(tmp_path, run_pipeline, empty, validation):
    write_days(tmp_path, days=4, rows=100)
    write_csv(tmp_path / f"data/{empty}.csv", {name: [] for name in CLICKS["columns"]})
    split = {"validation": {"days": validation}, "test": {"days": 1}}
    rows = run_pipeline(write_spec(tmp_path, split=split, checks="off"), until="materialize").rows
    assert (rows.train, rows.validation, rows.test) == (100, 100, 100)


def test_a_missing_day_is_named(tmp_path, run_pipeline):
    write_days(tmp_path, days=3, first=dt.date(2024, 6, 2), rows=10)
    with pytest.raises(DataError, match=r"No data for 2024-06-01.*missing_days: skip"):
        run_pipeline(write_spec(tmp_path))


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_shards_are_even_and_mixed_when_the_source_is_sorted(tmp_path, run_pipeline, compression):
    rows = click_rows(FIRST_DAY, 8000) | {"click": [0] * 4000 + [1] * 4000}
    records = {"shard_mb": 0.2, "compression": compression}
    spec = one_file(tmp_path, rows, split=NO_HOLDOUT, records=records)
    shards = run_pipeline(spec, until="materialize").records["train"]
    labels = [[row["label"] for row in read_records([path])] for path in shards]
    assert sum(map(len, labels)) == 8000
    assert all(0.25 < np.mean(each[:200]) < 0.75 for each in labels)
    if compression == "none":
        assert all(160_000 < os.path.getsize(path) < 240_000 for path in shards)


def test_an_unknown_runner_is_refused(tmp_path, run_pipeline):
    spec = one_file(tmp_path, click_rows(FIRST_DAY, 50))
    with pytest.raises(SpecError, match="'Warp' is not a runner"):
        run_pipeline(spec, beam_flags=("--runner=Warp",))
