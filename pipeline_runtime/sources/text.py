"""A text file as UTF-8 blocks of whole records, each with its line number."""

import codecs
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources import limits, streams
from pipeline_runtime.sources.pieces import Span

LF, CR = 10, 13
HEAD_BYTES = 1 << 18
GUESSED_WESTERN = (
    "Text that is not UTF-8 was read as Windows-1252. If its letters look wrong in "
    "`headrace preview`, set `source.encoding`; setting it to cp1252 ends this warning."
)

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_ONE_BYTE = re.compile(r"ascii|iso8859|cp125|cp437|cp85|mac-|koi8")
_HIGH_RUN = re.compile(rb"[\x80-\xff]+")
# What another code page's text looks like when it is taken for Windows-1252: long runs of accented
# letters (Cyrillic, Greek, CJK), unassigned or rare bytes, and signs in the middle of words.
_NOT_WESTERN = re.compile(
    rb"[\xc0-\xff]{4}|[\x81\x8d\x8f\x90\x9d\xfe\xff\x83\x88\x98]|[\x80-\xff]{7}"
    rb"|[A-Za-z][\x82\x84\x86\x87\x89\x8a\x8b\x8e\x9b\x9f\xa1-\xa9\xaf\xb1-\xb3\xb6\xb8\xb9\xbc-\xbf][a-z]"
)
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


def _marked_encoding(head: bytes) -> tuple[str | None, int]:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding, len(mark)
    start = head[:200]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) <= len(start) / 20:
        return ("utf-16-le" if odd > even else "utf-16-be"), 0
    return None, 0


@functools.lru_cache(256)
def _is_western(file: InputFile) -> bool:
    """Whether the file's first text beyond ASCII is Windows-1252 rather than UTF-8."""
    try:
        sample = next((c for c in streams.chunks(file, 4 << 20) if not c.isascii()), b"")
    except streams.BrokenStream:
        return False
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(sample)
    invalid = text.count("\ufffd")
    valid = len(text) - len(text.encode("ascii", "ignore")) - invalid
    if invalid <= 20 * valid:
        return False
    return len(_NOT_WESTERN.findall(sample)) * 50 < len(_HIGH_RUN.findall(sample))


class TextFile:
    """Offsets are the file's own where it can be cut, and those of its UTF-8 form elsewhere."""

    def __init__(self, file: InputFile, encoding: str | None) -> None:
        self.file = file
        self.warnings: set[str] = set()
        self._head = streams.head(file, HEAD_BYTES)
        marked, self._mark = _marked_encoding(self._head)
        declared = encoding and codecs.lookup(encoding).name.removesuffix("-sig")
        self._encoding = marked or declared
        self._is_wide = self._encoding not in (None, "utf-8") and not _ONE_BYTE.match(
            self._encoding or ""
        )

    @property
    def can_be_cut(self) -> bool:
        return not self._is_wide and not streams.is_compressed(self.file)

    def head(self, size: int = HEAD_BYTES) -> bytes:
        """The first bytes after any byte order mark; `utf8` has yet to be applied."""
        data = (self._head if size == HEAD_BYTES else streams.head(self.file, size))[self._mark :]
        return data.decode(str(self._encoding), "ignore").encode() if self._is_wide else data

    def utf8(self, data: bytes) -> bytes:
        """Bytes that the encoding lacks stay invalid, so that their rows are rejected."""
        if self._is_wide or self._encoding == "utf-8" or data.isascii():
            return data
        if self._encoding is None:
            if not _is_western(self.file):
                return data
            self.warnings.add(GUESSED_WESTERN)
        text = data.decode(self._encoding or "cp1252", "surrogateescape")
        return text.encode("utf-8", "surrogatepass")

    def is_last(self, span: Span) -> bool:
        return span.end is None or span.end + self._mark >= self.file.size

    def _chunks(self, span: Span) -> Iterator[bytes]:
        if self._is_wide:
            source = streams.chunks(self.file, span.block_bytes, self._mark)
            return streams.skipping(streams.recoded(source, str(self._encoding)), span.start)
        end = None if span.end is None else span.end + self._mark
        return streams.chunks(self.file, span.block_bytes, span.start + self._mark, end)

    def blocks(self, span: Span, last_end: Callable[[bytes], int]) -> Iterator[tuple[bytes, int]]:
        """Blocks that end where `last_end` says that a record does, each with its first line."""
        line, held, next_look = span.line, b"", 0
        source = self._chunks(span)
        try:
            for chunk in source:
                held += chunk
                if span.end is not None and len(held) == span.end - span.start:
                    break  # the whole piece, which is known to end with a record
                if len(held) < next_look:
                    continue
                if end := last_end(held):
                    block, held = held[:end], held[end:]
                    self.hold_to_limit(block, line, last_end)
                    yield block, line
                    line += count_lines(block)
                self.hold_to_limit(held, line, last_end)
                # Looking through an ever longer record after every chunk would take too long.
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
        """Cut `body` into spans of about its `block_bytes`."""
        spans: list[Span] = []
        start = body.start
        # Small blocks stay in the processor's cache, and need no fresh memory.
        small = replace(body, block_bytes=min(body.block_bytes, _SLICE))
        for block, line in self.blocks(small, last_end):
            if spans and start + len(block) - spans[-1].start <= body.block_bytes:
                spans[-1] = replace(spans[-1], end=start + len(block))
            else:
                spans.append(Span(self.file, start, start + len(block), line))
            start += len(block)
        return spans
