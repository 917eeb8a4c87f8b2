"""Writes tables of scores as JSON Lines, CSV or Parquet."""

import json
from collections.abc import Callable, Iterable
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from pipeline_runtime.sources.parsing.outcome import whole

_NEEDS_ESCAPES = r"[^ !#-\[\]-~]"
# A spreadsheet runs a cell that starts so. A signed number is harmless, and may be an id.
_FORMULA = r"^[\s]*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"
_ANSWERS = ("prediction", "probability", "quantiles")


def _joined(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, "")


def _times(values: Any) -> Any:
    return pc.replace_substring(values.cast(pa.string()), " ", "T")


def _json(values: Any) -> Any:
    """Each value as JSON text. A float gets the fewest digits that give it back."""
    kind = values.type
    if pa.types.is_struct(kind):
        parts: list[Any] = []
        for name, field in zip(kind.names, values.flatten(), strict=True):
            parts += [f"{', ' if parts else '{'}{json.dumps(name)}: ", _json(field)]
        return _joined(*parts, "}")
    if pa.types.is_list(kind):
        items = pa.ListArray.from_arrays(values.offsets, _json(values.values))
        text = pc.if_else(values.is_valid(), _joined("[", pc.binary_join(items, ", "), "]"), None)
    elif pa.types.is_timestamp(kind):
        text = _joined('"', _times(values), '"')
    elif pa.types.is_floating(kind):
        text = pc.if_else(pc.is_finite(values), values.cast(pa.string()), None)
    elif not pa.types.is_string(kind):
        text = values.cast(pa.string())
    elif pc.any(pc.match_substring_regex(values, _NEEDS_ESCAPES)).as_py():
        distinct = values.dictionary_encode()
        escaped = pa.array(map(json.dumps, distinct.dictionary.to_pylist()), pa.string())
        text = escaped.take(distinct.indices)
    else:
        text = _joined('"', values, '"')
    return text.fill_null("null")


def json_lines(table: pa.Table) -> bytes:
    """A line has either its answers or `error`."""
    is_scored, parts = whole(table["error"]).is_null(), []
    explained = ("base", "contributions") if "contributions" in table.column_names else ()
    is_listed = "scores" in table.column_names and pa.types.is_list(table["scores"].type)
    for name in table.column_names:
        member = _joined(f", {json.dumps(name)}: ", _json(whole(table[name])))
        if name in (*_ANSWERS, *explained, "error") or (is_listed and name == "scores"):
            member = pc.if_else(pc.invert(is_scored) if name == "error" else is_scored, member, "")
        parts.append(member)
    lines = _joined("{", pc.utf8_slice_codeunits(_joined(*parts), 2), "}\n")
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")
    return bytes(text[0].as_buffer())


def _as_text(text: Any) -> Any:
    is_formula = pc.and_not(*(pc.match_substring_regex(text, p) for p in (_FORMULA, _NUMBER)))
    return pc.if_else(is_formula, _joined("'", text), text)


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    """A column for each class's probability, as `probability.NAME`, and lists as JSON."""
    table, columns = table.flatten(), []
    for values in map(whole, table.columns):
        if pa.types.is_list(values.type):
            values = pc.if_else(values.is_valid(), _json(values), None)
        elif pa.types.is_timestamp(values.type):
            values = _times(values)
        columns.append(_as_text(values) if pa.types.is_string(values.type) else values)
    return pa.table(columns, names=_as_text(pa.array(table.column_names)).to_pylist())


def write_json_lines(tables: Iterable[pa.Table], write: Callable[[bytes], object]) -> None:
    for table in filter(len, tables):
        write(json_lines(table))


def write_csv(tables: Iterable[pa.Table], write: Callable[[bytes], object]) -> None:
    for number, table in enumerate(tables):
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=number == 0)
        pyarrow.csv.write_csv(_for_spreadsheets(table), sink, options)
        write(sink.getvalue().to_pybytes())


def write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    """There must be a table, if only an empty one."""
    tables = iter(tables)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


TEXT_WRITERS = {"jsonl": write_json_lines, "csv": write_csv}


def write_file(tables: Iterable[pa.Table], kind: str, file: IO[bytes]) -> None:
    if kind in TEXT_WRITERS:
        TEXT_WRITERS[kind](tables, file.write)
    else:
        write_parquet(tables, file)
