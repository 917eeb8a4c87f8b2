"""A text file as UTF-8 chunks of whole records, each with its line number."""

import codecs
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats import streams
from pipeline_runtime.sources.parsing.strings import is_utf8
from pipeline_runtime.sources.pieces import Span

LF = ord("\n")
CR = ord("\r")
HEAD_BYTES = 1 << 18
# UTF-32's marks come first, since one of them begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_ONE_BYTE = re.compile(r"utf-8|ascii|iso8859|cp125|cp437|cp85|mac-|koi8")
ENCODING_FIX = "Name its encoding in `source.encoding`, or with --encoding for `headrace init`."
_SLICE = 1 << 18  # comparisons of this size stay in the processor's cache


def count_lines(data: bytes) -> int:
    """How many line ends (LF, CR LF or CR) the data holds."""
    codes, has_cr, count = np.frombuffer(data, np.uint8), b"\r" in data, 0
    for at in range(0, len(codes), _SLICE):
        part = codes[at : at + _SLICE + 1]
        feeds = part == LF
        count += int(np.count_nonzero(feeds[:_SLICE]))
        if has_cr:
            count += int(np.count_nonzero((part[:-1] == CR) & ~feeds[1:]))
    return count + data.endswith(b"\r")


def last_line_end(data: bytes, start: int = 0, end: int | None = None) -> int:
    """The offset after the last line end, or 0. A final CR does not count: its LF may follow."""
    end = len(data) if end is None else end
    feed = data.rfind(b"\n", start, end)
    return max(feed, data.rfind(b"\r", max(feed, start), min(end, len(data) - 1))) + 1


def marked_encoding(head: bytes) -> tuple[bytes, str | None]:
    """The byte order mark that the data begins with, and the encoding that it stands for."""
    return next(
        ((mark, name) for mark, name in _MARKS.items() if head.startswith(mark)), (b"", None)
    )


def is_unmarked_wide(head: bytes) -> bool:
    """Whether it begins as UTF-16 or UTF-32 does: with zeros beside an ASCII character."""
    return b"\0" in head[:2] and not marked_encoding(head)[1]


def lines_beyond_ascii(file: InputFile) -> Iterator[tuple[int, bytes]]:
    """Each with its number."""
    for chunk, first in TextFile(file, "utf-8").chunks(
        Span(file, chunk_bytes=_SLICE), last_line_end
    ):
        if not chunk.isascii():
            numbered = enumerate(chunk.splitlines(), first)
            yield from ((number, line) for number, line in numbered if not line.isascii())


@functools.lru_cache(256)
def _require_utf8(file: InputFile) -> None:
    """One invalid line is a damaged row. If the next beyond ASCII is too, the file is not UTF-8."""
    lines = list(islice(lines_beyond_ascii(file), 2))
    if len(lines) == 2 and not any(is_utf8(line) for _, line in lines):
        raise DataError(f"{file.name}, line {lines[0][0]}: the text is not UTF-8. {ENCODING_FIX}")


class TextFile:
    """Offsets are the file's own where it can be cut, and those of its UTF-8 form elsewhere."""

    def __init__(self, file: InputFile, encoding: str | None) -> None:
        self.file = file
        self._head = streams.head(file, HEAD_BYTES)
        mark, marked = marked_encoding(self._head)
        self._mark, self._is_assumed = len(mark), not (marked or encoding)
        if self._is_assumed and is_unmarked_wide(self._head):
            raise DataError(f"{file.name}, line 1: the text is not UTF-8. {ENCODING_FIX}")
        self._encoding = codecs.lookup(marked or encoding or "utf-8").name.removesuffix("-sig")
        self._is_wide = not _ONE_BYTE.match(self._encoding)

    @property
    def can_be_cut(self) -> bool:
        return not self._is_wide and not streams.is_compressed(self.file)

    def head(self, size: int = HEAD_BYTES) -> bytes:
        """The first bytes after any byte order mark; `utf8` has yet to be applied."""
        data = (self._head if size == HEAD_BYTES else streams.head(self.file, size))[self._mark :]
        return data.decode(self._encoding, "ignore").encode() if self._is_wide else data

    def utf8(self, data: bytes) -> bytes:
        """Bytes that the encoding lacks stay invalid, so that their rows are rejected."""
        if self._is_wide or data.isascii():
            return data
        if self._encoding == "utf-8":
            if self._is_assumed and not is_utf8(data):
                _require_utf8(self.file)
            return data
        text = data.decode(self._encoding, "surrogateescape")
        return text.encode("utf-8", "surrogatepass")

    def is_last(self, span: Span) -> bool:
        return span.end is None or span.end + self._mark >= self.file.size

    def _bytes(self, span: Span) -> Iterator[bytes]:
        if self._is_wide:
            source = streams.chunks(self.file, span.chunk_bytes, self._mark)
            return streams.skipping(streams.recoded(source, self._encoding), span.start)
        end = None if span.end is None else span.end + self._mark
        return streams.chunks(self.file, span.chunk_bytes, span.start + self._mark, end)

    def chunks(self, span: Span, last_end: Callable[[bytes], int]) -> Iterator[tuple[bytes, int]]:
        """Chunks that end where `last_end` says that a record does, each with its first line."""
        line, held, next_look = span.line, b"", 0
        source = self._bytes(span)
        try:
            for data in source:
                held += data
                if span.end is not None and len(held) == span.end - span.start:
                    break  # the whole piece, which is known to end with a record
                if len(held) < next_look:
                    continue
                if end := last_end(held):
                    chunk, held = held[:end], held[end:]
                    self.hold_to_limit(chunk, line, last_end)
                    yield chunk, line
                    line += count_lines(chunk)
                self.hold_to_limit(held, line, last_end)
                # Looking through an ever longer record after every read would take too long.
                next_look = min(2 * len(held), limits.RECORD_BYTES + 1)
        except streams.BrokenStream as error:
            raise error.at(self.file, f"line {line + count_lines(held)}") from None
        if held:
            yield held, line

    def hold_to_limit(self, data: bytes, line: int, last_end: Callable[[bytes], int]) -> None:
        if len(data) > limits.RECORD_BYTES and not last_end(data[: limits.RECORD_BYTES]):
            raise DataError(
                f"{self.file.name}, line {line}: the record is over the limit of "
                f"{limits.RECORD_LIMIT}. Look there for a quote that is never closed, and check "
                "`source.format`."
            )

    def spans(self, body: Span, last_end: Callable[[bytes], int]) -> list[Span]:
        """Cut `body` into spans of about its `chunk_bytes`."""
        spans: list[Span] = []
        start = body.start
        # Small chunks stay in the processor's cache, and need no fresh memory.
        small = replace(body, chunk_bytes=min(body.chunk_bytes, _SLICE))
        for chunk, line in self.chunks(small, last_end):
            if spans and start + len(chunk) - spans[-1].start <= body.chunk_bytes:
                spans[-1] = replace(spans[-1], end=start + len(chunk))
            else:
                spans.append(Span(self.file, start, start + len(chunk), line))
            start += len(chunk)
        return spans
