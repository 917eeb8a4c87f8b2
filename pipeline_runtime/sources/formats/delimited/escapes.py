r"""`source.escape: backslash`: a delimiter or a line break in a cell has a backslash before it.

Redshift's UNLOAD and MySQL's INTO OUTFILE write that. PostgreSQL's COPY, ClickHouse and Hive write
\t and \n. Such cells are first put in quotes, which Arrow understands, and unescaped once parsed.
"""

import functools
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.formats.delimited.layout import Layout
from pipeline_runtime.sources.formats.text import TextFile, count_lines, last_line_end
from pipeline_runtime.sources.parsing.outcome import mask, whole
from pipeline_runtime.sources.pieces import Span

FIX = "Set `source.escape` to `backslash` if they are escapes, or to `none` if they are text."
_PAIR = re.compile(rb"\\(.)", re.DOTALL)
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"f": b"\f", b"0": b"\0"}
_NOT_A_NULL = re.compile(rb"\\(?!N)")
_QUOTED = re.compile(rb'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_PLAINLY_QUOTED = re.compile(rb'"[^"]*+"')


class UndeclaredEscapes(DataError):
    """The file seems to use backslashes as escapes, and the spec does not say."""


def _masked(data: bytes) -> bytes:
    return _PAIR.sub(b"__", data)


def last_end(data: bytes) -> int:
    return last_line_end(_masked(data))


def quoted(data: bytes, delimiter: str) -> bytes:
    """The same cells, still escaped, in standard CSV with the same line breaks."""
    cell = re.compile(
        rb'(?<![^%(edge)b])(?!\\N[%(edge)b])(?:"((?:[^"\\\r\n]++|\\.)*+)"(?![^%(edge)b])'
        rb'|(?=[^%(edge)b\\"]*+[\\"])(?:[^%(edge)b\\]++|\\.|\\\Z)++)'
        % {b"edge": re.escape(delimiter.encode()) + rb"\r\n"},
        re.DOTALL,
    )

    def rewritten(found: re.Match[bytes]) -> bytes:
        return b'"%b"' % (found[0] if found[1] is None else found[1]).replace(b'"', b'""')

    return cell.sub(rewritten, data) if b'"' in data or _NOT_A_NULL.search(data) else data


def unescaped(column: Any) -> Any:
    column = whole(column)
    if not (chosen := mask(pc.match_substring(column, "\\"))).any():
        return column
    cells = column.filter(chosen).cast(pa.binary()).to_pylist()
    plain = [_PAIR.sub(lambda pair: _LETTERS.get(pair[1], pair[1]), cell) for cell in cells]
    return pc.replace_with_mask(column, chosen, pa.array(plain, pa.binary()).cast(column.type))


def refuse_if_doubtful(data: bytes, delimiter: str, name: str, line: int) -> None:
    r"""Refuse cells without quotes whose every backslash is a usual escape, as in \\."""
    if not (first := _NOT_A_NULL.search(data)):
        return
    found = set(_PAIR.findall(_PLAINLY_QUOTED.sub(b"", data))) - {b"N"}
    usual = {b"\\", b"n", b"r", b"t"} if delimiter == "\t" else {b"\\"}
    if found and found <= usual:
        line += count_lines(data[: first.start()])
        raise UndeclaredEscapes(f"{name}, line {line}: backslashes look like escapes. {FIX}")


@functools.lru_cache(256)
def _first_escaped_line(
    text: tuple[Any, str | None], start: int, line: int, delimiter: str, width: int
) -> int | None:
    mark, body = delimiter.encode(), Span(text[0], start, line=line, chunk_bytes=1 << 20)
    escape = re.compile(rb"\\[%b\r\n]" % re.escape(mark))

    def ragged(data: bytes) -> int:
        return sum(row.count(mark) + 1 != width for row in data.splitlines() if row)

    for data, first in TextFile(*text).chunks(body, last_end):
        bare = _QUOTED.sub(b"", data) if b"\\" in data else b""
        if escape.search(bare) and ragged(_masked(bare)) < ragged(bare):
            found = escape.search(data)
            return first + count_lines(data[: found.start() if found else 0])
    return None


def refuse_if_used(text: TextFile, encoding: str | None, layout: Layout) -> None:
    """For a file with rows of the wrong width: refuse it if escapes would explain them."""
    try:
        place = (layout.start, layout.line, layout.delimiter, layout.width)
        line = _first_escaped_line((text.file, encoding), *place)
    except DataError:
        return  # the reader will come to the damage, and say where it is
    if line:
        raise UndeclaredEscapes(
            f"{text.file.name}, line {line}: rows have the wrong number of cells, and there are "
            f"backslashes before delimiters or line breaks. {FIX}"
        )
