"""Every type that Parquet or Arrow IPC can carry is read as its value, or refused by name."""

import datetime as dt
import decimal
import json
import uuid

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from pipeline_runtime.errors import DataError
from tests.cli.init.test_draft import Drafted
from tests.sources.readers import read_path
from tests.support.pipelines import headrace

KEYS = [uuid.UUID(int=2**100), uuid.UUID(int=2**127)]


def periods(frequency):
    return pa.Table.from_pandas(
        pd.DataFrame({"x": pd.period_range("2024-04-01", periods=2, freq=frequency)})
    )["x"].chunk(0)


def times(*texts):
    return [f"{text}:00:00Z" if "T" in text else f"{text}T00:00:00Z" for text in texts]


READ = {
    "string_view": (
        pa.array(["a", "long enough to be out of line"], pa.string_view()),
        "string",
        None,
    ),
    "binary_view": (pa.array([b"a", b"b"], pa.binary_view()), "string", ["a", "b"]),
    "large_string": (pa.array(["a", "b"], pa.large_string()), "string", None),
    "dictionary": (pa.array(["a", "b"]).dictionary_encode(), "string", None),
    "uint8": (pa.array([1, 255], pa.uint8()), "int", None),
    "uint64": (
        pa.array([2**64 - 1, 2**64 - 2], pa.uint64()),
        "string",
        [str(2**64 - 1), str(2**64 - 2)],
    ),
    "float16": (pa.array(np.array([0.5, 2], np.float16)), "float", [0.5, 2]),
    "decimal256": (pa.array([decimal.Decimal("1.5"), 2], pa.decimal256(50, 2)), "float", [1.5, 2]),
    "decimal32": (pa.array([decimal.Decimal("1.5"), 2], pa.decimal32(5, 2)), "float", [1.5, 2]),
    "duration": (pa.array([1500, -60_000], pa.duration("ms")), "float", [1.5, -60]),
    "time32": (pa.array([dt.time(1), dt.time(0, 1)], pa.time32("s")), "float", [3600, 60]),
    "time64": (pa.array([dt.time(1), dt.time(0, 1)], pa.time64("ns")), "float", [3600, 60]),
    "date64": (
        pa.array([0, 86_400_000], pa.date64()),
        "timestamp",
        times("1970-01-01", "1970-01-02"),
    ),
    "month": (periods("M"), "timestamp", times("2024-04-01", "2024-05-01")),
    "quarter": (periods("Q"), "timestamp", times("2024-04-01", "2024-07-01")),
    "week": (periods("W"), "timestamp", times("2024-04-01", "2024-04-08")),
    "year": (periods("Y"), "timestamp", times("2024-01-01", "2025-01-01")),
    "hour": (periods("h"), "timestamp", times("2024-04-01T00", "2024-04-01T01")),
    "uuid": (pa.array([key.bytes for key in KEYS], pa.uuid()), "string", list(map(str, KEYS))),
    "json": (pa.array(['"a"', '"b"'], pa.json_()), "string", None),
    "bool8": (pa.array([1, 0], pa.int8()).cast(pa.bool8()), "bool", [True, False]),
    "tensor": (pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2) / 2), "vector<2>", None),
    "large_list": (
        pa.array([["a"], ["b", "c"]], pa.large_list(pa.string_view())),
        "list<string>",
        None,
    ),
    "list_view": (pa.array([[1], [2, 3]], pa.list_view(pa.uint16())), "list<int>", None),
}
REFUSED = {
    "pandas.period[Q-MAR]": periods("Q-MAR"),
    "pandas.interval": pa.Table.from_pandas(pd.DataFrame({"x": pd.interval_range(0, 2)}))[
        "x"
    ].chunk(0),
    "arrow.opaque": pa.array([b"a", b"b"]).cast(pa.opaque(pa.binary(), "point", "gis")),
    "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
    "list<item: list": pa.array([[[1]], [[2]]]),
    "list<item: struct": pa.array([[{"a": 1}], []]),
}
WRITERS = {"parquet": pq.write_table, "arrow": pyarrow.feather.write_feather}


def saved(folder, suffix, values):
    table = pa.table(
        {"x": pa.concat_arrays([values] * 6), "z": np.arange(12) / 7, "y": [0, 0, 1] * 4}
    )
    WRITERS[suffix](table, folder / f"a.{suffix}")
    return folder / f"a.{suffix}"


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("name", READ)
def test_init_and_the_reader_take_the_value(tmp_path, name, suffix):
    values, kind, expected = READ[name]
    result = Drafted(saved(tmp_path, suffix, values), "y", tmp_path)
    assert result.types["x"] == kind
    assert [row["x"] for row in result.rows] == (expected or values.to_pylist()) * 6


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("name", REFUSED)
def test_other_types_are_refused_by_name(tmp_path, name, suffix):
    path = saved(tmp_path, suffix, REFUSED[name])
    assert f"x is left out: Headrace has no type for {name}" in Drafted(path, "y", tmp_path).text
    for kind in ("int", "string", "list<string>"):
        with pytest.raises(DataError) as caught:
            read_path(path, {"x": kind})
        assert f"'x' is stored as {name}" in str(caught.value)


def test_run_end_encoding(tmp_path):
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], pa.array(["a", None]))
    pyarrow.feather.write_feather(pa.table({"x": runs}), tmp_path / "a.arrow", chunksize=2)
    assert read_path(tmp_path / "a.arrow", {"x": "string"}).column("x") == ["a", "a", None]


def test_duckdbs_intervals(tmp_path):
    rows = "VALUES (INTERVAL '1 day 1.5 seconds'), (NULL), (INTERVAL '1 month')"
    duckdb.execute(f"COPY (SELECT * FROM ({rows}) t(x)) TO '{tmp_path}/a.parquet'")
    result = read_path(tmp_path / "a.parquet", {"x": "float"})
    assert (result.column("x"), list(result.reasons)) == ([86_401.5, None], [3])


def test_a_period_is_no_bare_number_in_a_process_without_pandas(tmp_path):
    Drafted(saved(tmp_path, "parquet", periods("M")), "y", tmp_path)
    first = headrace("preview", tmp_path / "spec.yaml").stdout.split("\n")[0]
    assert json.loads(first)["x"] == "2024-04-01T00:00:00Z"
