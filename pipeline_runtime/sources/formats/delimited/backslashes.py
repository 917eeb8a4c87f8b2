r"""Spark and MySQL write a quote inside a quoted cell as \" where the standard has two quotes."""

import functools
import re

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.formats.delimited.quotes import Quoting
from pipeline_runtime.sources.formats.text import TextFile
from pipeline_runtime.sources.pieces import Span

_DOUBLED = rb'"(?:[^"]++|"")*+"'  # a quoted cell whose own quotes are doubled
_ESCAPED = rb'"(?:[^"\\]++|\\.)*+"'  # one whose own quotes follow a backslash
_ESCAPE = re.compile(rb'\\([\\"])')
_STEP = 1 << 20  # bytes read at once
_LOOK_AHEAD = 1 << 18  # a cell open for longer was not just cut by a chunk's end


def _may_have(data: bytes) -> bool:
    return b"\\" in data and b'\\"' in data


def _records(quoted: bytes, delimiter: int) -> re.Pattern[bytes]:
    mark = re.escape(bytes([delimiter]))
    cell = rb'(?: *%b *|(?!")[^%b\r\n]*+)' % (quoted, mark)
    return re.compile(rb"(?:%b(?:%b%b)*+[\r\n])*+" % (cell, mark, cell), re.DOTALL)


@functools.lru_cache(256)
def are_used(file: InputFile, encoding: str | None, start: int, quoting: Quoting) -> bool:
    """Whether the file stays well formed for longer with backslashes than without."""
    grammars = [_records(each, quoting.delimiter) for each in (_DOUBLED, _ESCAPED)]

    def reach(data: bytes) -> list[int]:
        return [each.match(data).end() for each in grammars]  # type: ignore[union-attr]

    held = b""
    try:
        for chunk, _ in TextFile(file, encoding).chunks(Span(file, start, chunk_bytes=_STEP), len):
            held += chunk
            doubled, escaped = reach(held) if _may_have(held) else [quoting.last_end(held)] * 2
            if len(held) - min(doubled, escaped) > _LOOK_AHEAD:  # not just cut by the chunk's end
                return escaped > doubled
            held = held[min(doubled, escaped) :]
    except DataError:
        return False  # the reader will come to the damage, and say where it is
    doubled, escaped = reach(held + b"\n")
    return escaped > doubled


def masked(data: bytes) -> bytes:
    """Text of the same length, whose records end where the data's do."""
    return data.replace(b"\\\\", b"__").replace(b'\\"', b"__")


def doubled(data: bytes, delimiter: int) -> bytes:
    """The data in the standard form. A backslash outside quotes is left alone."""
    cell = re.compile(rb"(?<![^%b\r\n ])%b" % (re.escape(bytes([delimiter])), _ESCAPED), re.DOTALL)

    def rewritten(found: re.Match[bytes]) -> bytes:
        return _ESCAPE.sub(lambda each: b'""' if each[1] == b'"' else b"\\", found[0])

    return cell.sub(rewritten, data)
