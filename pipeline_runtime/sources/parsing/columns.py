"""One raw column to its declared type."""

import functools
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.parsing import (
    arrow_types,
    durations,
    lists,
    markers,
    numbers,
    spellings,
    strings,
    times,
)
from pipeline_runtime.sources.parsing.conventions import Conventions
from pipeline_runtime.sources.parsing.outcome import (
    Converted,
    Unsupported,
    by_distinct,
    mask,
    matches,
    only,
    whole,
)
from pipeline_runtime.sources.pieces import Dots
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.date_formats import NUMBERED
from pipeline_runtime.spec.read_options import ReadOptions

_ELEMENTS = {
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "string": pa.string(),
    "timestamp": times.TIMESTAMP,
    "image": pa.binary(),
}


def arrow_type(column: Column) -> Any:
    if column.vector_size:
        return pa.list_(pa.float32())
    element = _ELEMENTS[column.element]
    return pa.list_(element) if column.is_list else element


def _then(before: Converted, after: Converted) -> Converted:
    return Converted(after.values, before.faults + after.faults, before.warnings + after.warnings)


def _cast(text: Any, kind: Any) -> Any:
    """Arrow's own parse of a clean column, or None."""
    try:
        text.slice(0, 64).cast(kind)  # failing is slow, so fail on a few
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


