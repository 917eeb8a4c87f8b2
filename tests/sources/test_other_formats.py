"""Workbooks, Arrow IPC, ORC and Avro."""

import datetime as dt
import io

import fastavro
import pyarrow as pa
import pyarrow.orc
import pytest
import xlsxwriter

from pipeline_runtime.errors import DataError
from tests.cli.init.test_draft import Drafted
from tests.sources.readers import read_path

COLUMNS = {"zip": "string", "price": "float", "day": "timestamp"}
HEADER = ["Zip", "Price ", "Day"]
BODY = [
    [10115, 1.5, dt.date(2024, 3, 7)],
    [" K1A ", "1,234.5", "2024-03-08 10:00"],
    [None, 3, None],
]
ROWS = [
    {"zip": "10115", "price": 1.5, "day": dt.datetime(2024, 3, 7, tzinfo=dt.UTC)},
    {"zip": "K1A", "price": 1234.5, "day": dt.datetime(2024, 3, 8, 10, tzinfo=dt.UTC)},
    {"zip": None, "price": 3, "day": None},
]


def workbook(corner=(0, 0), **sheets):
    with xlsxwriter.Workbook(out := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(corner[0] + at, corner[1], row)
    return out.getvalue()


@pytest.mark.parametrize("corner", [(0, 0), (3, 2)])
def test_a_sheet_has_titles_empty_rows_and_totals_as_csv_does(read_text, corner):
    rows = [["Prices"], [], HEADER, BODY[0], [" "], HEADER, *BODY[1:], ["Total", 1239]]
    result = read_text(workbook(corner, notes=[["Made by"]], data=rows), COLUMNS, "a.xlsx")
    assert (result.rows, result.lines) == (ROWS, [corner[0] + n for n in (4, 7, 8)])
    assert result.reasons == {corner[0] + 9: "the last row is a row of totals"}


def test_numbers_typed_as_text_never_change_a_real_number(read_text):
    def read(*cells, **keys):
        return read_text(
            workbook(a=[["x"], *([c] for c in cells)]), {"x": "float"}, "a.xlsx", **keys
        )

    assert read("1.234,5", "0,25").column("x") == [1234.5, 0.25]
    assert read("0,25", 1.125, decimal=",").column("x") == [0.25, 1.125]
    assert 1125 not in read("0,25", "0,5", "0,75", 1.125).column("x")


def test_two_sheets_that_fit_need_the_key(read_text):
    data = workbook(march=[HEADER, *BODY], april=[HEADER, BODY[0]])
    with pytest.raises(DataError, match=r"'march' and 'april'.*`source.sheet`"):
        read_text(data, COLUMNS, "a.xlsx")
    assert read_text(data, COLUMNS, "a.xlsx", sheet="april").rows == ROWS[:1]
    with pytest.raises(DataError, match="has the sheets 'march', 'april'"):
        read_text(data, COLUMNS, "a.xlsx", sheet="may")


def test_a_sheet_without_a_header_or_without_rows(read_text):
    assert read_text(workbook(a=BODY), COLUMNS, "a.xlsx", header=False).rows == ROWS
    assert read_text(workbook(a=[]), COLUMNS, "a.xlsx").rows == []
    with pytest.raises(DataError, match="header: false"):
        read_text(workbook(a=BODY), COLUMNS, "a.xlsx")


def test_a_stray_cell_in_the_far_corner_is_refused_quickly(read_text):
    rows = [HEADER, *[[]] * 500_000, [None] * 999 + ["x"]]
    with pytest.raises(DataError, match="over the limit"):
        read_text(workbook(a=rows), COLUMNS, "a.xlsx")


def test_text_that_is_named_as_a_workbook_is_read_as_text(read_text):
    assert read_text("a\tb\n1\t2\n", {"b": "int"}, "a.xls").rows == [{"b": 2}]


def test_init_drafts_a_workbook(tmp_path):
    rows = [[dt.date(2024, 3, 1 + n), f"0{n % 3}", n / 4, n % 2] for n in range(20)]
    sheets = {"notes": [["Made by", "us"]], "data": [["Sales"], ["day", "shop", "x", "y"], *rows]}
    (tmp_path / "a.xlsx").write_bytes(workbook(**sheets))
    result = Drafted(tmp_path / "a.xlsx", "y", tmp_path)
    assert result.types == {"day": "timestamp", "shop": "string", "x": "float", "y": "int"}
    assert (result.spec.source.sheet, len(result.rows)) == ("data", 20)


NESTED = [
    {"n": 2**53 + 1, "shop": {"city": "Köln"}, "tags": ["a"]},
    {"n": None, "shop": None, "tags": []},
]


def avro(rows, codec="snappy"):
    shop = {"type": "record", "name": "Shop", "fields": [{"name": "city", "type": "string"}]}
    kinds = {
        "n": ["null", "long"],
        "shop": ["null", shop],
        "tags": {"type": "array", "items": "string"},
    }
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    fastavro.writer(
        out := io.BytesIO(), {"type": "record", "name": "Row", "fields": fields}, rows, codec
    )
    return out.getvalue()


def orc(rows):
    pyarrow.orc.write_table(pa.Table.from_pylist(rows), out := io.BytesIO(), compression="zlib")
    return out.getvalue()


def arrow(rows, new=pa.ipc.new_file):
    table = pa.Table.from_pylist(rows)
    with new(out := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, 300)
    return out.getvalue()


WRITERS = [
    avro,
    lambda rows: avro(rows, "zstandard"),
    orc,
    arrow,
    lambda rows: arrow(rows, pa.ipc.new_stream),
]


@pytest.mark.parametrize("write", WRITERS)
def test_a_file_is_known_by_its_contents_and_refused_when_cut_off(read_text, write):
    columns, data = {"n": "int", "shop.city": "string", "tags": "list<string>"}, write(NESTED * 400)
    result = read_text(data, columns, "000000_0")
    assert [list(row.values()) for row in result.rows] == [
        [2**53 + 1, "Köln", ["a"]],
        [None, None, []],
    ] * 400
    assert result.lines == list(range(1, 801))
    with pytest.raises(DataError, match="cut off"):
        read_text(data[:-30], columns, "000000_0")
    with pytest.raises(DataError, match="no column 'm'"):
        read_text(data, {"m": "int"}, "000000_0")


def test_one_odd_avro_value_costs_at_most_its_row(tmp_path):
    def record(name, **kinds):
        fields = [{"name": key, "type": kind} for key, kind in kinds.items()]
        return {"type": "record", "name": name, "fields": fields}

    def logical(name, kind="long"):
        return {"type": kind, "logicalType": name}

    schema = record(
        "Row",
        at=["null", logical("timestamp-millis")],
        fine=logical("timestamp-nanos"),
        day=logical("date", "int"),
        key=logical("uuid", "string"),
        paid=[record("Card", last="string"), record("Cash", till="int", on=logical("date", "int"))],
        again=["null", "Cash"],
    )
    row = {
        "at": 1000,
        "fine": 2 * 10**9,
        "day": 1,
        "key": "",
        "paid": {"last": "0042"},
        "again": None,
    }
    cash = {"till": 3, "on": 2**31 - 1}
    rows = [row, row | {"paid": cash, "again": cash}, row | {"at": 2**62}]
    with open(path := tmp_path / "a.avro", "wb") as file:
        fastavro.writer(file, schema, rows)
    columns = {"fine": "timestamp", "day": "string", "key": "string"}
    columns |= {"paid.last": "string", "paid.till": "int"}
    second = dt.datetime(1970, 1, 1, 0, 0, 2, tzinfo=dt.UTC)
    assert [tuple(each.values()) for each in read_path(path, columns).rows[:2]] == [
        (second, "1970-01-02", None, "0042", None),
        (second, "1970-01-02", None, None, 3),
    ]
    found = read_path(path, {"at": "timestamp"})
    assert (found.column("at"), list(found.reasons)) == ([second.replace(second=1)] * 2, [3])
