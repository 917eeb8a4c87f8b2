"""Turns an untidy chunk of CSV into one whose records all have the header's width."""

import codecs
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.formats.delimited.layout import Layout
from pipeline_runtime.sources.formats.delimited.quotes import (
    QUOTE,
    SPACE,
    Codes,
    Offsets,
    Quoting,
    before_spaces,
)
from pipeline_runtime.sources.formats.text import CR, LF, count_lines

Mask = NDArray[np.bool_]
_TAB = ord("\t")
_END_OF_FILE = 26  # Ctrl-Z, with which DOS programs end a file
_PART_BYTES = 1 << 20  # the working arrays are many times the size of the text


@dataclass(frozen=True)
class Tidy:
    data: bytes
    lines: Offsets
    rejects: list[tuple[int, str | None, str]]


def _covered(size: int, starts: Offsets, ends: Offsets) -> Mask:
    """A mask of the ranges, which must not overlap."""
    steps = np.zeros(size + 1, np.int8)
    filled = ends > starts
    steps[starts[filled]] = 1
    steps[ends[filled]] -= 1
    return np.cumsum(steps[:-1], dtype=np.int8).view(np.bool_)


class _Chunk:
    """The records of a chunk that ends with a line end."""

    def __init__(self, data: bytes, line: int, quoting: Quoting, name: str) -> None:
        self.codes = codes = np.frombuffer(data, np.uint8)
        self._line, self._name = line, name
        breaks = codes == LF
        if b"\r" in data:
            breaks[:-1] |= (codes[:-1] == CR) & ~breaks[1:]
        self._breaks = np.flatnonzero(breaks)
        is_mark = codes == quoting.delimiter
        self.opens = np.empty(0, np.int64)
        ends = self._breaks
        if b'"' in data:
            self.opens, closes = quoting.quoted(codes)
            self._refuse_runaway_quotes(closes, quoting)
            outside = ~_covered(len(codes), self.opens, closes)
            ends = ends[outside[ends]]
            is_mark &= outside
        self.marks = np.flatnonzero(is_mark)
        self.nexts = ends + 1
        self.starts = np.concatenate([[0], self.nexts[:-1]])
        self.ends = ends - ((ends > self.starts) & (codes[ends - 1] == CR))
        self.first_mark = np.searchsorted(self.marks, self.starts)
        self.widths = np.diff(self.first_mark, append=len(self.marks)) + 1
        self.lines = self.line_of(self.starts)

    def line_of(self, offsets: Offsets) -> Offsets:
        return self._line + np.searchsorted(self._breaks, offsets)

    def refuse(self, line: int, cause: str) -> DataError:
        return DataError(f"{self._name}, line {line}: {cause}")

    def unclosed(self, line: int) -> DataError:
        return self.refuse(
            line,
            "a quote opens here and is not closed, so the rows after it can't be told apart. "
            'Close it, or write a quote inside a quoted cell as two ("").',
        )

    def _refuse_runaway_quotes(self, closes: Offsets, quoting: Quoting) -> None:
        # A stray quote is "closed" by the next cell's opening one, which has text after it.
        opens = self.opens[: len(closes)]
        after = self.codes[closes]
        odd = np.flatnonzero(~quoting.is_edge(after) & (after != SPACE))
        runaway = odd[self.line_of(opens[odd]) != self.line_of(closes[odd])]
        if len(runaway) or len(opens) < len(self.opens):
            at = runaway[0] if len(runaway) else -1
            raise self.unclosed(int(self.line_of(self.opens[at])))

    def is_empty(self, starts: Offsets, ends: Offsets, delimiter: int) -> Mask:
        """Which ranges hold nothing but delimiters, spaces and empty quotes."""
        if not len(starts):
            return np.zeros(0, np.bool_)
        filler = np.zeros(256, np.bool_)
        filler[[delimiter, SPACE, _TAB, _END_OF_FILE, QUOTE]] = True
        empty = starts >= ends
        unsure = np.flatnonzero(~empty & filler[self.codes[starts]] & filler[self.codes[ends - 1]])
        if len(unsure):
            content = ~filler[self.codes]
            content[self.opens] = True  # only a cell with something in it is listed there
            bounds = np.column_stack([starts[unsure], ends[unsure]]).ravel()
            empty[unsure] = ~np.logical_or.reduceat(content, bounds)[0::2]
        return empty


