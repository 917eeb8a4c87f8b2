"""Integers, floats and truth values, from text or from other numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.values.outcome import Converted, Mask, mask, matches, only, whole
from pipeline_runtime.sources.values.strings import stripped

LEAST_INT = -(2**63)
_EXACT_FLOATS = 2.0**53
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_STEPS_NEEDED = 1000  # float32 values across a column's range
_TOO_LARGE = "does not fit a 64-bit integer; if it is an id, declare the column `string`"
_NOT_WHOLE = "is not a whole number; to keep fractions, declare the column `float`"
_ROUNDED = "has lost digits to rounding; export the column as integers or as text"
SPREAD_LOST = (
    "varies too little for its size: 32-bit floats keep 7 digits, so most of its differences are "
    "lost. Declare it `int` or `timestamp`, or subtract a constant at the source."
)

# Arrow's own parser, which reads clean files, takes hexadecimal. The two must agree.
HEX = "0[xX][0-9a-fA-F]{1,16}"
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_PLAIN = rf"[+-]?(?:\d+\.?\d*|\.\d+){_EXPONENT}"
_GAPS = " '’\xa0\u202f\u2009"
_CURRENCY = r"(?:US\$|R\$|[$€£¥₹]|USD|EUR|GBP|CHF)"
_GAP = "[ \xa0\u202f]?"
# Each is applied only if some value needs it: signs and currency, as spreadsheets show them.
_DRESS = (
    ("[−–]", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (rf"^([+-]?){_CURRENCY}{_GAP}", r"\1"),
    (rf"{_GAP}{_CURRENCY}$", ""),
    (r"^([\d.,]+)-$", r"-\1"),
)
_TRUE = ("true", "t", "yes", "y", "on", "1", "1.0", "wahr", "ja", "vrai", "oui", "verdadero", "sí")
_FALSE = ("false", "f", "no", "n", "off", "0", "0.0", "falsch", "nein", "faux", "non", "falso")


def written_with(text: Any, mark: str) -> Mask:
    """Which values are numbers if `mark` is the decimal mark."""
    point, group = (r"\.", f"[,{_GAPS}]") if mark == "." else (",", f"[.{_GAPS}]")
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    if mark == ".":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # lakhs and crores
    bare = rf"(?:\d+(?:{point}\d*)?|{point}\d+){_EXPONENT}"
    return matches(text, rf"[+-]?(?:{bare}|(?:{grouped})(?:{point}\d*)?)")


def undressed(text: Any) -> Any:
    """Numbers without their padding and currency, and with a leading minus."""
    text = stripped(text)
    if (mask(text.is_valid()) & ~matches(text, r"[+-]?[\d.,]+")).any():
        for pattern, replacement in _DRESS:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def plain(text: Any, decimal_mark: Callable[[Any], str]) -> Converted:
    """The numbers as programs write them. `decimal_mark` is asked only if it matters."""
    text = undressed(text)
    mark = decimal_mark(text) if matches(text, ".*[.,].*").any() else "."
    good = written_with(text, mark)
    bad = mask(text.is_valid()) & ~good
    other = bad & written_with(text, "," if mark == "." else ".") if bad.any() else bad
    text = only(text, good)
    if mark == "," or not matches(text, _PLAIN)[good].all():
        text = pc.replace_substring_regex(text, f"[{',' if mark == '.' else '.'}{_GAPS}]", "")
        text = pc.replace_substring(text, ",", ".")
    faults = (
        (other, f"is not a number where the decimal mark is {mark!r}; see `source.decimal`"),
        (bad, "is not a number; if it means missing, add it to `source.null_values`"),
    )
    return Converted(text, faults)


def ints_from_text(text: Any, decimal_mark: Callable[[Any], str]) -> Converted:
    is_hex = matches(text, rf"[ \t]*{HEX}[ \t]*")
    hexes = stripped(only(text, is_hex)).cast(pa.int64())
    text, faults, _ = plain(only(text, ~is_hex), decimal_mark)
    digits = pc.replace_substring_regex(text, r"^(?:\+|(-))?0*(\d+)(?:\.0*)?$", r"\1\2")
    is_whole = matches(digits, r"-?\d+")
    wide = only(digits, matches(digits, r"-?\d{1,19}")).cast(pa.decimal128(19, 0))
    low, high = (pa.scalar(bound, wide.type) for bound in (LEAST_INT, -LEAST_INT - 1))
    fits = mask(pc.and_(pc.greater_equal(wide, low), pc.less_equal(wide, high)))
    # A spreadsheet shows a long id as 1.23457E+11, and saves it so.
    shortened = matches(text, r"\d\.\d{1,5}E\+[1-9]\d")
    has_exponent = matches(text, ".*[eE].*")
    rest = ints_from_floats(only(text, has_exponent & ~shortened).cast(pa.float64()))
    values = pc.coalesce(only(digits, fits).cast(pa.int64()), rest.values, hexes)
    faults += ((is_whole & ~fits, _TOO_LARGE), (shortened, _ROUNDED), *rest.faults)
    return Converted(
        values, (*faults, (mask(text.is_valid()) & mask(values.is_null()), _NOT_WHOLE))
    )


def floats_from_text(text: Any, decimal_mark: Callable[[Any], str]) -> Converted:
    """In 64 bits. Like Arrow's own parser, it takes a number too large for those as infinite."""
    text = only(text, ~matches(text, r"(?i)[ \t]*[+-]?(nan(\(\w*\))?|inf|infinity)[ \t]*"))
    is_percent = matches(text, rf".*\d{_GAP}%\s*")
    if is_percent.any():
        text = pc.replace_substring_regex(text, r"%\s*$", "")
    text, faults, _ = plain(text, decimal_mark)
    values = text.cast(pa.float64())
    if is_percent.any():
        values = pc.divide(values, pa.array(np.where(is_percent, 100.0, 1.0)))
    return Converted(values, faults)