@dataclass(frozen=True)
class Converter:
    read_options: ReadOptions
    conventions: Conventions
    name: str
    dots: Dots = "decimal"
    nulls_marked: bool = False

    def convert(self, values: Any) -> Converted:
        column = self.read_options.columns[self.name]
        if arrow_types.is_opaque(values.type):
            raise Unsupported
        if values.null_count == len(values):
            return Converted(pa.nulls(len(values), arrow_type(column)))
        if column.type == "image":
            return Converted(values)
        if column.type == column.element:
            return self.scalars(values, column.type)
        split = Converted(values)
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            split = Converted(values.cast(pa.string()))
        if not lists.is_list(split.values.type):
            text = self._text(split.values)
            separator = functools.partial(self.conventions.separator, self.name)
            split = _then(text, lists.from_text(text.values, column.element, separator))
        items = Converter(self.read_options, self.conventions, self.name)

        def convert_items(values: Any) -> Converted:
            found = items.scalars(values, column.element)
            return found._replace(values=found.values.cast(arrow_type(column).value_type))

        return _then(split, lists.convert(split.values, column.vector_size, convert_items))

    def scalars(self, values: Any, kind: str) -> Converted:
        result = self._scalars(values, kind)
        if kind == "timestamp":
            return result._replace(values=self._unmarked(result.values))
        if kind == "string":
            return result._replace(values=self._respelled(result.values))
        return result

    def _unmarked(self, values: Any) -> Any:
        source = self.read_options.source
        if not markers.have_digits(source.null_values):
            return values
        return markers.without(
            values, source.null_values, source.decimal, self.read_options.timezone
        )

    def _scalars(self, values: Any, kind: str) -> Converted:
        found = values.type
        if values.null_count == len(values):
            return Converted(pa.nulls(len(values), _ELEMENTS[kind]))
        if pa.types.is_decimal(found):
            exact = Converter(
                self.read_options.with_source(decimal="."), self.conventions, self.name
            )
            return exact.scalars(values.cast(pa.string()), kind)
        if pa.types.is_integer(found) or pa.types.is_floating(found) or found == pa.bool_():
            return self._from_numbers(
                values if found == pa.bool_() else self._unmarked(values), kind
            )
        if pa.types.is_duration(found) or pa.types.is_time(found):
            if kind in ("int", "float"):
                return self._from_numbers(arrow_types.seconds(values), kind)
            if kind == "string" and pa.types.is_time(found):
                return Converted(pc.replace_substring_regex(values.cast(pa.string()), r"\.0+$", ""))
        if pa.types.is_timestamp(found) or pa.types.is_date(found):
            if kind == "timestamp":
                return times.from_times(values, self.read_options.timezone)
            if kind == "string" and pa.types.is_date(found):
                return Converted(values.cast(pa.string()))
        text = self._text(values)
        if kind == "string":
            return text
        return _then(text, self._from_text(text.values, kind))

    def _respelled(self, text: Any) -> Any:
        """pandas writes a column of whole numbers as floats on a day when one is missing."""
        if (trained := self.read_options.spellings) is not None:
            return spellings.respelled(text, trained[self.name]) if self.name in trained else text
        column = self.read_options.columns[self.name]
        is_listed_so = any("." in each for each in column.values or ())
        if (
            not self.read_options.source.trim
            or is_listed_so
            or not spellings.has_whole_floats(text)
        ):
            return text
        return (
            spellings.as_ints(text) if self.conventions.writes_ints_as_floats(self.name) else text
        )

    def _text(self, values: Any) -> Converted:
        found = values.type
        if found == pa.binary() or pa.types.is_fixed_size_binary(found):
            text = strings.decoded(values)
        elif found == pa.string():
            # Arrow checks that text is valid UTF-8 only in CSV, so other formats are checked here.
            text = Converted(values) if self.nulls_marked else strings.decoded(values)
        else:
            raise Unsupported
        if self.nulls_marked:
            return text
        nulls = ["", *self.read_options.source.null_values]
        return text._replace(values=strings.without(text.values, nulls))

    def _from_numbers(self, values: Any, kind: str) -> Converted:
        is_float = pa.types.is_floating(values.type)
        if kind == "int":
            return (numbers.ints_from_floats if is_float else numbers.ints_from_ints)(values)
        if kind == "bool" and values.type == pa.bool_():
            return Converted(values)
        if values.type == pa.int64():
            values = numbers.ints_from_ints(values).values
        if kind == "float":
            if values.type == pa.float32() and not self.read_options.columns[self.name].vector_size:
                values = numbers.widened(values)
            return numbers.finite(values.cast(pa.float64(), safe=False))
        if kind == "timestamp" and self.read_options.source.date_format in NUMBERED:
            return self._numbered_times(values.cast("float64" if is_float else "int64", False))
        if kind == "string" and is_float:
            # Whole floats are ids that a null once turned into floats. Fractions are refused, since
            # they can be written in several ways.
            ids = numbers.ints_from_floats(values)
            if any(rows.any() for rows, _ in ids.faults):
                raise Unsupported
            values = ids.values
        text = values.cast(pa.string())
        return Converted(text) if kind == "string" else self._from_text(text, kind)

    def _from_text(self, text: Any, kind: str) -> Converted:
        if kind in ("bool", "timestamp") and markers.have_digits(
            self.read_options.source.null_values
        ):
            is_number = matches(text := whole(text), r"-?\d{1,18}(\.\d+)?")
            left = self._unmarked(only(text, is_number).cast(pa.float64()))
            text = only(text, ~is_number | mask(left.is_valid()))
        if kind == "bool":
            return by_distinct(text, numbers.bools_from_text)
        if kind == "timestamp":
            return self._times(text)
        parsed = self._numbers(text, kind)
        finish = numbers.ints_from_ints if kind == "int" else numbers.finite
        return _then(parsed, finish(self._unmarked(parsed.values)))

    def _numbers(self, text: Any, kind: str) -> Converted:
        declared = self.read_options.source.decimal
        if kind == "int" or declared == "." or (declared is None and self.dots == "decimal"):
            wide = pa.int64() if kind == "int" else pa.float64()
            if (clean := _cast(strings.without(text, strings.NOT_AVAILABLE), wide)) is not None:
                return Converted(clean)
        mark = functools.partial(self.conventions.decimal_mark, self.name, self.dots)
        parse = numbers.ints_from_text if kind == "int" else numbers.floats_from_text

        def parsed(distinct: Any) -> Converted:
            lengths = durations.seconds(distinct)
            plain = parse(only(distinct, mask(lengths.is_null())), mark)
            own = numbers.ints_from_floats(lengths) if kind == "int" else Converted(lengths)
            return Converted(pc.coalesce(plain.values, own.values), plain.faults + own.faults)

        return by_distinct(text, parsed)

    def _numbered_times(self, counts: Any) -> Converted:
        date_format = str(self.read_options.source.date_format)
        return times.from_numbers(self._unmarked(counts), date_format, self.read_options.timezone)

    def _times(self, text: Any) -> Converted:
        date_format, timezone = self.read_options.source.date_format, self.read_options.timezone
        if date_format is None and (clean := times.from_iso(text, timezone)):
            return clean
        day_first = functools.partial(self.conventions.day_first, self.name)

        def spelled(distinct: Any) -> Converted:
            return times.from_text(distinct, self.read_options.source, timezone, day_first)

        if date_format not in NUMBERED:
            return by_distinct(text, spelled)
        if (counts := _cast(text, pa.int64())) is not None:
            return self._numbered_times(counts)
        text = whole(strings.stripped(text))
        if self.dots == "unsure" or self.read_options.source.decimal == ",":
            text = pc.replace_substring_regex(text, r"^(\d{4,}),(\d+)$", r"\1.\2")
        is_int = matches(text, r"-?(\d{1,18}|[1-8]\d{18})|" + numbers.HEX)
        is_float = ~is_int & matches(text, r"-?\d+(\.\d*)?([eE][+-]?\d+)?")
        parts = [
            self._numbered_times(only(text, is_int).cast(pa.int64())),
            self._numbered_times(only(text, is_float).cast(pa.float64())),
            by_distinct(only(text, mask(text.is_valid()) & ~is_int & ~is_float), spelled),
        ]
        faults = tuple(fault for part in parts for fault in part.faults)
        warnings = parts[0].warnings or parts[1].warnings
        return Converted(pc.coalesce(*(part.values for part in parts)), faults, warnings)
