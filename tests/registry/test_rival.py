"""Which raw rows the live model is given, and how, when the spec has changed under it."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest

from pipeline_runtime.artifacts.row_files import FILE, LINE
from pipeline_runtime.artifacts.summary import RowRule, RowSplit
from pipeline_runtime.features.splits.assign import split_rows
from pipeline_runtime.registry.lineage import Exposure
from pipeline_runtime.sources.discovery.partitions import find_partitions
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.columns import Column
from tests.support.pipelines import write_csv, write_spec
from training.evaluation.live_model import Rival

OLD = {"old": Column(type="int")}
HALF = RowSplit(key=("old",), test=RowRule(fraction=0.5))


@pytest.fixture
def view(tmp_path):
    """Lines 3 to 40 of two files, in steps. `old` is the line's number, and b.csv lacks it."""
    numbers = list(range(2, 42))
    common = {"x": numbers, "click": [0] * 40}
    write_csv(tmp_path / "data" / "a.csv", common | {"old": [*numbers[:-2], "text", 41]})
    write_csv(tmp_path / "data" / "b.csv", common)
    spec = load_spec(
        write_spec(
            tmp_path,
            source={"path": "data/*.csv"},
            columns={"x": "float", "click": "int"},
            features={"x": {"op": "zscore"}},
            window=None,
            split=None,
        )
    )
    (partition,) = find_partitions(spec, dt.date(2024, 6, 1), spec.open_store())

    def look(exposures):
        rival = Rival(spec, OLD, exposures(partition))
        table = pa.table({FILE: ["a.csv"] * 38 + ["b.csv"] * 38, LINE: numbers[1:-1] * 2})
        views = [rival.view(partition, table.slice(at, 10)) for at in range(0, 76, 10)]
        values = [value for _, inputs in views for value in inputs["old"].to_pylist()]
        return np.concatenate([fair for fair, _ in views]), values, rival.unavailable

    return look


def test_a_dropped_column_is_read_again_and_is_missing_where_it_cannot_be(view):
    fair, values, unavailable = view(lambda partition: ())
    assert fair.all()
    assert values == [*range(3, 40), None, *[None] * 38]
    assert unavailable == {"old": 38}


def test_the_old_split_is_repeated_and_where_it_cannot_be_no_row_is_fair(view):
    fair, _, _ = view(lambda _: (Exposure(key="all", digests=(), split=HALF, columns=OLD),))
    held_out = split_rows(pa.table({"old": range(3, 40)}), HALF) != 0
    assert fair[:37].tolist() == held_out.tolist()
    assert not fair[38:].any()


def test_a_training_file_is_known_by_its_contents_in_another_partition(view):
    def trained_on_a(partition):
        digests = (partition.files[0].digest,)
        return (Exposure(key="elsewhere", digests=digests, split=RowSplit(), columns={}),)

    assert view(trained_on_a)[0].tolist() == [False] * 38 + [True] * 38
