"""One value as different programs write it."""

import datetime as dt
import io
import json

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline_runtime.errors import DataError
from tests.sources.test_tfrecord import example, framed

MOMENT = dt.datetime(2024, 3, 25, 14, 5, tzinfo=dt.UTC)


def parquet(**columns):
    pq.write_table(pa.table(columns), out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize("kind", ["int", "float"])
@pytest.mark.parametrize("marker", ["-999", "-999.0"])
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", "x,y\n-999,1\n5,1\n"),
        ("a.csv", "x,y\n-999.00,1\n5.0,1\n"),
        ("a.csv", "x;y\n-999,0;1\n5,0;1\n"),
        ("a.jsonl", '{"x": -9.99e2}\n{"x": 5}\n'),
        ("a.parquet", parquet(x=pa.array([-999, 5], pa.int16()))),
        ("a.parquet", parquet(x=pa.array([-999, 5], pa.float32()))),
        ("a.parquet", parquet(x=pa.array([-999, 5], pa.decimal128(9, 2)))),
        ("a.tfrecord", framed([example(x=[-999]), example(x=[5])])),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_missing_marker_matches_a_number_by_value(read_text, name, data, marker, kind):
    assert read_text(data, {"x": kind}, name, null_values=[marker]).column("x") == [None, 5]


def test_markers_in_rounded_floats_lists_and_times(read_text):
    data = parquet(
        x=pa.array([-99.9], pa.float32()).cast(pa.float64()),
        l=[[1, -1]],
        t=[dt.date(9999, 12, 31)],
        e=[-1],
    )
    columns = {"x": "float", "l": "list<int>", "t": "timestamp", "e": "timestamp"}
    keys = {"null_values": ["-99.9", "-1", "9999-12-31"], "date_format": "epoch_s"}
    rows = read_text(data, columns, "a.parquet", **keys).rows
    assert rows == [{"x": None, "l": [1, None], "t": None, "e": None}]


@pytest.mark.parametrize("kind", ["bool", "timestamp"])
def test_a_number_may_mark_a_missing_time_or_truth_value(read_cells, kind):
    assert read_cells(["-1", "-1.0"], kind, null_values=["-1"]).column("x") == [None, None]


def test_zero_dates_are_missing(read_cells):
    cells = ["0000-00-00", "0000-00-00 00:00:00.000", "00000000", "00/00/0000", "2024-00-00"]
    result = read_cells(cells, "timestamp")
    assert (result.column("x"), list(result.reasons)) == ([None] * 4, [6])


def test_an_epoch_column_that_changes_its_unit(read_cells):
    cells = [str(1711375500 * 1000**power) for power in range(4)]
    assert read_cells(cells, "timestamp", date_format="epoch").column("x") == [MOMENT] * 4
    for unit in ("s", "ms", "us", "ns"):
        result = read_cells(cells, "timestamp", date_format=f"epoch_{unit}")
        assert result.column("x") == [MOMENT]
        assert all("epoch`" in reason for reason in result.reasons.values())
    births = ["1711375500", "200000000000", "-90000000000"]
    assert not read_cells(births, "timestamp", date_format="epoch_ms").rejects


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("0 days 00:01:30", 90),
        ("1 day, 2:00:00.500000", 93_600.5),
        ("-1 days +23:59:00", -60),
        ("3 days", 259_200),
        ("-00:00:05", -5),
        ("P1DT1M0.25S", 86_460.25),
    ],
)
def test_a_duration_is_its_seconds(read_cells, cell, seconds):
    assert read_cells([cell, "7"], "float").column("x") == [seconds, 7]


@pytest.mark.parametrize(
    "cell",
    [
        "['red' 'dark blue' None]",
        "['red'\n 'dark blue'\n nan]",
        "array(['red', 'dark blue', None], dtype=object)",
        "[np.str_('red'), np.str_('dark blue'), <NA>]",
        "('red', 'dark blue', None)",
        "[red, dark blue, null]",
        "WrappedArray(red, dark blue, null)",
        '{red,"dark blue",NULL}',
        '[0:2]={red,"dark blue",NULL}',
        "ARRAY['red','dark blue',NULL]",
        '[\n  "red",\n  "dark blue",\n  undefined\n]',
        "red\x02dark blue\x02\\N",
    ],
)
def test_a_printed_list_of_text(read_cells, cell):
    assert read_cells([cell], "list<string>").column("x") == [["red", "dark blue", None]]


@pytest.mark.parametrize(
    "cell",
    [
        "[ 1.  -2.5\n  nan]",
        "[np.float64(1.0), np.float32(-2.5), None]",
        "(1, -2.5, None)",
        "c(1, -2.5, NA)",
    ],
)
def test_a_printed_list_of_numbers(read_cells, cell):
    assert read_cells([cell], "list<float>").column("x") == [[1, -2.5, None]]


@pytest.mark.parametrize("kind", ["list<int>", "list<string>"])
def test_a_list_that_was_shortened_in_print_is_rejected(read_cells, kind):
    cells = [
        str(np.arange(2000)),
        str(np.arange(2000).astype(str)),
        "[1, 2, ... 5 more fields]",
        "[1 2]",
    ]
    result = read_cells(cells, kind)
    assert [list(map(int, each)) for each in result.column("x")] == [[1, 2]]
    assert ["shortened" in reason for reason in result.reasons.values()] == [True] * 3


