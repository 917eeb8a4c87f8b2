"""Data that would give a flattering score is refused, or split so that it can't."""

import datetime as dt
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_runtime.artifacts.row_files import read_parts, read_rows, row_files
from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.errors import DataError
from pipeline_runtime.planning.plan import make_plan
from pipeline_runtime.spec import load_spec
from tests.cli.init.test_draft import Drafted
from tests.cli.init.test_flattery import subjects
from tests.support.pipelines import (
    CLICKS,
    FIRST_DAY,
    click_rows,
    headrace,
    write_csv,
    write_days,
    write_spec,
)

pytestmark = pytest.mark.slow
TREES = {"kind": "trees", "ensemble": 1}


def june(day):
    return dt.date(2024, 6, day)


def one_file(folder, rows, **keys):
    write_csv(folder / "rows.csv", rows)
    usual = {"source": {"path": "rows.csv"}, "window": None, "split": None, "model": TREES}
    return write_spec(folder, **usual | keys)


def plan_of(spec, result):
    spec = load_spec(spec)
    store = spec.open_store()
    partitions = RunRecord(store, result.run).request().partitions
    return store, make_plan(spec, result.date, partitions, store)


def by_split(spec, result, name):
    """A column's values in training, validation and test."""
    store, plan = plan_of(spec, result)
    summary = store.get(SUMMARY, plan.members[0].ingest.summary.fingerprint)
    ((paths, parts),) = row_files(store, summary)
    values = np.array(read_rows(paths)[name].to_pylist())
    return [values[read_parts(parts) == part] for part in range(3)]


def test_a_stuck_export_is_in_neither_training_nor_test_nor_history(tmp_path, run_pipeline):
    write_days(tmp_path, days=10)
    stuck = click_rows(june(7))
    write_csv(tmp_path / f"data/{june(8)}.csv", {n: stuck[n][::-1] for n in reversed(stuck)})
    (tmp_path / f"data/{june(9)}.csv").unlink()
    pq.write_table(pa.table(stuck), tmp_path / f"data/{june(9)}.parquet")
    spec = write_spec(
        tmp_path,
        source={"path": "data/{date}.*"},
        window=7,
        history={"seen": {"by": ["user"], "stats": ["count"], "over": ["3d"]}},
        features=CLICKS["features"] | {"seen_count_3d": {"op": "log"}},
    )
    with pytest.raises(DataError, match=r"(?s)those of 2024-06-07, delivered again.*checks.repeat"):
        run_pipeline(spec, june(9), until="check")
    result = run_pipeline(spec, june(10), until="enrich")
    assert [each.date for each in result.excluded] == [june(8), june(9)]
    assert result.rows.read == 5 * 600
    counted = {each.partition for each in plan_of(spec, result)[1].states}
    assert str(june(7)) in counted and counted.isdisjoint({str(june(8)), str(june(9))})


def test_a_file_that_an_undated_source_holds_twice_is_kept_from_history(tmp_path, run_pipeline):
    write_days(tmp_path, days=3)
    spec = write_spec(
        tmp_path,
        source={"path": "data/*.csv"},
        window=None,
        split=None,
        time="ts",
        history={"seen": {"by": ["user"], "stats": ["count"], "over": ["3d"]}},
        features={"seen_count_3d": {"op": "log"}},
    )
    assert run_pipeline(spec, june(3), until="check").rows.read == 1800
    write_csv(tmp_path / "data/again.csv", {n: v[::-1] for n, v in click_rows(june(2)).items()})
    with pytest.raises(DataError, match=r"again.csv holds the same rows as 2024-06-02.csv"):
        run_pipeline(spec, june(3), until="enrich")


def test_a_test_file_that_training_holds_is_refused(tmp_path, run_pipeline):
    rows = click_rows(FIRST_DAY, 2000)
    write_csv(tmp_path / "test.csv", {name: values[:400] for name, values in rows.items()})
    spec = one_file(tmp_path, rows, split={"test": {"path": "test.csv"}})
    with pytest.raises(DataError, match="100% of the test rows are among the training rows"):
        run_pipeline(spec, until="check")


def test_groups_of_near_copies_need_a_key(tmp_path, run_pipeline):
    who, near, y = subjects()
    keys = {
        "columns": {"subject_id": "int", **dict.fromkeys(near, "float"), "y": "int"},
        "features": {name: {"op": "zscore"} for name in near},
        "label": {"column": "y", "task": "binary"},
    }
    rows = {"subject_id": who, **near, "y": y}
    with pytest.raises(DataError, match=r'`split.key: \["subject_id"\]`'):
        run_pipeline(one_file(tmp_path, rows, **keys), until="check")
    spec = one_file(tmp_path, rows, split={"key": ["subject_id"]}, **keys)
    assert run_pipeline(spec, until="check").rows.test


