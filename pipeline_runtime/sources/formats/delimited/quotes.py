"""Finds which bytes of CSV text are inside quotes, without visiting them one by one.

A quote opens a cell only at the cell's start, as in Arrow and Python's `csv`. So a run of quotes
of even length changes nothing, an odd run at a cell's start flips the state, and an odd run
elsewhere always leaves the text outside quotes. The last rule lets a scan start near the end.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline_runtime.sources.formats.text import CR, LF, last_line_end

QUOTE = ord('"')
SPACE = ord(" ")
Offsets = NDArray[np.int64]
Codes = NDArray[np.uint8]


def runs(codes: Codes, code: int) -> tuple[Offsets, Offsets]:
    """Where each run of one byte starts, and the offset after it."""
    edges = np.flatnonzero(np.diff(codes == code, prepend=False, append=False))
    return edges[0::2], edges[1::2]


def before_spaces(codes: Codes, offsets: Offsets) -> Offsets:
    """Each offset, moved back over the spaces that come just before it."""
    padded = (offsets > 0) & (codes[offsets - 1] == SPACE)
    if not padded.any():
        return offsets
    starts, ends = runs(codes, SPACE)
    moved = offsets.copy()
    moved[padded] = starts[np.searchsorted(ends, offsets[padded])]
    return moved


@dataclass(frozen=True)
class Quoting:
    delimiter: int
    padded: bool  # spaces may come between a delimiter and an opening quote

    def is_edge(self, codes: Codes) -> NDArray[np.bool_]:
        return (codes == self.delimiter) | (codes == LF) | (codes == CR)

    def starts_cell(self, codes: Codes, offsets: Offsets) -> NDArray[np.bool_]:
        offsets = before_spaces(codes, offsets) if self.padded else offsets
        return (offsets == 0) | self.is_edge(codes[offsets - 1])

    def _states(self, codes: Codes) -> tuple[Offsets, Offsets, NDArray[np.bool_], Offsets]:
        """The odd runs, whether each leaves the text inside quotes, and those that can't."""
        starts, ends = runs(codes, QUOTE)
        odd = (ends - starts) & 1 == 1
        starts, ends = starts[odd], ends[odd]
        flips = self.starts_cell(codes, starts)
        count = np.cumsum(flips)
        inside = np.equal((count - np.maximum.accumulate(np.where(flips, 0, count))) & 1, 1)
        return starts, ends, inside, starts[~flips]

    def quoted(self, codes: Codes) -> tuple[Offsets, Offsets]:
        """Where quoted cells open, and the offset after each close. The last may not close."""
        starts, ends, inside, _ = self._states(codes)
        return starts[inside], ends[1:][inside[:-1]]

    def last_end(self, data: bytes) -> int:
        """The offset after the last whole record of data that starts with one, or 0."""
        last_quote = data.rfind(b'"')
        if last_quote < 0:
            return last_line_end(data)
        codes, reach = np.frombuffer(data, np.uint8), 1 << 12
        while True:
            # A window starts after a line end, so that no run of quotes or spaces is cut.
            start = last_line_end(data, 0, max(0, last_quote - reach))
            starts, ends, inside, certain = self._states(codes[start : last_quote + 1])
            if start == 0 or len(certain):
                known = 0 if start == 0 else start + int(certain[0])
                opens, closes = start + starts[inside], start + ends[1:][inside[:-1]]
                if end := _last_outside(data, known, opens, closes):
                    return end
            if start == 0:
                return 0
            reach = 8 * (last_quote - start + 1)


def _last_outside(data: bytes, known: int, opens: Offsets, closes: Offsets) -> int:
    if len(closes) == len(opens):
        tail = max(known, int(closes[-1]) if len(closes) else 0)
        if end := last_line_end(data, tail):
            return end
    if not len(opens) or opens[-1] <= known:
        return 0
    codes = np.frombuffer(data, np.uint8)[known : opens[-1]]
    ends = known + np.flatnonzero((codes == LF) | (codes == CR))
    outside = ends[np.searchsorted(opens, ends) == np.searchsorted(closes, ends, "right")]
    return int(outside[-1]) + 1 if len(outside) else 0