def _repeated_headers(chunk: _Chunk, layout: Layout) -> Mask:
    found = np.zeros(len(chunk.starts), np.bool_)
    header: Codes = np.frombuffer(layout.header, np.uint8)
    for prefix in (b"", codecs.BOM_UTF8) if layout.header else ():
        whole = np.concatenate([np.frombuffer(prefix, np.uint8), header])
        alike = np.flatnonzero(chunk.ends - chunk.starts == len(whole))
        if not len(alike):
            continue
        rows = np.lib.stride_tricks.sliding_window_view(chunk.codes, len(whole))[
            chunk.starts[alike]
        ]
        same = (rows == whole).all(axis=1)
        found[alike[same]] = True
        others = np.flatnonzero(~same & (rows.sum(axis=1) == whole.sum()))
        mark = layout.delimiter.encode()
        for at in others[(np.sort(rows[others]) == np.sort(whole)).all(axis=1)]:
            cells = rows[at].tobytes().removeprefix(prefix).split(mark)
            if len(cells) > 2 and sorted(cells) == sorted(layout.header.split(mark)):
                raise chunk.refuse(
                    chunk.lines[alike[at]],
                    "the header comes again with its columns in another order. "
                    "Keep the joined files apart, and match them all with `source.path`.",
                )
    return found


def tidy(
    data: bytes, line: int, layout: Layout, quoting: Quoting, name: str, keep_empty: bool
) -> Tidy:
    """Drop blank rows and repeated headers, and reject rows of another width.

    With `keep_empty`, a row of the right width stays even if all its cells are empty.
    """
    parts, start, size = [], 0, _PART_BYTES
    while start < len(data):
        part = data[start : start + size]
        end = len(part) if start + size >= len(data) else quoting.last_end(part)
        if end:
            parts.append(_tidy_part(part[:end], line, layout, quoting, name, keep_empty))
            start, line = start + end, line + count_lines(part[:end])
        size = _PART_BYTES if end else 4 * size
    return Tidy(
        b"".join(part.data for part in parts),
        np.concatenate([part.lines for part in parts]),
        [reject for part in parts for reject in part.rejects],
    )


def _tidy_part(
    data: bytes, line: int, layout: Layout, quoting: Quoting, name: str, keep_empty: bool
) -> Tidy:
    chunk = _Chunk(data if data.endswith(b"\n") else data + b"\n", line, quoting, name)
    codes, width = chunk.codes, layout.width
    skipped = chunk.is_empty(chunk.starts, chunk.ends, quoting.delimiter)
    if keep_empty:
        skipped &= (chunk.widths != width) | (chunk.starts == chunk.ends)
    skipped |= _repeated_headers(chunk, layout)

    long = np.flatnonzero((chunk.widths > width) & ~skipped)
    surplus = chunk.marks[chunk.first_mark[long] + width - 1]
    harmless = chunk.is_empty(surplus, chunk.ends[long], quoting.delimiter)
    ragged = (chunk.widths != width) & ~skipped
    ragged[long[harmless]] = False
    if (swallowed := ragged & (chunk.line_of(chunk.ends) > chunk.lines)).any():
        raise chunk.unclosed(int(chunk.lines[swallowed][0]))

    dropped = skipped | ragged
    cuts = [
        (chunk.starts[dropped], chunk.nexts[dropped]),
        (surplus[harmless], chunk.ends[long[harmless]]),
    ]
    if quoting.padded and b' "' in data:
        cuts.append(_padding(codes, chunk.opens, quoting))
    if cuts := [(starts, ends) for starts, ends in cuts if (ends > starts).any()]:
        codes = codes[~np.logical_or.reduce([_covered(len(codes), *cut) for cut in cuts])]
    rejects: list[tuple[int, str | None, str]] = [
        (at, None, f"the row has {count} {'cell' if count == 1 else 'cells'}, not {width}")
        for at, count in zip(
            chunk.lines[ragged].tolist(), chunk.widths[ragged].tolist(), strict=True
        )
    ]
    return Tidy(codes.tobytes(), chunk.lines[~dropped], rejects)


def _padding(codes: Codes, opens: Offsets, quoting: Quoting) -> tuple[Offsets, Offsets]:
    """The spaces before opening quotes, which Arrow would take for the start of bare text."""
    quotes = np.flatnonzero((codes[1:] == QUOTE) & (codes[:-1] == SPACE)) + 1
    quotes = quotes[quoting.starts_cell(codes, quotes)]
    closes = quoting.quoted(codes)[1]
    quotes = quotes[np.searchsorted(opens, quotes) == np.searchsorted(closes, quotes, "right")]
    return before_spaces(codes, quotes), quotes