def test_few_kinds_of_rows_are_tested_on_every_kind(tmp_path, run_pipeline):
    rng = np.random.default_rng(0)
    town, member = rng.integers(0, 3, 600), rng.integers(0, 2, 600)
    rows = {"town": town, "member": member, "y": (30 * town + 20 * member + rng.random(600))}
    spec = one_file(
        tmp_path,
        rows,
        columns={"town": "string", "member": "string", "y": "float"},
        features={"town": {"op": "vocabulary"}, "member": {"op": "vocabulary"}},
        label={"column": "y", "task": "regression"},
    )
    result = run_pipeline(spec)
    assert result.status == "published" and result.metrics["test"]["rmse"] < 2
    assert [len(set(each)) for each in by_split(spec, result, "town")] == [3, 3, 3]
    # The live model is known to have been tested on the rows that stay in the test.
    write_csv(tmp_path / "rows.csv", {name: [*each, *each[:200]] for name, each in rows.items()})
    again = run_pipeline(spec)
    assert (again.status, again.warnings) == ("published", ())


@pytest.mark.parametrize("noise", [0, 1])
def test_no_shop_is_held_out_whole(tmp_path, run_pipeline, noise):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 40, 2000)
    y = rng.normal(size=40)[shop] + noise * rng.normal(size=2000) > 0
    write_csv(tmp_path / "shops.csv", {"shop": [f"s{each}" for each in shop], "y": y * 1})
    spec = Drafted(tmp_path / "shops.csv", "y", tmp_path).spec.path
    train, _, test = by_split(spec, run_pipeline(spec, until="check"), "shop")
    assert len(set(train)) == 40 and len(set(test)) > 35


def test_a_draft_tests_on_the_latest_rows_of_every_export(tmp_path, run_pipeline):
    rng, start = np.random.default_rng(0), dt.datetime(2024, 1, 1)
    times = [start + dt.timedelta(hours=n) for n in range(3000)]
    x = rng.normal(size=3000).round(3)
    rows = {"ts": [None, *times[1:]], "x": x, "y": (3 * x + rng.normal(size=3000)).round(3)}
    write_csv(tmp_path / "rows.csv", {name: each[:2000] for name, each in rows.items()})
    spec = Drafted(tmp_path / "rows.csv", "y", tmp_path).spec.path
    for count in (2000, 3000):
        labels = [*rows["y"][: count - 200], *[None] * 200]  # the newest are not known yet
        write_csv(tmp_path / "rows.csv", {n: v[:count] for n, v in rows.items()} | {"y": labels})
        result = run_pipeline(spec, until="check")
        test = [each.replace(tzinfo=None) for each in by_split(spec, result, "ts")[2]]
        assert test == times[: count - 200][-((count - 200) // 10) :]
        assert result.rows.rejected == 0


@pytest.mark.parametrize(
    ("values", "is_refused"),
    [
        (["yes", "no", "No", "NO.", "n"], False),
        (["yes", "no", "Yes", "YES"], True),
        (["yes", "no", "pending"], True),
        (["yes", "Yes"], True),
    ],
)
def test_unlisted_labels_must_be_one_class(tmp_path, run_pipeline, values, is_refused):
    rows = click_rows(FIRST_DAY) | {"click": np.resize(values, 600)}
    label = {"column": "click", "task": "binary", "positive": ["yes"]}
    spec = one_file(tmp_path, rows, columns=CLICKS["columns"] | {"click": "string"}, label=label)
    if is_refused:
        with pytest.raises(DataError, match=rf"(?s){values[-1]!r} \(.*`label.negative`"):
            run_pipeline(spec, until="check")
    else:
        assert run_pipeline(spec, until="check").rows.read == 600


def test_a_model_that_misses_its_thresholds_target_is_held(tmp_path, run_pipeline):
    label = CLICKS["label"] | {"threshold": {"precision": 0.99}}
    features = {"category": {"op": "vocabulary"}}
    rows = click_rows(FIRST_DAY, 4000)
    result = run_pipeline(one_file(tmp_path, rows, label=label, features=features))
    assert result.status == "held" and "`label.threshold` asks for 0.99" in result.reason


def test_an_undated_source_is_held_to_what_the_live_model_learned_from(tmp_path, run_pipeline):
    rows = click_rows(FIRST_DAY, 3000)
    features = {"doubled": {"op": "log"}, "category": {"op": "vocabulary"}}

    def export(count, factor=1):
        own = rows | {"price": [price and price * factor for price in rows["price"]]}
        some = {name: values[:count] for name, values in own.items()}
        return one_file(tmp_path, some, derive={"doubled": "2 * price"}, features=features)

    spec = export(1000)
    assert run_pipeline(spec).status == "published"
    assert run_pipeline(export(3000), until="check").warnings == ()
    shutil.rmtree(load_spec(spec).open_store().path("runs"))
    assert headrace("gc", spec, "--older-than", "0").returncode == 0
    with pytest.raises(DataError, match=r"(?s)live model.*price has values \d+ times larger"):
        run_pipeline(export(1200, 100), until="check")
    run_pipeline(spec, until="check", force=True)
    assert run_pipeline(spec, june(5), until="check").status == "partial"
    with pytest.raises(DataError, match="The volume is 300 rows"):
        run_pipeline(export(300), until="check")
