"""Finds a CSV file's header when no column's name is known yet."""

import re
from collections import Counter

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.formats.delimited import layout
from pipeline_runtime.sources.formats.text import TextFile
from pipeline_runtime.sources.parsing import names

# The columns' names, and whether the file gives them. Unnamed columns have the name "".
Header = tuple[list[str], bool]
_NUMBER = re.compile(r"\s*[-+]?[\d.,:/-]*\d\s*")


def _rows(text: TextFile, head: bytes, delimiter: str) -> list[list[str]]:
    rows, end = [], 0
    for start in layout.line_starts(head):
        if start >= end:  # an earlier start lies inside a quoted cell
            record = layout.record_at(text, head, start, delimiter)
            end = record.end
            if any(cell.strip() for cell in record.cells):
                rows.append([cell.strip() for cell in record.cells])
    return rows


def _fit(rows: list[list[str]], label: str) -> tuple[bool, bool, float, int]:
    width, count = Counter(map(len, rows)).most_common(1)[0]
    has_label = any(len(row) > 1 and names.candidates([label], row) for row in rows)
    return has_label, width > 1, round(count / len(rows), 1), width


def of_sheets(
    file: InputFile, sheets: dict[str, list[list[str]]], label: str
) -> tuple[str, Header]:
    """The first sheet that names the label, or else the first that has rows."""
    if not (filled := [name for name, rows in sheets.items() if rows]):
        raise DataError(f"{file.name} is empty. Give a file that has rows.")
    chosen = max(filled, key=lambda name: _fit(sheets[name], label)[0])
    return chosen, _among(sheets[chosen], label)


def of_text(file: InputFile, label: str, encoding: str | None) -> tuple[str, Header]:
    """The delimiter that fits best, and the header."""
    text = TextFile(file, encoding)
    head = layout.whole_lines(text)
    options = {
        each: _rows(text, head, each) for each in layout.delimiters(None, head) if each != " "
    }
    if not options[","]:
        raise DataError(f"{file.name} is empty. Give a file that has rows.")
    chosen = max(filter(options.get, options), key=lambda each: _fit(options[each], label))
    return chosen, _among(options[chosen], label)


def _among(rows: list[list[str]], label: str) -> Header:
    width = _fit(rows, label)[-1]
    for at, row in enumerate(rows):
        is_wide = sum(map(bool, row)) > 1 and len(row) >= width - 1
        if is_wide and names.candidates([label], row):
            below = [each for each in rows[at + 1 : at + 3] if any(each)]
            # A title may name the label too, but is followed by the real header.
            if not any(each != row and label in each for each in below):
                return row, True
    first = next(
        (row for row in rows if len(row) == width and sum(map(bool, row)) * 2 > width), rows[0]
    )
    if any(_NUMBER.fullmatch(cell) for cell in first):
        return [f"column_{at + 1}" for at in range(width)], False
    return first, True
