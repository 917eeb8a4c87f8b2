"""Prints plain tables on standard output."""

from collections.abc import Iterable, Sequence


def printable(text: object) -> str:
    """Data must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns are padded and never cut, so that ids can be copied and lines can be searched."""
    cells = [[printable(cell) for cell in row] for row in (head, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
