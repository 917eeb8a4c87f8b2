"""Rows that people put around a table, in a CSV file or a sheet."""

import re
from collections.abc import Sequence

TOTALS = "the last row is a row of totals"
ABOVE_HEADER = "the line is above the header, but looks like a row; move the header to the top"
_TOTALS = re.compile(r'"?(?:(?:grand )?totals?|sum|summe|gesamt|totaal|totale):?"?', re.IGNORECASE)
_WORD = re.compile(r"[A-Za-z]{2}")
_DIGIT = re.compile(r"\d")


def is_like_a_row(cells: Sequence[str], width: int) -> bool:
    return len(cells) == width > 2 and sum(bool(_DIGIT.search(cell)) for cell in cells) * 2 >= width


def is_totals(cells: Sequence[str], line: int) -> bool:
    filled = [cell for cell in cells if cell]
    is_figures = len(filled) > 1 and not _WORD.search(" ".join(filled[1:]))
    return is_figures and line > 3 and bool(_TOTALS.fullmatch(filled[0]))