WORDS = st.text("ab ,'\"\\{}[]é\n", min_size=1, max_size=6).filter(
    lambda word: word == word.strip()
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(lists=st.lists(st.lists(WORDS, max_size=4), min_size=1, max_size=8))
def test_lists_survive_the_programs_that_print_them(read_cells, lists):
    printed = [
        *map(repr, lists),
        *(str(np.array(each, object)) for each in lists),
        *(repr(np.array(each, object)).replace(", shape=(0,)", "") for each in lists),
        *(duckdb.execute("SELECT ?::TEXT[]::TEXT", [each]).fetchone()[0] for each in lists),
    ]
    assert read_cells(printed, "list<string>").column("x") == lists * 4


NOTES = ["salt|pepper", "top\nbottom", "left\\right", '"5 inch', "a\tb", "end\\", "\\N", None]
DIALECTS = {
    "redshift": ("|", {"\\": "\\\\", "|": "\\|", "\n": "\\\n"}, ""),
    "redshift, quoted": ("|", {"\\": "\\\\", '"': '\\"', "\n": "\\\n"}, '"'),
    "mysql": ("\t", {"\\": "\\\\", "\t": "\\\t", "\n": "\\\n"}, ""),
    "postgresql": ("\t", {"\\": "\\\\", "\t": "\\t", "\n": "\\n"}, ""),
}


def exported(dialect, notes):
    mark, escapes, quote = DIALECTS[dialect]
    cells = (
        "\\N" if n is None else quote + n.translate(str.maketrans(escapes)) + quote for n in notes
    )
    return "".join(f"{n}{mark}{cell}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize("piece_bytes", [7, 1 << 20])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_backslash_escapes(read_text, dialect, piece_bytes):
    keys = {"header": False, "escape": "backslash", "piece_bytes": piece_bytes}
    result = read_text(exported(dialect, NOTES), {"n": "int", "note": "string"}, **keys)
    assert (result.column("note"), result.rejects) == (NOTES, [])
    assert result.lines[2] == (3 if dialect == "postgresql" else 4)


def test_escapes_that_the_spec_does_not_declare_are_refused(read_text):
    columns = {"n": "int", "note": "string"}
    for note in NOTES[:2]:
        with pytest.raises(DataError, match=r"line 2: .*`source.escape`"):
            read_text(exported("redshift", ["a", note, "b"]), columns, header=False)
    text = exported("postgresql", NOTES[:3])
    with pytest.raises(DataError, match=r"look like escapes.*`source.escape`"):
        read_text(text, columns, header=False)
    assert not read_text(text, columns, header=False, escape="none").warnings
    paths = read_text("note,n\nC:\\dir\\,1\nshort\nD:\\new,2\n", columns)
    assert (paths.column("note"), paths.warnings) == (["C:\\dir\\", "D:\\new"], set())


@pytest.mark.parametrize("joint", ["", " ", "\n"])
def test_json_objects_with_nothing_between_them(read_text, joint):
    rows = [{"n": n, "note": note} for n, note in enumerate(['a}{"b', "\\", "}", "{"])]
    first, second = ("".join(map(json.dumps, each)) for each in (rows[:2], rows[2:]))
    result = read_text(
        first + joint + second, {"n": "int", "note": "string"}, "events", piece_bytes=9
    )
    assert (result.rows, result.lines) == (rows, [1, 2, 3, 4])


def test_a_damaged_object_among_them_loses_no_other(read_text):
    result = read_text('{"n": 1}{"n": oops}{"n": 3}', {"n": "int"}, "a.json")
    assert (result.column("n"), list(result.reasons)) == ([1, 3], [2])
    with pytest.raises(DataError, match="object 2 is not valid JSON"):
        read_text('{"n": 1}{"n: 2}{"n": 3}{"n": 4}', {"n": "int"}, "a.json")


@pytest.mark.parametrize("first", ['{"n: 1}', '{"n": 1, "s": "\\\r"}'])
def test_a_damaged_first_object_does_not_swallow_the_rest(read_text, first):
    with pytest.raises(DataError, match="can't be told apart"):
        read_text(first + '{"n": 2}{"n": 3}', {"n": "int"}, "a.json")


def test_a_parent_that_is_not_an_object_rejects_its_row(read_text):
    parents = [{"b": {"c": 1}}, "text", [{"b": 1}], {"b": 0}, None, [], {}]
    text = "\n".join(json.dumps({"a": each}) for each in parents)
    result = read_text(text, {"a.b.c": "int"}, "a.jsonl")
    assert (result.column("a.b.c"), list(result.reasons)) == ([1, None, None, None], [2, 3, 4])
    assert result.reasons[4].startswith("'a.b' is not an object")
    flat = read_text('{"a": 1, "a.b": 2}\n{"a": 1}\n', {"a": "int", "a.b": "int"}, "a.jsonl")
    assert flat.column("a.b") == [2, None]
