"""Reads JSON Lines with Arrow, and with Python those stretches that Arrow refuses."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats.json_lines import concatenated, documents, fields
from pipeline_runtime.sources.formats.text import CR, HEAD_BYTES, LF, TextFile, last_line_end
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.sources.parsing.outcome import whole
from pipeline_runtime.sources.parsing.strings import has_lookalikes
from pipeline_runtime.sources.pieces import Dots, RawBatch, Span
from pipeline_runtime.spec.read_options import ReadOptions

_SAMPLED_LINES = 200
# A file this short with none of the spec's keys has its rows wrapped in an outer object.
_FEW_LINES = 10
_RETRY_BYTES = 1 << 18
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_QUOTED_COMMA = re.compile(rb':\s*"[^"a-z,]{0,24}\d,\d[^"a-z]{0,24}"')
_ESCAPED_LOOKALIKE = re.compile(rb"\\u(?i:00a0|03[0-6]|11|309[9a])")


class Number(str):
    """A JSON number as it is written."""


_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None)


def excess(line: bytes, what: str = "the line") -> str | None:
    """Which limit the line is past. It is found before parsing, which would take the memory."""
    is_shallow = line.count(b"[") + line.count(b"{") <= limits.NESTING
    if is_shallow and len(line) < limits.LIST_LENGTH:
        return None
    bare, depth = _STRING.sub(b"", line), 0
    if bare.count(b",") >= limits.LIST_LENGTH:
        return f"{what} has over {limits.LIST_LENGTH:,} values, which is the limit"
    for at in range(0, 0 if is_shallow else len(bare), _RETRY_BYTES):
        codes = np.frombuffer(bare[at : at + _RETRY_BYTES], np.uint8) | 32  # makes [ into {
        depths = depth + np.cumsum((codes == ord("{")).astype(np.int32) - (codes == ord("}")))
        if depths.max() > limits.NESTING:
            return f"{what} is nested over {limits.NESTING} levels deep, which is the limit"
        depth = depths[-1]
    return None


def _object_lines(data: bytes) -> Any:
    """The indices of the lines that are not empty, if each of those looks like one object."""
    codes = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(codes == LF)
    starts = np.concatenate([[0], ends[:-1] + 1])
    ends -= (ends > starts) & (codes[ends - 1] == CR)
    filled = np.flatnonzero(ends > starts)
    starts, ends = starts[filled], ends[filled]
    if not len(filled) or ((codes[starts] != ord("{")) | (codes[ends - 1] != ord("}"))).any():
        return None
    if b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):
        return None
    long = np.flatnonzero(ends - starts >= limits.LIST_LENGTH)
    if any(excess(data[starts[at] : ends[at]]) for at in long):
        return None
    if (ends - starts).max() > limits.NESTING:
        openers = np.flatnonzero(codes | 32 == ord("{"))
        counts = np.diff(np.searchsorted(openers, starts), append=len(openers))
        deep = np.flatnonzero(counts > limits.NESTING)
        if any(excess(data[starts[at] : ends[at]]) for at in deep):
            return None
    return filled


class _Parser:
    def __init__(
        self, read_options: ReadOptions, found: dict[str, fields.Field], dots: Dots
    ) -> None:
        self._read_options, self._fields, self._dots = read_options, found, dots
        self._schema = fields.schema(found.values())

    def parse(self, data: bytes, line: int) -> Iterator[RawBatch]:
        data = data if data.endswith((b"\n", b"\r")) else data + b"\n"
        if raw := self._with_arrow(data, line):
            yield raw
        elif len(data) <= _RETRY_BYTES:
            yield self._with_python(data, line)
        else:
            start = 0
            while start < len(data):
                end = data.find(b"\n", start + _RETRY_BYTES) + 1 or len(data)
                part = data[start:end]
                yield self._with_arrow(part, line) or self._with_python(part, line)
                start, line = end, line + len(part.splitlines())

    def _with_arrow(self, data: bytes, line: int) -> RawBatch | None:
        if not self._schema or not data.endswith(b"\n") or (at := _object_lines(data)) is None:
            return None
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(self._schema, unexpected_field_behavior="ignore"),
            )
        except pa.ArrowException:
            return None
        columns = {}
        for name, field in self._fields.items():
            each = [table.column(path[0]) for path in field.paths]
            each = [
                pc.struct_field(column, list(path[1:])) if path[1:] else column
                for column, path in zip(each, field.paths, strict=True)
            ]
            columns[name] = pc.coalesce(*each) if len(each) > 1 else each[0]
            if self._read_options.columns[name].element == "int" and _is_rounded(columns[name]):
                return None
        return RawBatch(columns, at + line, dots=self._dots) if len(at) == table.num_rows else None

    def _with_python(self, data: bytes, first: int) -> RawBatch:
        raw = RawBatch({}, np.empty(0, np.int64), dots=self._dots)
        records, lines = [], []
        for line, text in enumerate(data.splitlines(), first):
            if not (text := text.removeprefix(b"\xef\xbb\xbf").strip(b" \t\x1a\x1e")):
                continue
            try:
                if reason := excess(text):
                    raise ValueError(reason)
                if not isinstance(
                    record := _DECODER.decode(text.decode(errors="surrogateescape")), dict
                ):
                    raise ValueError("the line is not a JSON object")
            except json.JSONDecodeError as error:
                has_another = error.doc.startswith("{", error.pos)
                hint = "; give each object a line of its own" if has_another else ""
                why = f"not valid JSON: {error.msg} at {error.pos + 1}{hint}"
                raw.rejects.append((line, None, why))
            except ValueError as error:
                raw.rejects.append((line, None, str(error)))
            else:
                records.append(record)
                lines.append(line)
        raw.lines = np.array(lines, np.int64)
        for name, field in self._fields.items():
            cells = []
            for line, record in zip(lines, records, strict=True):
                try:
                    cells.append(self._cell(name, _lookup(record, field.paths)))
                except TypeError as error:
                    cells.append(None)
                    raw.rejects.append((line, name, str(error)))
            raw.columns[name] = pa.array(cells, pa.binary())
            if self._read_options.columns[name].type == "image":  # paths, not the images' own bytes
                raw.columns[name] = raw.columns[name].view(pa.string())
        return raw

    def _cell(self, name: str, value: Any) -> bytes | None:
        """The value as text, which every type can be read from."""
        column = self._read_options.columns[name]
        fits = isinstance(value, list) and column.element != column.type
        if fits and not any(isinstance(item, list | dict) for item in value):
            value = json.dumps([self._text(item, name) for item in value])
        if isinstance(value, list | dict):
            hint = f"; name a field of it, as in `{name}.KEY`" if isinstance(value, dict) else ""
            what = "an object" if isinstance(value, dict) else "an array"
            raise TypeError(f"{what} can't be read as {column.type}{hint}")
        text = self._text(value, name)
        return None if text is None else text.encode("utf-8", "surrogatepass")

    def _text(self, value: Any, name: str) -> str | None:
        kind = self._read_options.columns[name].element
        if isinstance(value, bool):
            return str(int(value)) if kind in ("int", "float") else str(value).lower()
        if isinstance(value, Number) and kind in ("int", "float") and "." in value:
            if self._read_options.of_column(name).source.decimal == ",":
                return value.replace(".", ",")
            # Add an exponent, so that the dot in 1.234 is not read as a thousands separator.
            return value if self._dots == "decimal" or "e" in value.lower() else f"{value}e0"
        return value  # type: ignore[no-any-return]


def _is_rounded(column: Any) -> bool:
    values = whole(column).flatten() if pa.types.is_list(column.type) else column
    return values.type == pa.float64() and (pc.max(pc.abs(values)).as_py() or 0) >= 2**53


def _lookup(record: dict[str, Any], paths: tuple[fields.Path, ...]) -> Any:
    parent = None
    for path in paths:
        value: Any = record
        for at, key in enumerate(path):
            # PHP writes an empty object as [].
            if not isinstance(value, dict) and value not in (None, "", []):
                parent = ".".join(path[:at])
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    if parent is not None:
        raise TypeError(f"{parent!r} is not an object here, so it has no fields")
    return None


def _chunks(text: TextFile, span: Span) -> Iterator[tuple[bytes, int]]:
    if documents.is_document(text.head()):
        return documents.chunks(text, span)
    if concatenated.is_concatenated(text.head()):
        return concatenated.chunks(text, span)
    return ((text.utf8(data), line) for data, line in text.chunks(span, last_line_end))


def _first_lines(text: TextFile, most: int = _SAMPLED_LINES) -> list[bytes]:
    data, _ = next(_chunks(text, Span(text.file, chunk_bytes=HEAD_BYTES)), (b"", 1))
    return [line for line in data.splitlines()[:most] if not excess(line)]


def examples(read_options: ReadOptions, span: Span) -> dict[str, Any]:
    lines = _first_lines(TextFile(span.file, read_options.source.encoding), HEAD_BYTES)
    found = fields.examples(lines)
    parents = {path[:at] for path in found for at in range(1, len(path))}
    return {".".join(path): value for path, value in found.items() if path not in parents}


def column_names(read_options: ReadOptions, span: Span) -> list[str]:
    return list(examples(read_options, span))


def list_names(read_options: ReadOptions, span: Span) -> list[str]:
    return [name for name, value in examples(read_options, span).items() if isinstance(value, list)]


def _refuse_renamed(read_options: ReadOptions, text: TextFile, seen: list[str]) -> None:
    absent = set(names.suspects(read_options, seen)) - set(names.from_path(read_options, text.file))
    for data, _ in _chunks(text, Span(text.file)) if absent else ():
        for name in list(absent):
            leaf = name.rsplit(".", 1)[-1]
            spellings = {
                json.dumps(key, ensure_ascii=a) for key in (name, leaf) for a in (True, False)
            }
            if any(each.encode() in data for each in spellings):
                absent.remove(name)
        if not absent:
            return
    names.refuse_absent(read_options, sorted(absent), seen, text.file)


def cut(read_options: ReadOptions, whole_file: Span) -> list[Span]:
    text = TextFile(whole_file.file, read_options.source.encoding)
    head = text.head()
    if not text.can_be_cut or documents.is_document(head) or concatenated.is_concatenated(head):
        return [whole_file]
    return text.spans(whole_file, last_line_end)


def read(read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
    text = TextFile(span.file, read_options.source.encoding)
    lines = _first_lines(text)
    seen = fields.examples(lines)
    keys = [".".join(path) for path in seen]
    if keys and len(lines) < _FEW_LINES and not names.candidates(read_options.columns, keys):
        names.locate(read_options, keys, span.file, hint=" Each row must be an object of its own.")
    if span.start == 0:
        _refuse_renamed(read_options, text, keys)
    parser = _Parser(read_options, fields.find(read_options, seen, span.file), _dots(lines))
    for data, line in _chunks(text, span):
        is_odd = _has_lookalikes(data)
        for raw in parser.parse(data, line):
            raw.has_lookalikes = is_odd
            yield raw


def read_lines(read_options: ReadOptions, data: bytes, file: InputFile) -> Iterator[RawBatch]:
    """Lines that are in memory, in UTF-8."""
    lines = [line for line in data.split(b"\n", _SAMPLED_LINES)[:-1] if not excess(line)]
    parser = _Parser(
        read_options, fields.find(read_options, fields.examples(lines), file), _dots(lines)
    )
    is_odd = _has_lookalikes(data)
    for raw in parser.parse(data, 1):
        raw.has_lookalikes = is_odd
        yield raw


def _dots(lines: list[bytes]) -> Dots:
    return "likely" if any(map(_QUOTED_COMMA.search, lines)) else "decimal"


def _has_lookalikes(data: bytes) -> bool:
    return has_lookalikes(data) or (b"\\" in data and bool(_ESCAPED_LOOKALIKE.search(data)))
