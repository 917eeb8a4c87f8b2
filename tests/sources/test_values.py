"""Text to typed values, and the rules on them."""

import datetime as dt
import re
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.sources import limits
from pipeline_runtime.spec.source import Source


def utc(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC)


def test_strings_are_never_retyped(read_cells):
    cells = ["01234", "1234", "K1A0B1", "NA", "null"]
    assert read_cells([*cells, "", "NULL", "\\N"], "string").column("x") == cells + [None] * 3
    assert read_cells(["?", "NULL"], "string", null_values=["?"]).column("x") == [None, "NULL"]


@pytest.mark.parametrize("other", ["7", "7.0"])
def test_large_ids_stay_exact(read_cells, other):
    cells = ["9007199254740992", "", "9007199254740993", str(2**63 - 1), str(-(2**63)), other]
    assert read_cells(cells, "int").column("x") == [2**53, None, 2**53 + 1, 2**63 - 1, None, 7]


def test_ints_are_whole_and_fit(read_cells):
    result = read_cells(["17850.0", "17850.5", str(2**63), "1.23457E+11", "1e+05", "+5"], "int")
    assert result.column("x") == [17850, 100_000, 5]
    assert "not a whole number" in result.reasons[3]
    assert "`string`" in result.reasons[4]
    assert "lost digits" in result.reasons[5]


@pytest.mark.parametrize("kind", ["int", "float", "bool", "timestamp", "list<int>", "vector<2>"])
def test_the_spellings_of_missing(read_cells, kind):
    cells = ["", "NA", "N/A", "null", "None", "NaN", "nan", "inf", "-Infinity", "NULL", "\\N"]
    assert read_cells(cells, kind).column("x") == [None] * len(cells)


@settings(max_examples=300)
@given(
    cell=st.text("0123456789+-.eExXnaNif \t", max_size=6)
    | st.sampled_from(["True", "0x1F", "1e999"]),
    kind=st.sampled_from(["int", "float", "bool"]),
)
def test_a_cell_reads_the_same_whatever_its_neighbours(read_cells, cell, kind):
    alone, beside_junk = read_cells([cell], kind), read_cells([cell, "junk"], kind)
    assert alone.rows == beside_junk.rows


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\xa0234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567.5", 1234567.5),
        ("$1,234.50", 1234.5),
        ("-12,5 €", -12.5),
        ("(12.5)", -12.5),
        ("12.5-", -12.5),
        ("−12.5", -12.5),
        ("12.5%", 0.125),
        ("0,125", 0.125),
    ],
)
def test_number_spellings(read_cells, cell, value):
    assert read_cells([cell], "float").column("x") == [value]


@pytest.mark.parametrize(("cell", "mark"), [("1,250", ","), ("1,250", ";"), ("1.250", ";")])
def test_an_ambiguous_number_is_refused(read_cells, cell, mark):
    with pytest.raises(DataError, match=rf"line 3, column 'x': '{cell}'.*`source.decimal`"):
        read_cells(["7", cell], "float", mark)
    assert read_cells([cell], "float", mark, decimal=cell[1]).column("x") == [1.25]
    assert read_cells([cell], "float", mark, decimal=".,".replace(cell[1], "")).rows[0]["x"] == 1250


def test_pieces_agree_on_the_decimal_mark(read_cells):
    result = read_cells(["1.250"] * 50 + ["2,5"], "float", ";", piece_bytes=100)
    assert result.column("x") == [1250.0] * 50 + [2.5]


def test_a_stray_comma_among_points_is_rejected(read_cells):
    result = read_cells(["1.5", "2.5", "3,5"], "float")
    assert result.column("x") == [1.5, 2.5]
    assert "`source.decimal`" in result.reasons[4]


def test_a_float_too_large_for_32_bits_is_rejected(read_cells):
    assert "too large" in read_cells(["1", "1e39"], "float").reasons[3]


def test_a_float_keeps_64_bits(read_cells):
    read_options_by_table = [250_000_000 + n / 4 for n in range(100)]
    result = read_cells(list(map(str, read_options_by_table)), "float")
    assert (result.column("x"), result.warnings) == (read_options_by_table, set())


