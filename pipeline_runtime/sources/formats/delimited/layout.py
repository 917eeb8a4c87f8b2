"""Works out a CSV file's delimiter, its header's line, and where each column is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from pipeline_runtime.errors import DataError
from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats import streams, table_rows
from pipeline_runtime.sources.formats.text import (
    ENCODING_FIX,
    HEAD_BYTES,
    TextFile,
    count_lines,
    last_line_end,
)
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.sources.pieces import Dots
from pipeline_runtime.spec.read_options import ReadOptions

DELIMITERS = (",", ";", "\t", "|", "\x01", " ")
_LINE = re.compile(rb"[^\r\n]+")
_LINE_END = re.compile(rb"\r\n?|\n|")
_QUOTED_COMMA = re.compile(rb'"[^"a-z\n,]{0,24}\d,\d[^"a-z\n]{0,24}"')
_COMMA = re.compile(rb",(?<=\d,)\d")
_HINT = " If the file has no header, set `source.header: false`; see also `source.delimiter`."


@dataclass(frozen=True)
class Record:
    cells: list[str]
    start: int
    end: int  # before its line end


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    places: dict[str, int]
    dots: Dots
    start: int = 0  # of the first row
    line: int = 1
    header: bytes = b""
    rows_above: tuple[int, ...] = ()  # the lines above the header that are no titles


def record_at(text: TextFile, head: bytes, start: int, delimiter: str) -> Record:
    mark = re.escape(delimiter.encode())
    padding = b"" if delimiter == " " else b" *"
    cell = re.compile(rb'(?:%b"((?:[^"]++|"")*+)")?([^%b\r\n]*)(%b?)' % (padding, mark, mark))
    line = _LINE.match(head, start)
    if line and b'"' not in line[0]:
        names.hold_to_limit(line[0].count(delimiter.encode()) + 1, text.file)
        cells, end = text.utf8(line[0]).split(delimiter.encode()), line.end()
    else:
        cells, end = [], start
        for found in cell.finditer(head, start):
            cells.append(text.utf8((found[1] or b"").replace(b'""', b'"') + found[2]))
            names.hold_to_limit(len(cells), text.file)
            end = found.end()
            if not found[3]:
                break
    return Record([each.decode(errors="replace") for each in cells], start, end)


def line_starts(head: bytes, start: int = 0) -> Iterator[int]:
    """Where the first lines that are not empty start."""
    return (line.start() for line in islice(_LINE.finditer(head, start), limits.TITLE_LINES + 1))


def whole_lines(text: TextFile) -> bytes:
    """The file's start, with at least its first two lines whole."""
    size = HEAD_BYTES
    head = text.head()
    while len(list(islice(line_starts(head), 3))) < 3 and size < limits.RECORD_BYTES:
        size *= 16
        longer = text.head(size) if len(head) > HEAD_BYTES // 8 else head
        if len(longer) == len(head):
            break
        head = longer
    text.hold_to_limit(head + b" ", 1, last_line_end)
    return head


def delimiters(given: str | None, head: bytes) -> list[str]:
    if given:
        return [given]
    return [each for each in DELIMITERS if each == "," or each.encode() in head]


def _dots(delimiter: str, head: bytes, start: int) -> Dots:
    if delimiter == ";":
        return "unsure"
    if delimiter == ",":
        has_commas = b'"' in head and _QUOTED_COMMA.search(head, start)
    else:
        has_commas = _COMMA.search(head, start)
    return "likely" if has_commas else "decimal"


def find(read_options: ReadOptions, text: TextFile) -> Layout | None:
    """None for a file with nothing in it."""
    head = whole_lines(text)
    if not head.strip(b" \t\r\n\x1a"):
        return None
    if head.startswith((b"\xd0\xcf\x11\xe0", b"%PDF")):
        raise DataError(f"{text.file.name}: {streams.DOCUMENT}")
    return (_with_header if read_options.source.header else _without_header)(
        read_options, text, head
    )


