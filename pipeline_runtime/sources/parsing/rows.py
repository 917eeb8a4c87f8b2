"""Raw rows to a Batch: every column typed, and every row kept or rejected with its reason."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.parsing import cells, names, rules, strings
from pipeline_runtime.sources.parsing.arrow_types import type_name
from pipeline_runtime.sources.parsing.columns import Converter
from pipeline_runtime.sources.parsing.conventions import Conventions
from pipeline_runtime.sources.parsing.outcome import Ambiguous, Converted, Unsupported, mask, whole
from pipeline_runtime.sources.pieces import Batch, RawBatch
from pipeline_runtime.spec.read_options import ReadOptions

_SHOWN = 60


def _shown(values: Any) -> list[str]:
    if pa.types.is_temporal(values.type):  # some are beyond Python's own dates
        values = values.cast(pa.string())
    try:
        each = values.to_pylist()
    except UnicodeDecodeError:
        is_text = values.type in (pa.string(), pa.large_string())
        each = values.cast(pa.large_binary()).to_pylist() if is_text else ["?"] * len(values)
    return [_short(value) for value in each]


def _short(value: Any) -> str:
    if value is None:
        return "a missing value"
    text = repr(value[: _SHOWN + 1] if isinstance(value, str | bytes | list) else value)
    text = text.removeprefix("b")  # whether a file calls its text bytes is of no interest
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "..."


def _converted(converter: Converter, values: Any, raw: RawBatch, file: InputFile) -> Converted:
    name = converter.name
    try:
        as_cells = name in converter.read_options.as_cells and not raw.nulls_marked
        given = cells.as_cells(converter.read_options, values) if as_cells else values
        result = converter.convert(given)
        if (
            (raw.has_lookalikes or as_cells)
            and converter.read_options.source.trim
            and result.values.type == pa.string()
        ):
            text, _, warnings = strings.composed(result.values)
            return Converted(text, result.faults, warnings)
        return result
    except Ambiguous as error:
        at = 0
        with contextlib.suppress(pa.ArrowException):
            text = values.cast(pa.binary())
            at = int(mask(pc.match_substring(text, error.value.lstrip("-"))).argmax())
        place = f"{file.name}, line {raw.lines[at]}, column {name!r}"
        raise DataError(f"{place}: {error.value[:_SHOWN]!r} {error}") from None
    except Unsupported:
        raise DataError(
            f"{file.name}: column {name!r} is stored as {type_name(values.type)}, which can't be "
            f"read as {converter.read_options.columns[name].type}. Change its type under "
            "`columns`, or leave it out. Maps and lists of lists are not supported; name a "
            "struct's field as `a.b`."
        ) from None


def typed(
    read_options: ReadOptions, conventions: Conventions, raw: RawBatch, file: InputFile
) -> Batch:
    count = len(raw.lines)
    rejects, warnings = list(raw.rejects), list(raw.warnings)
    # A format may reject a row and still deliver it.
    kept = ~np.isin(raw.lines, [each[0] for each in rejects]) if rejects else np.ones(count, bool)
    columns = []
    for name in read_options.wanted:
        values = raw.columns.get(name)
        if values is None:
            text = names.from_path(read_options, file).get(name)
            values = pa.repeat(pa.scalar(text or None, pa.string()), count)
        converter = Converter(
            read_options.of_column(name), conventions, name, raw.dots, raw.nulls_marked
        )
        result = _converted(converter, values, raw, file)
        for rows, why in (
            *result.faults,
            *rules.faults(converter.read_options, name, result.values),
        ):
            if len(at := np.flatnonzero(rows & kept)):
                kept[at] = False
                pairs = zip(raw.lines[at].tolist(), _shown(values.take(at)), strict=True)
                rejects += [(line, name, f"{value} {why}") for line, value in pairs]
        warnings += [f"Column {name!r} {warning}" for warning in result.warnings]
        columns.append(result.values)
    table, lines = pa.table(columns, names=list(read_options.wanted)), raw.lines
    by_line = {line: (column, why) for line, column, why in reversed(rejects)}
    listed = [
        {"file": file.name, "line": line, "column": column, "reason": why}
        for line, (column, why) in sorted(by_line.items())
    ]
    keys = {}
    # A line that could not be split into cells gets null keys.
    if listed and read_options.keys:
        places = pc.index_in(pa.array(sorted(by_line), pa.int64()), pa.array(lines))
        keys = {name: whole(table[name].take(places)) for name in read_options.keys}
    if not kept.all():
        table, lines = table.filter(kept), lines[kept]
    return Batch(file.name, table, lines, listed, warnings, keys, raw.guesses | conventions.guesses)
