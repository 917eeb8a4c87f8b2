"""Reads CSV with Arrow. A chunk takes the slower, tidying path only when it needs to."""

import codecs
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline_runtime.artifacts.rows import Guess
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.formats import table_rows
from pipeline_runtime.sources.formats.delimited import backslashes, escapes
from pipeline_runtime.sources.formats.delimited import layout as layouts
from pipeline_runtime.sources.formats.delimited.quotes import QUOTE, SPACE, Quoting
from pipeline_runtime.sources.formats.delimited.tidying import tidy
from pipeline_runtime.sources.formats.text import CR, TextFile, count_lines, last_line_end
from pipeline_runtime.sources.parsing.strings import has_lookalikes, is_utf8, without
from pipeline_runtime.sources.pieces import RawBatch, Span, numbered
from pipeline_runtime.spec.read_options import ReadOptions

_ARROW_READ = 1 << 20
_DIRECT = {"int": pa.int64(), "float": pa.float64(), "bool": pa.bool_()}
_TAIL_BYTES = 1 << 14
_NO_BREAK_SPACE = "\xa0"


class _Parser:
    def __init__(self, read_options: ReadOptions, text: TextFile, layout: layouts.Layout) -> None:
        source = read_options.source
        self._read_options, self._text, self._layout = read_options, text, layout
        is_padded = source.trim and layout.delimiter != " " and source.escape != "backslash"
        self.quoting = Quoting(ord(layout.delimiter), is_padded)
        self._escape = source.escape
        self._keys = {name: str(at) for name, at in layout.places.items()}
        # Arrow takes one list of nulls and one decimal mark for all columns.
        self._is_uniform = not read_options.own_keys
        self._nulls = ["", *source.null_values] if self._is_uniform else [""]
        kinds = {key: read_options.columns[name].type for name, key in self._keys.items()}
        is_plain = self._is_uniform and (source.decimal is not None or layout.dots == "decimal")
        self._direct = {
            key: _DIRECT[kind] for key, kind in kinds.items() if kind in _DIRECT and is_plain
        }

    def body(self, span: Span) -> Span:
        if span.end is not None:
            return span
        return replace(span, start=self._layout.start, line=self._layout.line)

    def _has_escapes(self, data: bytes) -> bool:
        place = (self._text.file, self._read_options.source.encoding, self._layout.start)
        is_possible = b"\\" in data and b'"' in data and (b"\\\\" in data or b'\\"' in data)
        return is_possible and not self._escape and backslashes.are_used(*place, self.quoting)

    def last_end(self, data: bytes) -> int:
        if self._escape == "backslash":
            return escapes.last_end(data)
        return self.quoting.last_end(backslashes.masked(data) if self._has_escapes(data) else data)

    def _arrow(self, data: bytes, types: dict[str, Any], text: Any, read_size: int) -> pa.Table:
        keys = list(self._keys.values()) or ["0"]
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=read_size,
                column_names=[str(at) for at in range(self._layout.width)],
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._layout.delimiter, newlines_in_values=b'"' in data
            ),
            pyarrow.csv.ConvertOptions(
                column_types={key: types.get(key, text) for key in keys},
                include_columns=keys,
                null_values=self._nulls,
                strings_can_be_null=True,
                check_utf8=False,
                decimal_point=self._read_options.source.decimal or ".",
            ),
        )

    def _table(self, data: bytes, text: Any) -> pa.Table | None:
        """Typed by Arrow if it can, else as text. None if the rows differ in width."""
        if data.startswith(codecs.BOM_UTF8):  # Arrow would drop it, but only where a piece starts
            data = b"\n" + data
        types, read_size = self._direct, _read_size(data)
        while True:
            try:
                return self._arrow(data, types, text, read_size)
            except pa.ArrowInvalid as error:
                if types and "conversion error" in str(error):
                    types = {}
                elif read_size <= len(data) and "straddl" in str(error):
                    read_size = len(data) + 1
                else:
                    return None

    def _is_tidy(self, data: bytes, table: pa.Table, lines: int, has_padding: bool) -> bool:
        if table.num_rows != lines or (has_padding and _has_padded_quote(data, self.quoting)):
            return False
        if b'"' in data and self.quoting.last_end(data + b"\n") <= len(data):
            return False
        is_text = all(pa.types.is_string(t) or pa.types.is_binary(t) for t in table.schema.types)
        if is_text and self._layout.header and self._may_repeat_header(data, table):
            return False
        return not _has_empty_row(table, has_padding or b"\t" in data or b"\x1a" in data)

    def _may_repeat_header(self, data: bytes, table: pa.Table) -> bool:
        cells = self._layout.header.replace(b'"', b"").split(self._layout.delimiter.encode())
        names = pa.array(cells, pa.binary())
        first = table.column(0).cast(pa.binary())
        return self._layout.header in data or pc.any(pc.is_in(first, names)).as_py()

    def parse(self, data: bytes, line: int) -> RawBatch:
        if has_escaped_quotes := self._has_escapes(data):
            data = backslashes.doubled(data, self.quoting.delimiter)
        is_ascii = data.isascii()
        if not is_ascii:
            data = self._text.utf8(data)
        if self._escape == "backslash":
            data = escapes.quoted(data, self._layout.delimiter)
        elif not (self._escape or has_escaped_quotes) and b"\\" in data:
            escapes.refuse_if_doubtful(data, self._layout.delimiter, self._text.file.name, line)
        text = pa.string() if is_ascii or is_utf8(data) else pa.binary()
        trims = self._read_options.source.trim and _has_padding(data, self.quoting, is_ascii)
        count = count_lines(data) + (not data.endswith((b"\n", b"\r")))
        raw = RawBatch({}, numbered(line, count), [], [], self._layout.dots, self._is_uniform)
        raw.has_lookalikes = not is_ascii and has_lookalikes(data)
        if not self._read_options.source.delimiter:
            raw.guesses = frozenset({Guess(topic="delimiter", value=self._layout.delimiter)})
        table = self._table(data, text)
        if table is None or not self._is_tidy(data, table, count, trims):
            # `predict` asks for only some columns, and must score every row, even an empty one.
            keep_empty = len(self._read_options.wanted) < len(self._read_options.columns)
            name = self._text.file.name
            tidied = tidy(data, line, self._layout, self.quoting, name, keep_empty)
            raw.lines, raw.rejects = tidied.lines, tidied.rejects
            if raw.rejects and not self._escape:
                escapes.refuse_if_used(self._text, self._read_options.source.encoding, self._layout)
            if table is None or tidied.data != data:
                table = self._table(b"\n" + tidied.data, text)
            if table is None or table.num_rows != len(raw.lines):
                raise DataError(f"{name}, from line {line}: not CSV text. Check `source.format`.")
        if line == self._layout.line:
            raw.rejects += [(at, None, table_rows.ABOVE_HEADER) for at in self._layout.rows_above]
        for name, key in self._keys.items():
            column = table.column(key)
            is_text = column.type == text
            column = self._trimmed(column, is_ascii) if trims and is_text else column
            is_escaped = is_text and self._escape == "backslash"
            raw.columns[name] = escapes.unescaped(column) if is_escaped else column
        return raw

    def ends_with_totals(self, data: bytes, raw: RawBatch) -> bool:
        mark = self._layout.delimiter.encode()
        tail = data[-_TAIL_BYTES:].rstrip(b"\r\n " + mark)
        cells = tail[last_line_end(tail) :].decode(errors="replace").split(self._layout.delimiter)
        return table_rows.is_totals(cells, raw.lines[-1])

    def _trimmed(self, column: Any, is_ascii: bool) -> Any:
        if pa.types.is_binary(column.type):
            trimmed = pc.replace_substring_regex(column, r"^( |\xc2\xa0)+|( |\xc2\xa0)+$", "")
        elif is_ascii:
            trimmed = pc.ascii_trim(column, " ")
        else:
            trimmed = pc.utf8_trim(column, " " + _NO_BREAK_SPACE)
        return without(trimmed, self._nulls)


