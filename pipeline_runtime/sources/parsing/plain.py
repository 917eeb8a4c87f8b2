"""A shortcut past the parser for a few rows whose values need no parsing.

The parser works on whole columns, and costs about the same for one row as for a thousand. This
takes only values that the parser would pass on unchanged, and leaves every other row to it, so it
refuses nothing itself. A property test holds the two equal.
"""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from zoneinfo import ZoneInfo

from pipeline_runtime.artifacts.tfrecords.schema import MISSING_INT
from pipeline_runtime.sources.formats.json_lines.reader import Number
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.date_formats import NUMBERED
from pipeline_runtime.spec.read_options import ReadOptions, Spelling

# By column. Missing is None, and a time is microseconds since 1970.
Values = dict[str, list[Any]]
Take = Callable[[Any], Any]

MOST_ROWS = 256
_MOST_ITEMS = 1024
_EXACT = 2**53
_RECENT = 10**14  # microseconds, in 1973. A smaller count may be a time in a coarser unit
_DECIMAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_WHOLE = re.compile(r"-?[0-9]+(\.0+)?")
_ISO = re.compile(
    r"(19[7-9]|2[01][0-9])[0-9]-[0-9]{2}-[0-9]{2}"
    r"([T ][0-2][0-9]:[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?(Z|[+-][01][0-9]:[0-5][0-9])?)?"
)
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_MICROSECOND = dt.timedelta(microseconds=1)
_PER_UNIT = {"epoch_s": 10**6, "epoch_ms": 10**3, "epoch_us": 1}


class _NotPlain(Exception):
    pass


def _never(value: Any) -> Any:
    raise _NotPlain


def _bool(value: Any) -> bool:
    return value if type(value) is bool else _never(value)


class _Markers:
    """`null_values` that match by value. Whatever comes near one is left to the parser."""

    def __init__(self, words: Sequence[str]) -> None:
        self.has_dates = False
        self._numbers = []
        for word in (word for word in words if any(map(str.isdigit, word))):
            try:
                self._numbers.append(float(word.replace(",", ".")))
            except ValueError:
                self.has_dates = True

    def __contains__(self, value: float) -> bool:
        return any(math.isclose(value, each, rel_tol=1e-6, abs_tol=1e-37) for each in self._numbers)


def _numbers(column: Column, avoided: _Markers) -> Take:
    bounds = [each for each in (column.min, column.max) if each is not None]
    if not all(map(_DECIMAL.fullmatch, bounds)):
        return _never
    low, high = float(column.min or -1e38), float(column.max or 1e38)

    def take_int(value: Any) -> Any:
        is_plain = type(value) is int and MISSING_INT < value < -MISSING_INT
        return (
            value if is_plain and low <= value <= high and value not in avoided else _never(value)
        )

    def take_float(value: Any) -> Any:
        kind = type(value)
        if kind is Number or (kind is int and -_EXACT < value < _EXACT):
            value = float(value)
        elif kind is not float:
            raise _NotPlain
        return value if low <= value <= high and value not in avoided else _never(value)

    return take_int if column.element == "int" else take_float


def _respells(spelling: Spelling, value: str) -> bool:
    words = filter(None, (spelling.true, spelling.false))
    if any(value != word and value.lower() == word.lower() for word in words):
        return True
    number = _WHOLE.fullmatch(value) if spelling.whole_numbers else None
    return bool(number and bool(number[1]) != (spelling.whole_numbers == "float"))


def _strings(nulls: set[str], spelling: Spelling | None) -> Take:
    def take(value: Any) -> Any:
        is_plain = type(value) is str and value not in nulls and value == value.strip()
        if is_plain and not value.isascii():
            is_plain = value.isprintable() and unicodedata.is_normalized("NFC", value)
        is_plain = is_plain and not (spelling and _respells(spelling, value))
        return value if is_plain else _never(value)

    return take


def _times(read_options: ReadOptions, nulls: set[str], avoided: _Markers) -> Take:
    date_format, zone = read_options.source.date_format, ZoneInfo(read_options.timezone)
    if date_format not in (None, *NUMBERED) or avoided.has_dates:
        return _never
    per_unit = _PER_UNIT.get(date_format or "")

    def take(value: Any) -> Any:
        if type(value) is int and per_unit and _RECENT <= value * per_unit < _EXACT:
            return _never(value) if value in avoided else value * per_unit
        if type(value) is not str or value in nulls or not _ISO.fullmatch(value):
            raise _NotPlain
        try:
            time = dt.datetime.fromisoformat(value)
        except ValueError:
            raise _NotPlain from None
        return ((time if time.tzinfo else time.replace(tzinfo=zone)) - _EPOCH) // _MICROSECOND

    return take


def _element(read_options: ReadOptions, name: str) -> Take:
    column, spelling = read_options.columns[name], (read_options.spellings or {}).get(name)
    nulls, avoided = (
        {"", *read_options.source.null_values},
        _Markers(read_options.source.null_values),
    )
    kind, has_bounds = column.element, column.min is not None or column.max is not None
    if column.values is not None:
        if kind != "string":
            return _never
        allowed, text = set(column.values), _strings(nulls, spelling)
        return lambda value: value if text(value) in allowed else _never(value)
    if kind in ("int", "float"):
        return _numbers(column, avoided)
    if kind == "timestamp" and not has_bounds:
        return _times(read_options, nulls, avoided)
    if kind == "bool" and not (nulls & {"true", "false"} or 0 in avoided or 1 in avoided):
        return _bool
    return _strings(nulls, spelling) if kind == "string" else _never


def _taker(read_options: ReadOptions, name: str) -> Take:
    column = read_options.columns[name]
    element, size = _element(read_options, name), column.vector_size

    def items(value: Any) -> Any:
        fits = type(value) is list and (len(value) == size if size else len(value) <= _MOST_ITEMS)
        return [element(item) for item in value] if fits else _never(value)

    present = element if column.type == column.element else items
    if column.required:
        return present
    return lambda value: None if value is None else present(value)


class PlainReader:
    def __init__(self, read_options: ReadOptions) -> None:
        self._takers = {
            name: _taker(read_options.of_column(name), name) for name in read_options.wanted
        }

    def read(self, rows: Sequence[Mapping[str, Any]]) -> Values | None:
        """None if the rows must go through the parser."""
        if len(rows) > MOST_ROWS:
            return None
        try:
            return {
                name: [take(row.get(name)) for row in rows] for name, take in self._takers.items()
            }
        except _NotPlain:
            return None