def _header(read_options: ReadOptions, text: TextFile, head: bytes) -> tuple[Record, str]:
    """The first line that names every wanted column, or else the one that names most."""
    needed = set(read_options.wanted) - {
        *names.from_path(read_options, text.file),
        *read_options.optional,
    }
    choices = delimiters(read_options.source.delimiter, head)
    best: tuple[tuple[int, int], Record, str] | None = None
    for start in line_starts(head):
        for delimiter in choices:
            record = record_at(text, head, start, delimiter)
            found = needed.intersection(names.candidates(read_options.columns, record.cells))
            if found == needed and (len(needed) > 1 or len(record.cells) > 1):
                if delimiter != " " or _next_is_as_wide(text, head, record, delimiter):
                    return record, delimiter
                continue
            score = (len(found), len(record.cells) if found and delimiter != " " else 0)
            if best is None or score > best[0]:
                best = score, record, delimiter
    if best is None:
        return record_at(text, head, 0, choices[0]), choices[0]
    return best[1:]


def _next_is_as_wide(text: TextFile, head: bytes, record: Record, delimiter: str) -> bool:
    start = next(line_starts(head, record.end), None)
    return start is None or len(record_at(text, head, start, delimiter).cells) == len(record.cells)


def _with_header(read_options: ReadOptions, text: TextFile, head: bytes) -> Layout:
    record, delimiter = _header(read_options, text, head)
    line = count_lines(head[: record.start]) + 1
    is_garbled = any("\ufffd" in cell for cell in record.cells)
    hint = f" The header is not valid text. {ENCODING_FIX}" if is_garbled else _HINT
    places = names.locate(read_options, record.cells, text.file, f", line {line}", hint)
    width = len(record.cells)
    rows_above = tuple(
        count_lines(head[:above]) + 1
        for above in takewhile(lambda start: start < record.start, line_starts(head))
        if table_rows.is_like_a_row(record_at(text, head, above, delimiter).cells, width)
    )
    if not record.cells[-1].strip() and not _next_is_as_wide(text, head, record, delimiter):
        width = max(at + 1 for at, cell in enumerate(record.cells) if cell.strip() or at == 0)
    start = _LINE_END.match(head, record.end).end()  # type: ignore[union-attr]
    return Layout(
        delimiter,
        width,
        places,
        _dots(delimiter, head, start),
        start,
        count_lines(head[:start]) + 1,
        text.utf8(head[record.start : record.end]),
        rows_above,
    )


def _without_header(read_options: ReadOptions, text: TextFile, head: bytes) -> Layout:
    """The file holds every declared column, or just the wanted ones, in the declared order."""
    in_path = names.from_path(read_options, text.file)
    every = list(read_options.columns)
    orders = [every, [name for name in every if name not in in_path]]
    orders.append([name for name in orders[1] if name in read_options.wanted])
    orders.append([name for name in orders[2] if name not in read_options.optional])
    if len(every) - len(read_options.wanted) > 1:
        orders.append([name for name in every if name != read_options.label])
    if read_options.source.escape == "backslash":
        head = re.sub(rb'(?s)\\.|"', b"_", head)
    starts = list(islice(line_starts(head), 20))
    best, seen = (0, ",", every), 0
    for delimiter in delimiters(read_options.source.delimiter, head):
        rows = [record_at(text, head, start, delimiter).cells for start in starts]
        seen = seen or len(rows[-1])
        for order in orders:
            fit = sum(len(row) >= len(order) and not any(row[len(order) :]) for row in rows)
            if fit > best[0] and (
                len(order) > 1 or delimiter == "," or read_options.source.delimiter
            ):
                best = fit, delimiter, order
        if best[0] * 2 > len(rows) and len(best[2]) > 1:
            break
    fit, delimiter, order = best
    if not fit:
        raise DataError(
            f"{text.file.name}, line 1: the rows have {seen} cells, but `columns` lists "
            f"{len(every)}. With `source.header: false` it must list every column, in order; "
            "see also `source.delimiter`."
        )
    places = {name: at for at, name in enumerate(order) if name in read_options.wanted}
    return Layout(delimiter, len(order), places, _dots(delimiter, head, 0))
