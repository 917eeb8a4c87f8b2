"""A text file as UTF-8 chunks of whole records, each with its line number."""

import codecs
import contextlib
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

_DETECTED = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# These are never assumed, only told from cp1252. A lone accent is too easily taken for them.
_OTHER_SCRIPTS, _WORD = ("cp1251", "cp932"), re.compile(rb"[\x80-\xff]{3}")
_ONE_BYTE = re.compile(r"utf-8|ascii|iso8859|cp125|cp437|cp85|mac-|koi8")
_NOT_PLAIN = re.compile(rb"[\0\x80-\xff]")
_BEYOND_ASCII = re.compile(rb"[\x80-\xff][^\r\n]{0,1000}")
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


def _detect(sample: bytes) -> str:
    import chardet

    choices = _DETECTED + _OTHER_SCRIPTS * bool(_WORD.search(sample))
    found = chardet.detect(sample, include_encodings=choices)
    return codecs.lookup(found["encoding"] or "utf-8").name


@functools.lru_cache(256)
def _first_encoding(file: InputFile) -> str:
    """That of the file's first text beyond ASCII, so that all its pieces agree."""
    with contextlib.suppress(streams.BrokenStream):  # the reader will say where the damage is
        for chunk in streams.chunks(file, 4 << 20):
            if not chunk.isascii() and (found := _BEYOND_ASCII.search(chunk)):
                before = chunk[: min(found.start(), 100)] if _WORD.search(found[0]) else b""
                return _detect(before + found[0] + b"\n" * (found.end() < len(chunk)))
    return "utf-8"


class TextFile:
    """Offsets are the file's own where it can be cut, and those of its UTF-8 form elsewhere."""

    def __init__(self, file: InputFile, encoding: str | None) -> None:
        self.file = file
        self.warnings: set[str] = set()
        self._head = streams.head(file, HEAD_BYTES)
        self._encoding = encoding and codecs.lookup(encoding).name
        # A byte order mark, or the zeros of UTF-16, show at once and overrule the spec.
        found = _detect(self._head[:1000]) if _NOT_PLAIN.search(self._head, 0, 2) else ""
        self._mark = len(codecs.BOM_UTF8) if found == "utf-8-sig" else 0
        if found.startswith(("utf-8-sig", "utf-16", "utf-32")):
            self._encoding = found
        self._encoding = self._encoding and self._encoding.removesuffix("-sig")
        self._is_wide = bool(self._encoding and not _ONE_BYTE.match(self._encoding))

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
            if _first_encoding(self.file) != "cp1252":
                return data
            self.warnings.add(GUESSED_WESTERN)
        text = data.decode(self._encoding or "cp1252", "surrogateescape")
        return text.encode("utf-8", "surrogatepass")

    def is_last(self, span: Span) -> bool:
        return span.end is None or span.end + self._mark >= self.file.size

    def _bytes(self, span: Span) -> Iterator[bytes]:
        if self._is_wide:
            source = streams.chunks(self.file, span.chunk_bytes, self._mark)
            return streams.skipping(streams.recoded(source, str(self._encoding)), span.start)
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
