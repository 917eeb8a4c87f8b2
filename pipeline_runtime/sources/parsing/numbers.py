"""Integers, floats and truth values, from text or from other numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.parsing.outcome import Converted, Mask, mask, matches, only, whole
from pipeline_runtime.sources.parsing.strings import stripped

LEAST_INT = -(2**63)
_EXACT_FLOATS = 2.0**53
_FLOAT32_MAX = float(np.finfo(np.float32).max)
# The digits to try when recovering the decimal behind a 32-bit float. Any number of 6 digits
# survives the round trip, and most of 7.
_FLOAT32_DIGITS = (6, 7)
_POWERS_OF_TEN = np.array([float(10**n) for n in range(23)])  # those that 64 bits hold exactly
_TOO_LARGE = "does not fit a 64-bit integer; if it is an id, declare the column `string`"
_NOT_WHOLE = "is not a whole number; to keep fractions, declare the column `float`"
_ROUNDED = "has lost digits to rounding; export the column as integers or as text"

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
    text = stripped(text)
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


def finite(values: Any) -> Converted:
    """Of 64-bit floats. A feature has 32 bits, so a value must lie within their range."""
    values = whole(values)
    if values.null_count == len(values):
        return Converted(values)
    slots = _slots(values, np.float64)
    if max(float(slots.max()), -float(slots.min())) <= _FLOAT32_MAX:
        return Converted(values)
    numbers = values.to_numpy(zero_copy_only=False)
    with np.errstate(over="ignore"):
        fits = np.isfinite(numbers.astype(np.float32))
    too_large = np.isfinite(numbers) & ~fits
    return Converted(only(values, fits), ((too_large, "is too large for a 32-bit float"),))


def widened(values: Any) -> Any:
    """32-bit floats as the decimals that they stand for: 0.1, and not 0.10000000149."""
    narrow = whole(values).to_numpy(zero_copy_only=False)
    exact = narrow.astype(np.float64)
    found = exact
    with np.errstate(all="ignore"):
        before_point = np.floor(np.log10(np.abs(exact))) + 1
        before_point = np.nan_to_num(before_point, posinf=0, neginf=0).astype(np.intp)
        for digits in reversed(_FLOAT32_DIGITS):
            scale = _POWERS_OF_TEN.take(digits - before_point, mode="clip")
            decimal = np.rint(exact * scale) / scale
            found = np.where(decimal.astype(np.float32) == narrow, decimal, found)
    return pa.array(found, from_pandas=True)


def bools_from_text(text: Any) -> Converted:
    words = pc.utf8_lower(stripped(text))
    true, false = (mask(pc.is_in(words, pa.array(each))) for each in (_TRUE, _FALSE))
    bad = mask(words.is_valid()) & ~true & ~false
    why = "is not true or false (nor yes or no, nor 1 or 0)"
    return Converted(pa.array(true, mask=~(true | false)), ((bad, why),))
