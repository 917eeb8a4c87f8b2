"""Sizes far beyond real use are cut or refused, and never run the machine out of memory."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_runtime import DataError, SpecError
from pipeline_runtime.spec import load_spec
from tests.support.capped import run_capped
from tests.support.pipelines import CLICKS, write_csv, write_spec

UNDATED = {"window": None, "split": None, "training": {"epochs": 1}}


def feature(**op):
    return {"features": {"f": {"column": "category", **op}}}


@pytest.mark.parametrize(
    ("keys", "word"),
    [
        (feature(op="hash", buckets=10**12), "buckets"),
        (feature(op="vocabulary", oov_buckets=10**12), "oov_buckets"),
        (feature(op="hash", max_length=10**7), "max_length"),
        (feature(op="hash", buckets=10**6, one_hot=True), "f"),
        ({"model": {"hidden": [64, 10**7]}}, "hidden"),
        ({"model": {"embedding_size": 10**6}}, "embedding_size"),
        ({"model": {"ensemble": 10**6}}, "ensemble"),
        ({"beam": {"workers": 10**6}}, "workers"),
        ({"columns": CLICKS["columns"] | {"wide": "vector<1000000000>"}}, "wide"),
    ],
)
def test_a_size_past_its_limit_is_refused_at_its_line(tmp_path, keys, word):
    path = write_spec(tmp_path, **keys)
    lines = [line.strip() for line in path.read_text().splitlines()]
    line = 1 + next(n for n, text in enumerate(lines) if text.startswith(f"{word}:"))
    with pytest.raises(SpecError, match=rf"line {line}: .*(limit of|at most) [\d,]+"):
        load_spec(path)


def table_spec(folder, rows, types, features, task="binary"):
    write_csv(folder / "rows.csv", rows)
    label = {"column": "y", "task": task}
    source = {"path": "rows.csv"}
    return write_spec(
        folder, source=source, columns=types, features=features, label=label, **UNDATED
    )


@pytest.mark.slow
def test_too_many_classes_are_refused_in_analyze(tmp_path, run_pipeline):
    rows = {"x": range(50_000), "y": range(50_000)}
    spec = table_spec(tmp_path, rows, {"x": "int", "y": "int"}, {"x": {"op": "log"}}, "multiclass")
    with pytest.raises(DataError, match=r"classes of y; a model needs 2 to 20,000"):
        run_pipeline(spec, until="analyze")


@pytest.mark.slow
def test_too_wide_a_one_hot_is_refused_in_analyze(tmp_path, run_pipeline):
    rows = {"x": range(140_000), "y": [0, 1] * 70_000}
    features = {"x": {"op": "vocabulary", "one_hot": True}}
    with pytest.raises(SpecError, match=r"x has [\d,]+ tokens.*`top_k`"):
        run_pipeline(
            table_spec(tmp_path, rows, {"x": "int", "y": "int"}, features), until="analyze"
        )


@pytest.mark.slow
def test_a_model_too_large_for_the_machine_is_never_built(tmp_path, run_pipeline):
    rows = {"x": range(200), "y": [0, 1] * 100}
    features = {"x": {"op": "hash", "buckets": 10**9}}
    spec = table_spec(tmp_path, rows, {"x": "int", "y": "int"}, features)
    spec.write_text(spec.read_text() + "model: {embedding_size: 4096}\n")
    with pytest.raises(SpecError, match=r"at least 81,920\.\d GB.*embeddings of x.*`buckets`"):
        run_pipeline(spec, until="train")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "kind", "op", "fix"),
    [
        (10**9, "int", "identity", "op: zscore"),
        (1e6 + 0.01, "float", "identity", "op: zscore"),
        (2**60, "int", "zscore", "`derive`"),
        (10**8, "vector<1>", "zscore", "list<float>"),
    ],
)
def test_an_op_that_cannot_tell_values_apart_is_refused(
    tmp_path, run_pipeline, start, kind, op, fix
):
    rows = {"x": [start + n % 300 for n in range(400)], "y": list(range(400))}
    if kind == "float":
        rows["x"] = [start + n / 100 for n in range(400)]
    spec = table_spec(tmp_path, rows, {"x": kind, "y": "int"}, {"x": {"op": op}}, "regression")
    with pytest.raises(SpecError, match=rf"`features.x`: x varies too little.*{fix}"):
        run_pipeline(spec, until="analyze")


@pytest.mark.slow
@given(st.lists(st.sampled_from([0, 1, 50, 900_000, 3_000_000]), max_size=30), st.integers(1, 9))
def test_batches_keep_every_row_in_order_and_pad_little(lengths, most):
    from pipeline_runtime.features.transform.tensors import spans

    parts = [lengths[span] for span in spans(np.array(lengths, np.int64), most)]
    assert [length for part in parts for length in part] == lengths
    assert all(len(p) <= most and (len(p) == 1 or len(p) * max(p) <= 2_000_000) for p in parts)


@pytest.mark.slow
def test_one_long_list_pads_no_whole_batch(tmp_path, run_pipeline, monkeypatch):
    import tensorflow as tf
    from tensorflow.python.ops import array_ops

    from beam_jobs.materialize.features import feature_columns
    from pipeline_runtime.features.transform.graph import Transform
    from training.export.exported import Exported

    lists = [[n, 1] for n in range(4000)]
    lists[1234] = [3] * 99_998 + lists[1235]
    lines = (json.dumps({"seen": each, "y": n % 2}) for n, each in enumerate(lists))
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    keys = {
        "source": {"path": "rows.jsonl"},
        "columns": {"seen": "list<int>", "y": "int"},
        "features": {"seen": {"op": "hash", "max_length": 2}},
        "label": {"column": "y", "task": "binary"},
    }
    result = run_pipeline(write_spec(tmp_path, **keys, **UNDATED), until="verify")

    export, pad = Exported(result.model), tf.RaggedTensor.to_tensor
    transform = Transform(result.transform, export.schema)

    def pad_little(ragged, *arguments, **options):
        assert np.prod(ragged.bounding_shape()) <= 2_000_000
        return pad(ragged, *arguments, **options)

    monkeypatch.setattr(tf.RaggedTensor, "to_tensor", pad_little)
    monkeypatch.delattr(array_ops, "tile")  # with which `tf.repeat` would pad them too
    table = pa.table({"seen": lists})
    stored = feature_columns(transform, table, "rows")["seen"].to_pylist()
    assert stored[1234] == stored[1235] != stored[1236]
    assert export.features(table)["seen"].tolist() == stored


def plan_the_longest_history():
    import datetime as dt
    import tempfile
    from pathlib import Path

    import pytest

    from pipeline_runtime import SpecError
    from pipeline_runtime.artifacts.run_record import RunOptions
    from pipeline_runtime.runner.dry_run import plan_run
    from pipeline_runtime.spec import load_spec
    from tests.support.pipelines import write_spec

    with tempfile.TemporaryDirectory() as name:
        days = [dt.date(2010, 1, 1) + dt.timedelta(n) for n in range(3661)]
        for day in days:
            Path(name, f"{day}.csv").write_text(f"user,price,click\n{day:%j%y},1,0\n")
        keys = {
            "source": {"path": "{date}.csv", "missing_days": "skip"},
            "history": {"seen": {"by": ["user"], "stats": ["count"], "over": ["3660d"]}},
            "features": {"seen_*": {"op": "log"}},
        }

        def plan(window):
            spec = load_spec(write_spec(Path(name), window=window, **keys))
            return plan_run(spec, spec.open_store(), RunOptions(date=days[-1]))

        assert len(plan(3660).members) == 3660
        with pytest.raises(SpecError, match=r"3,661 days of data.*Shorten `window`"):
            plan(36_500)


@pytest.mark.slow
def test_the_longest_window_and_history_are_planned_and_more_is_refused():
    run_capped(plan_the_longest_history, gigabytes=1.5, cpu_seconds=90)
