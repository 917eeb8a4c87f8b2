import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline_runtime.errors import DataError

COLUMNS = {"id": "int", "user.city": "string", "price": "float", "tags": "list<string>"}
RECORDS = [
    {"id": 2**53 + 1, "user": {"city": "Köln"}, "price": 1.5, "tags": ["a", "b,c"]},
    {"id": 2, "user": None, "price": 3, "tags": [], "other": {"x": [1, {}]}},
    {"id": None, "user.city": " "},
]
ROWS = [
    {"id": 2**53 + 1, "user.city": "Köln", "price": 1.5, "tags": ["a", "b,c"]},
    {"id": 2, "user.city": None, "price": 3.0, "tags": []},
    {"id": None, "user.city": " ", "price": None, "tags": None},
]
CLEAN = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SAVED_AS = {
    "clean": CLEAN,
    "crlf and blank lines": CLEAN.replace("\n", "\r\n\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "indented": " " + CLEAN.strip(),
    "marked": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "other case": CLEAN.replace('"price"', '"Price"'),
    "numbers as text": CLEAN.replace("1.5", '"1,5"').replace(": 2,", ': "2",'),
    "whole numbers with points": CLEAN.replace(": 2,", ": 2.0,"),
    "one array": json.dumps(RECORDS),
    "a pretty array": json.dumps(RECORDS, indent=2),
    "pretty objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
}


@pytest.mark.parametrize("piece_bytes", [20, 1 << 20])
@pytest.mark.parametrize("form", SAVED_AS)
def test_gives_the_clean_files_rows(read_text, form, piece_bytes):
    result = read_text(SAVED_AS[form], COLUMNS, "data.json", piece_bytes=piece_bytes)
    assert (result.rows, result.rejects) == (ROWS, [])


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (b'{"id": 1', "not valid JSON"),
        (b'{"id": 1} 2', "not valid JSON"),
        (b"null", "not a JSON object"),
        (b'{"id": {"a": 1}}', "an object can't be read as int"),
        (b'{"id": 1.5}', "not a whole number"),
        (b'{"id": 9223372036854775808}', "`string`"),
        (b'{"tags": [[1]]}', "an array"),
        (b'{"user": {"city": "\xff"}}', "not UTF-8"),
        (b'{"user": {"city": "\\ud800"}}', "not UTF-8"),
        (b'{"x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested over 64 levels"),
        (b'{"x": [' + b"1," * 1_000_000 + b"1]}", "over 1,000,000 values"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_line_is_rejected_alone(read_text, line, why):
    result = read_text(CLEAN.encode() + line + b"\n" + CLEAN.encode(), COLUMNS, "data.jsonl")
    assert (result.rows, result.lines) == (ROWS * 2, [1, 2, 3, 5, 6, 7])
    assert why in result.reasons[4]


def test_one_bad_line_in_a_large_file_keeps_the_line_numbers(read_text):
    lines = [f'{{"id": {n}, "pad": "{"x" * 80}"}}' for n in range(1, 10_001)]
    lines[7000] = "oops"
    result = read_text("\n".join(lines), {"id": "int"}, "data.jsonl")
    assert (result.column("id"), list(result.reasons)) == (result.lines, [7001])


def test_a_number_in_a_string_column_stays_as_written(read_text):
    result = read_text('{"x": 1.10}\n{"x": "007"}\n{"x": 7}\n', {"x": "string"}, "data.jsonl")
    assert result.column("x") == ["1.10", "007", "7"]


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text("1a., ", max_size=3)


@settings(max_examples=200)
@given(
    value=SCALARS | st.lists(st.integers(-9, 9) | st.none(), max_size=3),
    kind=st.sampled_from(["int", "float", "bool", "string", "list<int>", "vector<2>"]),
)
def test_arrow_and_python_agree(read_text, value, kind):
    line = json.dumps({"x": value}) + "\n"
    options = {"columns": {"x": kind}, "name": "data.jsonl", "decimal": "."}
    assert read_text(line, **options).rows == read_text(line + "oops\n", **options).rows


def test_an_absent_key_is_missing_unless_it_looks_renamed(read_text):
    assert read_text('{"id": 1, "z": 2}\n', COLUMNS, "data.jsonl").column("price") == [None]
    with pytest.raises(DataError, match=r"no column 'price'. Was it renamed to 'prices'"):
        read_text('{"id": 1, "prices": 2}\n', COLUMNS, "data.jsonl")
    late = '{"id": 1, "prices": 2}\n' * 300 + '{"price": 4}\n'
    assert read_text(late, COLUMNS, "data.jsonl").column("price")[-1] == 4


def test_rows_wrapped_in_an_object_are_refused(read_text):
    with pytest.raises(DataError, match="an object of its own"):
        read_text(json.dumps({"data": RECORDS}), COLUMNS, "data.json")


def test_a_cut_off_array_is_refused(read_text):
    for cut in (1, 10):
        with pytest.raises(DataError, match="is cut off"):
            read_text(json.dumps(RECORDS)[:-cut], COLUMNS, "data.json")
