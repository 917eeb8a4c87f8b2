import csv
import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_runtime.errors import DataError
from tests.sources.readers import read_path

NOON = dt.datetime(2024, 3, 25, 12)


@pytest.fixture
def read_array(tmp_path):
    def read(values, kind, **options):
        pq.write_table(pa.table({"x": values}), tmp_path / "data.parquet")
        return read_path(tmp_path / "data.parquet", {"x": kind}, **options)

    return read


@pytest.mark.parametrize(
    ("values", "kind", "cell"),
    [
        *(
            (pa.array([NOON], pa.timestamp(u)), "timestamp", str(NOON))
            for u in ("s", "ms", "us", "ns")
        ),
        (pa.array([NOON], pa.timestamp("ms", "Asia/Tokyo")), "timestamp", f"{NOON}Z"),
        (pa.array([NOON.date()]), "timestamp", "2024-03-25"),
        (pa.array([Decimal("12.340")]), "float", "12.34"),
        (pa.array([Decimal("9007199254740993.00")]), "int", "9007199254740993"),
        (pa.array([0.1]), "float", "0.1"),
        (pa.array([17850.0]), "int", "17850"),
        (pa.array([17850.0]), "string", "17850"),
        (pa.array([float("nan")]), "int", ""),
        (pa.array([7], pa.uint8()), "float", "7"),
        (pa.array([True]), "bool", "true"),
        (pa.array([True]), "int", "1"),
        (pa.array([0]), "bool", "0"),
        (pa.array(["a"]).dictionary_encode(), "string", "a"),
        (pa.array(["12"], pa.large_string()), "int", "12"),
        (pa.array([""]), "string", ""),
        (pa.nulls(1), "timestamp", ""),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), "vector<2>", "1|2"),
        (pa.array([["a", ""]], pa.large_list(pa.string())), "list<string>", "a|"),
    ],
)
def test_equals_its_csv_twin(read_array, read_cells, values, kind, cell):
    twin = read_cells([cell], kind, timezone="America/New_York").column("x")
    assert read_array(values, kind, timezone="America/New_York").column("x") == twin != []


def test_text_is_kept_as_it_is_and_must_be_utf8(read_array):
    result = read_array(pa.array([b" ", b"a\n", b"\xff"]).view(pa.string()), "string")
    assert (result.column("x"), list(result.reasons)) == ([" ", "a\n"], [3])


@pytest.mark.parametrize(
    "values", [pa.array([2**63], pa.uint64()), pa.array([1.5]), pa.array([1e17])]
)
def test_what_no_int64_holds_exactly_is_rejected(read_array, values):
    assert list(read_array(values, "int").reasons) == [1]


@pytest.mark.parametrize(("values", "kind"), [([1.5], "string"), ([NOON], "int"), ([[1]], "int")])
def test_a_retyped_column_is_refused(read_array, values, kind):
    with pytest.raises(DataError, match=r"data\.parquet: column 'x' is stored as"):
        read_array(pa.array(values), kind)


@pytest.mark.parametrize("row_group_size", [700, 10_000])
def test_one_file_is_shared_out(tmp_path, row_group_size):
    table = pa.table({"x": range(10_000), "s": [{"a": {"b": n}, "c": 0} for n in range(10_000)]})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=row_group_size)
    result = read_path(tmp_path, {"x": "int", "s.a.b": "int"}, piece_bytes=20_000)
    assert result.pieces > 4
    assert result.column("x") == result.column("s.a.b") == [line - 1 for line in result.lines]
    assert result.lines == list(range(1, 10_001))


def test_a_spark_folder_with_hive_paths(tmp_path):
    table = pa.table({"x": [1, 2, 3], "country": ["a/b", "FR", None], "year": [2024] * 3})
    pq.write_to_dataset(table, tmp_path, partition_cols=["country", "year"])
    for junk in ("_SUCCESS", ".part-0.crc", ".DS_Store", ".ipynb_checkpoints/a.parquet"):
        (tmp_path / junk).parent.mkdir(exist_ok=True)
        (tmp_path / junk).write_bytes(b"junk")
    rows = read_path(tmp_path, {"x": "int", "country": "string", "year": "int"}).rows
    assert sorted(rows, key=lambda row: row["x"]) == table.to_pylist()


def test_an_empty_table_and_a_damaged_file(read_array, tmp_path):
    assert read_array(pa.array([], pa.int64()), "int", piece_bytes=10).rows == []
    path = tmp_path / "data.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match=r"data\.parquet is cut off"):
        read_path(path, {"x": "int"})


def declared(kind):
    if pa.types.is_list(kind):
        inner = declared(kind.value_type)
        return f"list<{inner}>" if inner in ("int", "float", "string") else None
    names = {"integer": "int", "null": "int", "floating": "float", "decimal": "float"}
    names |= {"boolean": "bool", "timestamp": "timestamp", "string": "string", "binary": "string"}
    return next((to for of, to in names.items() if getattr(pa.types, f"is_{of}")(kind)), None)


def comparable(value):
    if isinstance(value, list):
        return list(map(comparable, value))
    if isinstance(value, float | Decimal):
        return pytest.approx(float(value), rel=1e-6)
    if isinstance(value, dt.datetime):
        return value.replace(tzinfo=dt.UTC)
    return (value.decode() if isinstance(value, bytes) else value) if value != "" else None


def test_each_parquet_testing_column_is_read_or_refused(shared):
    read = refused = 0
    for path in (shared / "data/parquet_testing").glob("*.parquet"):
        table = pq.ParquetFile(path).read().flatten().flatten()
        for field in table.schema if path.stem != "int96_from_spark" else ():
            if kind := declared(field.type):
                expected = comparable(table[field.name].to_pylist())
                assert read_path(path, {field.name: kind}).column(field.name) == expected
                read += 1
            else:
                with pytest.raises(DataError, match="is stored as"):
                    read_path(path, {field.name: "list<string>"})
                refused += 1
    assert read > 70
    assert refused > 3


@pytest.mark.parametrize("name", ["delta_byte_array", "delta_encoding_optional_column"])
def test_parquet_testings_published_values(shared, name):
    path = shared / "data/parquet_testing" / f"{name}.parquet"
    with path.with_name(f"{name}_expect.csv").open(newline="") as file:
        expected = [[cell or None for cell in row] for row in list(csv.reader(file))[1:]]
    rows = read_path(path, dict.fromkeys(pq.read_schema(path).names, "string")).rows
    assert [list(row.values()) for row in rows] == expected


def test_sparks_int96_times_are_right_or_rejected(shared):
    path = shared / "data/parquet_testing/int96_from_spark.parquet"
    result = read_path(path, {"a": "timestamp"}, timezone="Asia/Tokyo")
    micros = [1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000, None]
    assert result.column("a") == pa.array(micros, pa.timestamp("us", "UTC")).to_pylist()
    assert "outside the years" in result.reasons[6]