def _read_size(data: bytes) -> int:
    """Arrow loses the LF of a quoted CR LF if a read of its own ends between them, so none may."""
    codes = np.frombuffer(data, np.uint8)
    for size in range(_ARROW_READ, _ARROW_READ + 64):
        if not (codes[size - 1 :: size] == CR).any():
            return size
    return len(data) + 1


def _has_padding(data: bytes, quoting: Quoting, is_ascii: bool) -> bool:
    """Whether some cell may start or end with a space."""
    if not is_ascii and _NO_BREAK_SPACE.encode() in data:
        return True
    if b" " not in data:
        return False
    codes = np.frombuffer(data, np.uint8)
    for at in range(0, len(codes), 1 << 17):
        part = codes[at : at + (1 << 17) + 1]
        spaces, edges = part == SPACE, quoting.is_edge(part) | (part == QUOTE)
        if (spaces[1:] & edges[:-1]).any() or (spaces[:-1] & edges[1:]).any():
            return True
    return SPACE in (data[0], data[-1])


def _has_padded_quote(data: bytes, quoting: Quoting) -> bool:
    if b'"' not in data:
        return False
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero((codes[1:] == QUOTE) & (codes[:-1] == SPACE)) + 1
    return bool(quoting.starts_cell(codes, quotes).any())


def _has_empty_row(table: pa.Table, may_be_spaces: bool) -> bool:
    def can_be_spaces(column: Any) -> bool:
        return may_be_spaces and column.type in (pa.string(), pa.binary())

    if any(not column.null_count and not can_be_spaces(column) for column in table.columns):
        return False
    empty = None
    for column in sorted(table.columns, key=can_be_spaces):
        here = column.is_null()
        if can_be_spaces(column):
            here = pc.match_substring_regex(column, r"^[ \t\x1a]*$").fill_null(True)
        empty = here if empty is None else pc.and_(empty, here)
        if not pc.any(empty).as_py():
            return False
    return True


def _open(read_options: ReadOptions, span: Span) -> tuple[TextFile, _Parser | None]:
    text = TextFile(span.file, read_options.source.encoding)
    layout = layouts.find(read_options, text)
    return text, _Parser(read_options, text, layout) if layout else None


def cut(read_options: ReadOptions, whole: Span) -> list[Span]:
    text, parser = _open(read_options, whole)
    if parser is None or not text.can_be_cut:
        return [whole]
    return text.spans(parser.body(whole), parser.last_end)


def read(read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
    text, parser = _open(read_options, span)
    if parser is not None:
        chunks = text.chunks(parser.body(span), parser.last_end)
        held = None
        for data, line in chunks:
            raw = parser.parse(data, line)
            if len(raw.lines) and held:
                yield held
                held = None
            if len(raw.lines) and parser.ends_with_totals(data, raw) and text.is_last(span):
                held = raw  # it is known to be the last row only when no other follows
            elif held:
                held.rejects += raw.rejects
            else:
                yield raw
        if held:
            held.rejects.append((int(held.lines[-1]), None, table_rows.TOTALS))
            yield held