def test_a_32_bit_float_is_read_as_the_decimal_that_it_stands_for(read_text):
    written = [0.1, -99.9, 12345.67, 0.00097707, 1e-9, 0.0, 16777216.0, 2.0**100, None]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"x": pa.array(written, pa.float32())}), sink)
    assert (
        read_text(sink.getvalue().to_pybytes(), {"x": "float"}, "a.parquet").column("x") == written
    )


def test_truth_values(read_cells):
    result = read_cells(["TRUE", "no", "Y", "0", "t", "Falsch", "maybe"], "bool")
    assert (result.column("x"), list(result.reasons)) == ([True, False] * 3, [8])


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25 14:05:00",
        "2024-03-25T15:05:00+01:00",
        "2024-03-25T14:05:00.000000001Z",
        "2024-03-25 09:05:00-05",
        "2024-03-25 14:05:00 UTC",
        "2024/3/25 14:05",
        "25/03/2024 14:05",
        "3/25/24 2:05 PM",
        "25.03.2024, 14:05",
        "25 March 2024 14:05",
        "25-Mar-24 14:05",
        "Mar 25th, 2024 2:05pm",
        "Mon, 25 Mar 2024 14:05:00 GMT",
        "Mon Mar 25 14:05:00 +0000 2024",
        "20240325T140500Z",
    ],
)
def test_time_spellings(read_cells, cell):
    assert read_cells([cell], "timestamp").column("x") == [utc(2024, 3, 25, 14, 5)]


def test_times_without_an_offset_are_in_the_specs_zone(read_cells):
    cells = ["2024-07-01 12:00", "2024-10-27 02:30", "2024-03-31 02:30"]  # twice, and never
    expected = [utc(2024, 7, 1, 10), utc(2024, 10, 27, 0, 30), utc(2024, 3, 31, 1, 30)]
    assert read_cells(cells, "timestamp", timezone="Europe/Paris").column("x") == expected
    mixed = read_cells([*cells, "2024-07-01T12:00Z"], "timestamp", timezone="Europe/Paris")
    assert mixed.column("x") == [*expected, utc(2024, 7, 1, 12)]


def test_an_ambiguous_date_is_refused(read_cells):
    with pytest.raises(DataError, match=r"line 3, column 'x': '03/04/2024'.*`source.date_format`"):
        read_cells(["05/05/2024", "03/04/2024"], "timestamp")
    result = read_cells(["03/04/2024", "03/04/2024 10:00"], "timestamp", date_format="%m/%d/%Y")
    assert result.column("x") == [utc(2024, 3, 4), utc(2024, 3, 4, 10)]


def test_pieces_agree_on_the_date_order(read_cells):
    result = read_cells(["03/04/2024"] * 90_000 + ["13/04/2024"], "timestamp", piece_bytes=300_000)
    assert set(result.column("x")) == {utc(2024, 4, 3), utc(2024, 4, 13)}


def test_a_short_year_that_may_come_first_is_refused(read_cells):
    with pytest.raises(DataError, match="date_format"):
        read_cells([f"24/03/{day}" for day in range(10, 20)], "timestamp")


@settings(max_examples=40)
@given(
    start=st.datetimes(dt.datetime(1950, 1, 1), dt.datetime(2090, 1, 1)),
    zone=st.sampled_from(["US/Eastern", "Australia/Lord_Howe", "Asia/Kathmandu"]),
)
def test_local_times_agree_with_python(read_cells, start, zone):
    times = [start + dt.timedelta(minutes=1009 * n) for n in range(500)]
    expected = [each.replace(tzinfo=ZoneInfo(zone)).astimezone(dt.UTC) for each in times]
    assert read_cells(map(str, times), "timestamp", timezone=zone).column("x") == expected


def test_dates_in_both_orders_are_refused(read_cells):
    with pytest.raises(DataError, match="date_format"):
        read_cells(["13/04/2024", "04/13/2024", "03/04/2024"], "timestamp")


@pytest.mark.parametrize(
    "cell", ["2023-02-29", "31/04/2024", "2024-01-01 25:00", "2024-03-25-14", "1711375500", "x"]
)
def test_what_is_no_time_is_rejected(read_cells, cell):
    assert "`source.date_format`" in read_cells([cell], "timestamp").reasons[2]


