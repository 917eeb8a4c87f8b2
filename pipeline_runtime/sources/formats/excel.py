"""Reads a sheet of an Excel or OpenDocument workbook with calamine. A row's line is its number."""

import contextlib
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats import columnar, table_rows, workbook_xml
from pipeline_runtime.sources.formats.workbook_xml import Place
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.sources.parsing.arrow_types import as_text, from_python
from pipeline_runtime.sources.pieces import RawBatch, Span
from pipeline_runtime.spec.read_options import ReadOptions

Row = tuple[int, list[Any]]
_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d+)"')
_CELLS_AT_ONCE = 500_000
_NO_BREAK_SPACE = "\xa0"


def _hold_to_limits(data: bytes, file: InputFile) -> None:
    """A sheet is loaded whole, with room for every cell up to its last."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    archive, cells = zipfile.ZipFile(io.BytesIO(data)), 0
    for name in filter(re.compile(r"xl/worksheets/.*\.xml").fullmatch, archive.namelist()):
        if found := _EXTENT.search(archive.open(name).read(4096)):
            cells = max(cells, workbook_xml.column_number(found[1].decode()) * int(found[2]))
    size = sum(member.file_size for member in archive.infolist())
    if cells > limits.SHEET_CELLS or size > limits.WORKBOOK_BYTES:
        raise DataError(
            f"{file.name} is over the limit of {limits.SHEET_CELLS:,} cells in a sheet, or "
            f"{limits.WORKBOOK_BYTES >> 30} GiB unpacked. Clear stray cells, or save it as CSV."
        )


@contextlib.contextmanager
def _sheets(read_options: ReadOptions, file: InputFile) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """The file, and the sheets that may hold the rows: the one that the spec names, or all."""
    with columnar.opened(file, "a workbook", Exception) as stream:
        _hold_to_limits(data := stream.read(), file)
        book, wanted = CalamineWorkbook.from_filelike(io.BytesIO(data)), read_options.source.sheet
        chosen = [
            each.name
            for each in book.sheets_metadata
            if each.typ == SheetTypeEnum.WorkSheet
            and (each.name == wanted if wanted else each.visible == SheetVisibleEnum.Visible)
        ]
        if not chosen:
            shown = ", ".join(map(repr, book.sheet_names))
            raise DataError(f"{file.name} has the sheets {shown}. Name one in `source.sheet`.")
        yield data, {name: book.get_sheet_by_name(name) for name in chosen}


def _rows(sheet: Any, trim: bool = True) -> Iterator[Row]:
    """The rows from the first used column on. An empty cell is None."""
    for line, row in enumerate(sheet.iter_rows() if sheet.start else (), 1):
        yield line, [_cell(value, trim) for value in row]


def _cell(value: Any, trim: bool) -> Any:
    if isinstance(value, str):
        return (value.strip(" " + _NO_BREAK_SPACE) if trim else value) or None
    # A workbook has one kind of number, and shows a whole one without a fraction.
    return (
        int(value) if type(value) is float and value.is_integer() and abs(value) < 1e15 else value
    )


def _is_empty(cells: Sequence[Any]) -> bool:
    return cells.count(None) == len(cells)


def _texts(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in cells]


def _first_rows(sheet: Any) -> list[Row]:
    filled = ((line, _texts(cells)) for line, cells in _rows(sheet) if not _is_empty(cells))
    return list(islice(filled, limits.TITLE_LINES + 1))


def first_rows(read_options: ReadOptions, span: Span) -> dict[str, list[list[str]]]:
    """Of each sheet, for whoever must find the header without knowing the columns."""
    with _sheets(read_options, span.file) as (_, sheets):
        return {name: [row for _, row in _first_rows(sheet)] for name, sheet in sheets.items()}


def _header(
    read_options: ReadOptions, sheets: dict[str, Any], file: InputFile
) -> tuple[str, int] | None:
    """The sheet and the first row that name the most columns. None if all sheets are empty."""
    needed = set(read_options.wanted) - {
        *names.from_path(read_options, file),
        *read_options.optional,
    }
    best: dict[str, tuple[int, int]] = {}
    for name, sheet in sheets.items():
        if rows := _first_rows(sheet):
            best[name] = max(
                (len(needed.intersection(names.candidates(read_options.columns, cells))), -line)
                for line, cells in rows
            )
    fitting = [n for n in best if best[n][0] == len(needed) or not read_options.source.header]
    if len(fitting) > 1:
        raise DataError(
            f"{file.name}: the sheets {fitting[0]!r} and {fitting[1]!r} could both hold the rows. "
            "Name one in `source.sheet`."
        )
    chosen = max(best, key=lambda name: best[name][0], default=None)
    return None if chosen is None else (chosen, -best[chosen][1])


def _text(cell: Any, is_number: bool, decimal_mark: str | None) -> bytes | None:
    text = as_text(cell, decimal_mark if is_number else None)
    # Add an exponent, so that the dot in 1.234 is not read as a thousands separator.
    return text + b"e0" if text and is_number and type(cell) is float and b"e" not in text else text


def _column(cells: list[Any], read_options: ReadOptions, name: str) -> Any:
    kinds, kind = set(map(type, cells)) - {type(None)}, read_options.columns[name].type
    if kinds == {int, float} and kind != "string":
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    if len(kinds) == 1 and kind != "string":
        return from_python(cells, None)
    decimal = read_options.of_column(name).source.decimal
    texts = [_text(cell, kind in ("int", "float"), decimal) for cell in cells]
    return pa.array(texts, pa.binary()).cast(pa.string())


def _raw(rows: list[Row], places: dict[str, int], read_options: ReadOptions) -> RawBatch:
    columns = {
        n: _column([row[at] for _, row in rows], read_options, n) for n, at in places.items()
    }
    lines = np.array([line for line, _ in rows], np.int64)
    # Numbers that were typed as text may have decimal commas.
    return RawBatch(columns, lines, dots="likely", has_lookalikes=True)


class _AsShown:
    """Makes the rows below a header read as the sheet shows them."""

    def __init__(self, sheet: Any, header_line: int, code_formats: dict[Place, str]) -> None:
        self._left, self._code_formats = sheet.start[1], code_formats
        self._starting: dict[int, list[tuple[Place, Place]]] = {}
        for first, last in sheet.merged_cell_ranges or ():
            if first[0] >= header_line and 0 <= first[1] - self._left < sheet.width:
                self._starting.setdefault(first[0], []).append((first, last))
        self._open: list[tuple[range, int, Any]] = []  # a merged cell's columns, last row and value

    def __call__(self, row: Row) -> Row:
        (line, cells), at = row, row[0] - 1
        for column in range(len(cells)) if self._code_formats else ():
            code_format = self._code_formats.get((at, column + self._left))
            if code_format and type(cells[column]) is int and cells[column] >= 0:
                cells[column] = workbook_xml.shown(cells[column], code_format)
        for (_, first), (last_row, last) in self._starting.get(at, ()):
            columns = range(len(cells))[first - self._left : last - self._left + 1]
            # The title of a row of totals is often merged across, and must still be known as one.
            is_title = last_row == at and table_rows.is_totals(_texts(cells), line)
            self._open += [] if is_title else [(columns, last_row, cells[columns[0]])]
        self._open = [each for each in self._open if each[1] >= at]
        for columns, _, value in self._open:
            cells[columns.start : columns.stop] = [value] * len(columns)
        return line, cells


def _refuse_uncalculated(
    found: set[Place], names_at: dict[int, str], line: int, where: str
) -> None:
    if wanted := [place for place in found if place[0] >= line and place[1] in names_at]:
        row, column = min(wanted)
        raise DataError(
            f"{where}, row {row + 1}: column {names_at[column]!r} holds formulas that were never "
            "calculated. Open the workbook in a spreadsheet, recalculate it and save it."
        )


def read(read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
    with _sheets(read_options, span.file) as (data, sheets):
        if not (found := _header(read_options, sheets, span.file)):
            return
        sheet, line = sheets[found[0]], found[1] if read_options.source.header else 0
        rows, where = (
            _rows(sheet, read_options.source.trim),
            f", sheet {found[0]!r}, row {line or 1}",
        )
        above = list(islice(rows, line))
        header = above.pop()[1] if line else None
        listed = list(read_options.columns)[: sheet.width] if header is None else _texts(header)
        hint = " If the sheet has no header, set `source.header: false`; see also `source.sheet`."
        places = names.locate(read_options, listed, span.file, where, hint)
        details = workbook_xml.details(data, found[0])
        names_at = {at + sheet.start[1]: name for name, at in places.items()}
        _refuse_uncalculated(
            details.uncalculated, names_at, line, f"{span.file.name}, sheet {found[0]!r}"
        )
        texts = {at for at, name in names_at.items() if read_options.columns[name].type == "string"}
        codes = {place: each for place, each in details.code_formats.items() if place[1] in texts}
        rows = map(_AsShown(sheet, line, codes), rows)
        rejects: list[tuple[int, str | None, str]] = [
            (at, None, table_rows.ABOVE_HEADER)
            for at, cells in above
            if table_rows.is_like_a_row(_texts(cells), len(listed))
        ]
        # `predict` asks for only some columns, and must score every row, even an empty one.
        keep_empty = len(read_options.wanted) < len(read_options.columns)
        body = (row for row in rows if row[1] != header and (keep_empty or not _is_empty(row[1])))
        size = max(1, min(_CELLS_AT_ONCE, span.chunk_bytes // 8) // sheet.width)
        held = list(islice(body, size))
        while held:
            raw, (last, cells) = _raw(held, places, read_options), held[-1]
            raw.rejects, rejects = rejects, []
            if not (held := list(islice(body, size))) and table_rows.is_totals(_texts(cells), last):
                raw.rejects.append((last, None, table_rows.TOTALS))
            yield raw
