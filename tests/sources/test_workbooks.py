"""A workbook is read as its sheet shows it."""

import io
import re
import zipfile

import pytest
import xlsxwriter

from pipeline_runtime.errors import DataError


def workbook(fill, corner=(0, 0)):
    """`fill` is given the second sheet, which has the header `a`, `b`, and a maker of formats."""
    with xlsxwriter.Workbook(out := io.BytesIO()) as book:
        book.add_worksheet("notes").write_formula(0, 0, "=1+1")
        sheet = book.add_worksheet("data")
        sheet.write_row(*corner, ["a", "b"])
        fill(sheet, lambda text: book.add_format({"num_format": text}))
    return out.getvalue()


def test_merged_cells_all_have_the_value(read_text):
    def fill(sheet, _):
        sheet.merge_range("B1:C1", "Sales by region")
        sheet.merge_range("B3:B5", "north")
        sheet.merge_range("B6:B7", "south")
        sheet.write_column("C3", [1, 2, 3, 4, 5, 6])

    result = read_text(workbook(fill, (1, 1)), {"a": "string", "b": "int"}, "a.xlsx", piece_bytes=8)
    assert result.column("a") == ["north"] * 3 + ["south"] * 2 + [None]


def test_a_merged_title_of_totals_is_still_known(read_text):
    def fill(sheet, _):
        sheet.write_column("C1", ["c", 1, 2, 3, 6])
        sheet.merge_range("A2:B4", "x")
        sheet.merge_range("A5:B5", "Total")

    result = read_text(workbook(fill), {"b": "string", "c": "int"}, "a.xlsx")
    assert (result.column("b"), list(result.reasons)) == (["x"] * 3, [5])


def test_a_code_keeps_the_zeros_that_its_format_shows(read_text):
    codes = [(2134, "00000"), (123456, "00000"), (21340001, "00000\\-0000"), (7, '"ID"000')]
    codes += [(12, "0.00"), (1200, "#,##0"), (5, "0")]

    def fill(sheet, style):
        for row, (number, code_format) in enumerate(codes, 1):
            sheet.write_row(row, 1, [number, number], style(code_format))

    result = read_text(workbook(fill, (0, 1)), {"a": "string", "b": "int"}, "a.xlsx")
    assert result.column("a") == ["02134", "123456", "02134-0001", "ID007", "12", "1200", "5"]
    assert result.column("b") == [number for number, _ in codes]


def formulas(*results):
    def fill(sheet, _):
        for row, result in enumerate(results, 1):
            sheet.write(row, 0, row)
            sheet.write_formula(row, 1, f"=A{row + 1}-1", None, result)

    return workbook(fill)


def edited(data, pattern, replacement):
    with (
        zipfile.ZipFile(out := io.BytesIO(), "w") as copy,
        zipfile.ZipFile(io.BytesIO(data)) as book,
    ):
        for name in book.namelist():
            copy.writestr(name, re.sub(pattern, replacement, book.read(name)))
    return out.getvalue()


def test_formulas_that_were_never_calculated_are_refused(read_text):
    def read(data, *names):
        return read_text(data, dict.fromkeys(names, "int"), "a.xlsx").column(names[-1])

    saved_by_excel = edited(formulas(0, 0), b' fullCalcOnLoad="1"', b"")
    for data in (formulas(0, 0), edited(saved_by_excel, b"</f><v>0</v>", b"</f><v/>")):
        with pytest.raises(DataError, match=r"row 2: column 'b' holds formulas that were never"):
            read(data, "a", "b")
        assert read(data, "a") == [1, 2]
    assert read(formulas(0, 1), "a", "b") == [0, 1]
    assert read(saved_by_excel, "a", "b") == [0, 0]


def test_a_row_above_the_header_is_rejected_and_counted(read_text):
    def fill(sheet, _):
        sheet.write_row("A1", [1, 2, 3])
        sheet.write_row("A3", [4, 5, 6])

    result = read_text(workbook(fill, (1, 0)), {"a": "int", "b": "int"}, "a.xlsx")
    assert (result.rows, list(result.reasons)) == ([{"a": 4, "b": 5}], [1])