@pytest.mark.parametrize(
    ("cell", "date_format"),
    [
        ("1711375500", "epoch_s"),
        ("1711375500.0", "epoch_s"),
        ("1711375500000", "epoch_ms"),
        ("1711375500000000000", "epoch_ns"),
        ("45376.5868055556", "excel"),
        ("2024|085 02h05 pm", "%Y|%j %Ih%M %p"),
        ("2024-03-25T14:05:00Z", "epoch_s"),
    ],
)
def test_date_formats(read_cells, cell, date_format):
    result = read_cells([cell], "timestamp", date_format=date_format)
    assert result.column("x") == [utc(2024, 3, 25, 14, 5)]


def test_the_wrong_epoch_unit_is_noticed(read_cells):
    assert "years" in read_cells(["1711375500000"], "timestamp", date_format="epoch_s").reasons[2]
    assert read_cells(["1711375500"], "timestamp", date_format="epoch_ms").warnings


@pytest.mark.parametrize(
    "keys",
    [
        {"date_format": "dd/mm/yyyy"},
        {"date_format": "%Y%q"},
        {"delimiter": "::"},
        {"encoding": "hex"},
    ],
)
def test_unusable_source_keys_are_spec_errors(keys):
    with pytest.raises(ValueError, match=next(iter(keys))):
        Source(path="a.csv", **keys)


@pytest.mark.parametrize(
    "cell", ["1|2|3", "1; 2; 3", "1,2,3", "1 2 3", "[1, 2, 3]", "[1 2 3]", "{1,2,3}"]
)
def test_lists_of_numbers(read_cells, cell):
    assert read_cells([cell, "4", "[]", ""], "list<int>").column("x") == [[1, 2, 3], [4], [], None]


def test_lists_of_text(read_cells):
    cells = ["a|New York", "New York", '["a", "b,\\"c"]', "['a', 'b']", '["a", null]', "[[1]]"]
    result = read_cells(cells, "list<string>", piece_bytes=12)
    expected = [["a", "New York"], ["New York"], ["a", 'b,"c'], ["a", "b"], ["a", None]]
    assert (result.column("x"), list(result.reasons)) == (expected, [7])


def test_words_with_spaces_need_a_separator(read_cells):
    with pytest.raises(DataError, match="`separator`"):
        read_cells(["a b"], "list<string>")
    result = read_cells(["a  b"], {"type": "list<string>", "separator": " "})
    assert result.column("x") == [["a", "b"]]


def test_a_vector_has_its_exact_length(read_cells):
    result = read_cells(
        ["[1, 2.5]", "1 2 3", "[1]", "[1, x]", "[1, NaN]", "[NaN, NaN]"], "vector<2>"
    )
    assert result.column("x") == [[1, 2.5], None]
    assert result.reasons[3] == "'1 2 3' has 3 numbers, not 2"
    assert list(result.reasons) == [3, 4, 5, 6]


def test_a_list_past_the_limit_is_rejected(read_cells):
    result = read_cells(["1|" * limits.LIST_LENGTH + "1", "1|2"], "list<int>")
    assert (result.column("x"), len(result.reasons[2]) < 200) == ([[1, 2]], True)


@pytest.mark.parametrize(
    ("column", "good", "bad", "why"),
    [
        ({"type": "float", "min": "0.1"}, ["0.1", ""], "0.09", "below the column's `min`"),
        ({"type": "int", "max": "5"}, ["5"], "6", "above the column's `max`"),
        ({"type": "timestamp", "min": "2024-01-01"}, ["2024-01-01"], "2023-12-31", "below"),
        ({"type": "string", "values": ["007", "NULL"]}, ["007", ""], "7", "not among"),
        ({"type": "bool", "required": True}, ["false"], "NA", "`required`"),
        ({"type": "list<int>", "min": "0"}, ["0|1"], "1|-1", "has an item that is below"),
    ],
)
def test_a_row_that_breaks_a_rule_is_rejected(read_cells, column, good, bad, why):
    result = read_cells([bad, *good], column)
    assert len(result.rows) == len(good)
    assert re.search(why, result.reasons[2])


def test_a_rule_of_the_wrong_type_is_a_spec_error(read_cells):
    with pytest.raises(SpecError, match=r"columns\.x\.min"):
        read_cells(["1"], {"type": "int", "min": "low"})


def test_a_row_is_rejected_once(read_text):
    result = read_text("a,b\n" + "x,y\n" * 20_000, {"a": "int", "b": "int"})
    assert [reject["column"] for reject in result.rejects] == ["a"] * 20_000