def ints_from_floats(values: Any) -> Converted:
    exact = 2.0**24 if values.type == pa.float32() else _EXACT_FLOATS
    numbers = whole(values).cast(pa.float64()).to_numpy(zero_copy_only=False)
    known = np.isfinite(numbers)
    size = np.abs(numbers)
    fraction, rounded = known & (numbers != np.floor(numbers)), known & (size > exact)
    good = known & ~fraction & ~rounded
    ints = pa.array(np.where(good, numbers, 0).astype(np.int64), mask=~good)
    too_large = known & (size >= 2.0**63)
    return Converted(ints, ((fraction, _NOT_WHOLE), (too_large, _TOO_LARGE), (rounded, _ROUNDED)))


def ints_from_ints(values: Any) -> Converted:
    if values.type == pa.uint64():
        too_large = mask(pc.greater(values, pa.scalar(-LEAST_INT - 1, pa.uint64())))
        return Converted(only(values, ~too_large).cast(pa.int64()), ((too_large, _TOO_LARGE),))
    values = whole(values if values.type == pa.int64() else values.cast(pa.int64()))
    if len(values) and _slots(values, np.int64).min() == LEAST_INT:
        values = only(values, mask(pc.not_equal(values, LEAST_INT)))
    return Converted(values)


def _slots(values: Any, dtype: Any) -> Any:
    """The array's memory, with whatever lies under its nulls: quick to scan, and only a hint."""
    return np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * 8)


def narrowed(values: Any) -> Converted:
    """64-bit floats as finite 32-bit ones."""
    values = whole(values)
    if values.null_count == len(values):
        return Converted(pa.nulls(len(values), pa.float32()))
    faults: tuple[tuple[Mask, str], ...] = ()
    slots = _slots(values, np.float64)
    peak = max(float(slots.max()), -float(slots.min()))
    if not peak <= _FLOAT32_MAX:
        numbers = np.abs(values.to_numpy(zero_copy_only=False))
        with np.errstate(over="ignore"):
            fits = np.isfinite(numbers.astype(np.float32))
        faults = ((np.isfinite(numbers) & ~fits, "is too large for a 32-bit float"),)
        values, peak = only(values, fits), float(numbers[fits].max(initial=0))
    narrow = values.cast(pa.float32(), safe=False)
    return Converted(narrow, faults, (SPREAD_LOST,) if _loses_spread(values, narrow, peak) else ())


def _loses_spread(values: Any, narrow: Any, peak: float) -> bool:
    needed = peak * 2.0**-23 * _STEPS_NEEDED
    glance = [value for value in values.slice(0, 8).to_pylist() if value is not None]
    if glance and max(glance) - min(glance) > needed:
        return False
    low, high = pc.min_max(values).as_py().values()
    if low is None or not 0 < high - low < needed:
        return False
    return bool(pc.any(pc.not_equal(values, narrow.cast(pa.float64()))).as_py())


def bools_from_text(text: Any) -> Converted:
    words = pc.utf8_lower(stripped(text))
    true, false = (mask(pc.is_in(words, pa.array(each))) for each in (_TRUE, _FALSE))
    bad = mask(words.is_valid()) & ~true & ~false
    why = "is not true or false (nor yes or no, nor 1 or 0)"
    return Converted(pa.array(true, mask=~(true | false)), ((bad, why),))
