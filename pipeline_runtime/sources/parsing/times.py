"""Timestamps, from text in the usual spellings, from epoch numbers, or from other times."""

import datetime as dt
import re
from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.parsing.outcome import (
    Ambiguous,
    Converted,
    Mask,
    mask,
    matches,
    only,
    whole,
)
from pipeline_runtime.sources.parsing.strings import stripped
from pipeline_runtime.spec.date_formats import (
    ANY_EPOCH,
    EPOCHS,
    NUMBERED,
    PER_SECOND,
    SERIAL,
    date_pattern,
)
from pipeline_runtime.spec.source import Source

TIMESTAMP = pa.timestamp("us", "UTC")
_NAIVE = pa.timestamp("us")
_FIRST = -62135596800 * 10**6  # the start of the year 1, in microseconds since 1970
_LAST = 253402300800 * 10**6 - 1  # the end of the year 9999
_OUT_OF_RANGE = (
    "is outside the years 1 to 9999; check `source.date_format`, where `epoch` takes any unit"
)
_ALL_IN_1970 = "has times in early 1970 only. Check the unit in `source.date_format`."
ZERO_DATE = (
    r"(?:0000[-/.]?00[-/.]?00|00[-/.]00[-/.]0000)(?:[T ]?00:?00(?::?00(?:\.0+)?)?(?:Z|\+00:?0*)?)?"
)
# Between 1990 and 2100, the size of an epoch number tells its unit, since the ranges don't overlap.
_USUAL_SECONDS = (631_152_000, 4_102_444_800)
_SERIAL_OF_1970 = 25569
_ONE_DAY = 86_400 * 10**6
_USUAL_LATEST_YEAR = 2068  # as in POSIX: 69 is 1969

_CLOCK = (
    r"(?:(?:T|_|,? +|,? at )(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?"
    r" ?(?P<p>[ap]\.?m\.?)? ?(?P<z>Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?)?(?: UTC)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_NAME = r"(?P<b>[a-z]{3,9})\.?"
# `one` and `two` are a day and a month, in an order that the file as a whole must settle.
UNORDERED = r"(?P<one>\d\d?)(?P<mark>[-/.]) ?(?P<two>\d\d?)(?:[-/.] ?(?P<Y>\d{4})|[/.](?P<y>\d\d))"
_SPELLINGS = (
    r"(?P<Y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)日?" + _CLOCK,
    UNORDERED + _CLOCK,
    rf"{_WEEKDAY}{_DAY}[-/ ]?{_NAME}[-/, ]*(?:(?P<Y>\d{{4}})|(?P<y>\d\d)){_CLOCK}",
    rf"{_WEEKDAY}{_NAME}[-/ ]+{_DAY}[-/, ]+(?P<Y>\d{{4}}){_CLOCK}",
    rf"(?P<Y>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}{_CLOCK}",
    rf"{_WEEKDAY}{_NAME} +{_DAY} (?P<H>\d\d):(?P<M>\d\d):(?P<S>\d\d) "
    r"(?:(?P<z>UTC|GMT|[+-]\d{4}) )?(?P<Y>\d{4})",
    r"(?P<Y>(?:19|2\d)\d\d)(?P<m>\d\d)(?P<d>\d\d)"
    r"(?:[T _]?(?P<H>\d\d):?(?P<M>\d\d):?(?P<S>\d\d)(?P<z>Z|[+-]\d{4})?)?",
    # The rest of what Arrow's own parser takes.
    r"(?P<Y>\d{4})-(?P<m>\d\d)-(?P<d>\d\d)[T ](?P<H>\d\d)(?P<z>Z|[+-]\d\d(?::?\d\d)?)?",
)
_ENGLISH = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_ENGLISH.split(), 1)
    for spelling in (name, name[:3], name[:4])
}

DayFirst = Callable[[Any], bool]


class Fields:
    """The named groups of a pattern, for the values that match it."""

    def __init__(self, text: Any, pattern: str) -> None:
        parts = pc.extract_regex(text, f"(?i)^(?:{pattern})$")
        self.rows = np.flatnonzero(mask(parts.is_valid()))
        self._parts = whole(parts.take(self.rows))
        self.names = {field.name for field in parts.type}

    def text(self, name: str) -> Any:
        return self._parts.field(name) if name in self.names else pa.repeat("", len(self.rows))

    def number(self, name: str, default: Any = 0) -> Any:
        if name not in self.names:
            return np.zeros(len(self.rows), np.int64) + default
        given = mask(pc.not_equal(self.text(name), ""))
        return np.where(given, _ints(self.text(name)), default)


def _ints(digits: Any) -> Any:
    return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()


def _years(fields: Fields, text: Any, latest_year: int | None) -> Any:
    """Without `latest_year`, two digits that would lie years ahead may as well be a birth's."""
    latest, short = latest_year or _USUAL_LATEST_YEAR, fields.number("y", -1)
    years = latest - (latest - short) % 100
    ahead = (short >= 0) & (years > dt.date.today().year + 1)
    if ahead.any() and not latest_year:
        at = int(ahead.argmax())
        raise Ambiguous(
            text[int(fields.rows[at])].as_py(),
            f"has a two-digit year, which could be {years[at] - 100} or {years[at]}. Set "
            "`source.latest_year` to the latest year that two digits can stand for.",
        )
    return fields.number("Y", years)


def _dates(fields: Fields, year: Any, day_first: bool) -> tuple[Any, Mask]:
    """Days since 1970, and which of them exist."""
    month, day = fields.number("m", 1), fields.number("d", 1)
    if "one" in fields.names:
        month, day = fields.number("one"), fields.number("two")
        month, day = (day, month) if day_first else (month, day)
    if "b" in fields.names:
        at = pc.index_in(pc.utf8_lower(fields.text("b")), pa.array(list(_MONTHS)))
        month = pa.array(list(_MONTHS.values())).take(at).fill_null(0).to_numpy()
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    start, end = (
        each.astype("datetime64[D]").astype(np.int64)
        for each in (months, months + np.timedelta64(12 if "j" in fields.names else 1, "M"))
    )
    day = fields.number("j", day)
    return start + day - 1, (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)


def _instants(fields: Fields, year: Any, day_first: bool, timezone: str) -> tuple[Any, Mask]:
    """Microseconds since 1970 in UTC, and which of them are real times."""
    days, real = _dates(fields, year, day_first)
    hour, minute, second = (fields.number(name) for name in "HMS")
    if "p" in fields.names:
        morning, evening = (matches(fields.text("p"), f"(?i){half}.*") for half in "ap")
        real &= ~(morning | evening) | (hour <= 12)
        hour = np.where(morning | evening, hour % 12 + 12 * evening, hour)
    real &= (hour < 24) & (minute < 60) & (second <= 60)
    fraction = _ints(pc.utf8_rpad(pc.utf8_slice_codeunits(fields.text("f"), 0, 6), 6, "0"))
    local = (((days * 24 + hour) * 60 + minute) * 60 + second) * 10**6 + fraction
    instants = _in_zone(pa.array(local, _NAIVE), timezone).cast(pa.int64()).to_numpy()
    zone = fields.text("z")
    if (has_zone := mask(pc.not_equal(zone, ""))).any():
        digits = pc.utf8_rpad(pc.replace_substring_regex(zone, r"\D", ""), 4, "0")
        hours, minutes = np.divmod(_ints(digits), 100)
        real &= (hours < 24) & (minutes < 60)
        offset = (hours * 60 + minutes) * np.where(matches(zone, ".*-.*"), -60, 60) * 10**6
        instants = np.where(has_zone, local - offset, instants)
    return instants, real


def _offsets(local: Any, step: int, zone: ZoneInfo) -> Any:
    """The zone's offset in microseconds, at the start of each time's `step`."""
    encoded = pa.array(np.clip(local, _FIRST, _LAST) // step).dictionary_encode()
    starts = (encoded.dictionary.to_numpy() * step).astype("datetime64[us]").tolist()
    offsets = np.array([zone.utcoffset(each) for each in starts], "timedelta64[us]")
    return offsets.astype(np.int64)[encoded.indices.to_numpy()]


def _in_zone(naive: Any, timezone: str) -> Any:
    """Arrow could do this, but only for zones that the operating system has, and up to 2037."""
    if timezone == "UTC":
        return naive.cast(TIMESTAMP)
    local, zone = whole(naive).cast(pa.int64()).fill_null(0).to_numpy(), ZoneInfo(timezone)
    offsets = _offsets(local, _ONE_DAY, zone)
    changing = offsets != _offsets(local + _ONE_DAY, _ONE_DAY, zone)
    offsets[changing] = _offsets(local[changing], 60 * 10**6, zone)
    return pa.array(local - offsets, TIMESTAMP, mask=mask(naive.is_null()))


def from_iso(text: Any, timezone: str) -> Converted | None:
    """The quick way, for a column that is all ISO 8601 with offsets, or all without."""
    for kind in (_NAIVE, TIMESTAMP):
        try:
            text.slice(0, 16).cast(kind)  # failing is slow, so fail on a few
            return from_times(text.cast(kind), timezone)
        except pa.ArrowInvalid:
            continue
    return None


def _declared(date_format: str | None) -> list[str]:
    """A format that has only a date also says how the dates with a time of day are written."""
    if not date_format or date_format in NUMBERED:
        return []
    pattern = date_pattern(date_format)
    return [pattern if re.search(r"\?P<[HMSfpz]>", pattern) else pattern + _CLOCK]


def from_text(text: Any, source: Source, timezone: str, day_first: DayFirst) -> Converted:
    text = pc.replace_substring_regex(stripped(text), "[\xa0\u202f]", " ")
    text = only(text, ~matches(text, ZERO_DATE))
    instants, real = np.zeros(len(text), np.int64), np.zeros(len(text), np.bool_)
    left = mask(text.is_valid())
    given = left.copy()
    for pattern in (*_declared(source.date_format), *_SPELLINGS):
        if not left.any():
            break
        fields = Fields(only(text, left), pattern)
        if len(fields.rows):
            order = "one" in fields.names and day_first(text.take(fields.rows))
            year = _years(fields, text, source.latest_year)
            instants[fields.rows], real[fields.rows] = _instants(fields, year, order, timezone)
            left[fields.rows] = False
    values, faults, _ = _within_range(pa.array(instants, mask=~real))
    number = given & ~real & matches(text, r"-?\d+(\.\d*)?")
    faults += (
        (number, "is a number, not a time; set `source.date_format` to epoch_s, epoch_ms or excel"),
        (left, "is not a time in a known form; set `source.date_format`, as in %d/%m/%Y %H:%M"),
        (given & ~real, "is not a real date or time; see `source.date_format`"),
    )
    return Converted(values, faults)


def declared_order(date_format: str | None) -> bool | None:
    """Whether the format puts the day before the month, if it has both and ends with the year."""
    found = re.match(r"%-?([dm])\W+%-?[dm]", date_format or "")
    return found[1] == "d" if found else None


def _within_range(micros: Any) -> Converted:
    low, high = pc.min_max(micros).as_py().values()
    if low is None or (low >= _FIRST and high <= _LAST):
        return Converted(micros.cast(TIMESTAMP))
    outside = mask(pc.or_(pc.less(micros, _FIRST), pc.greater(micros, _LAST)))
    return Converted(only(micros, ~outside).cast(TIMESTAMP), ((outside, _OUT_OF_RANGE),))


def from_epoch(numbers: Any, unit: str) -> Converted:
    """From int64 or float64 counts of `unit` since 1970."""
    numbers = whole(numbers)
    counts = numbers.fill_null(0).to_numpy()
    known = mask(numbers.is_valid()) & np.isfinite(counts) & (counts != -(2**63))
    seconds = counts / PER_SECOND[unit]
    inside = known & (seconds >= _FIRST / 1e6) & (seconds < (_LAST + 1) / 1e6)
    counts = np.where(inside, counts, 0)
    micros = counts // 1000 if unit == "ns" else counts * (10**6 // PER_SECOND[unit])
    if micros.dtype.kind == "f":
        micros = np.rint(micros).astype(np.int64)
    return Converted(pa.array(micros, TIMESTAMP, mask=~inside), ((known & ~inside, _OUT_OF_RANGE),))


def _other_units(counts: Any, date_format: str) -> tuple[tuple[Mask, str], ...]:
    """The counts that are recent times in a coarser unit, and so fall in January 1970 in this."""
    own, (low, high) = PER_SECOND[EPOCHS[date_format]], _USUAL_SECONDS
    if ((counts < -own * 86_400) | ((counts > high * own / 1000) & (counts < low * own))).any():
        return ()  # the column does reach back to those years
    return tuple(
        (
            (counts >= low * scale) & (counts < high * scale),
            f"looks like epoch_{unit}, not {date_format}; `source.date_format: epoch` reads both",
        )
        for unit, scale in PER_SECOND.items()
        if scale < own
    )


def from_numbers(numbers: Any, date_format: str, timezone: str) -> Converted:
    """From int64 or float64, in one of the NUMBERED formats."""
    if date_format == SERIAL:
        days = pc.subtract(numbers.cast(pa.float64(), safe=False), _SERIAL_OF_1970)
        local = from_epoch(pc.round(pc.multiply(days, 86_400_000)), "ms")
        values, faults, _ = from_times(local.values.cast(_NAIVE), timezone)
        return Converted(values, local.faults + faults)
    counts = whole(numbers).fill_null(0).to_numpy()
    if date_format == ANY_EPOCH:
        steps = np.searchsorted([1e11, 1e14, 1e17], np.abs(counts.astype(np.float64)))
        parts = [
            from_epoch(only(whole(numbers), steps == at), u) for at, u in enumerate(PER_SECOND)
        ]
        return Converted(
            pc.coalesce(*(p.values for p in parts)), sum((p.faults for p in parts), ())
        )
    result = from_epoch(numbers, EPOCHS[date_format])
    result = result._replace(faults=_other_units(counts, date_format) + result.faults)
    latest = pc.max(result.values.cast(pa.int64())).as_py() or 0
    return result._replace(warnings=(_ALL_IN_1970,)) if 0 < latest < 60 * _ONE_DAY else result


def from_times(times: Any, timezone: str) -> Converted:
    """From Arrow's dates and timestamps. Those without a zone are in `timezone`."""
    if pa.types.is_date(times.type):
        times = times.cast(pa.date64()).cast(pa.int64()).cast(pa.timestamp("ms"))
    counts, unit = times.cast(pa.int64()), times.type.unit
    values, faults, _ = _within_range(counts) if unit == "us" else from_epoch(counts, unit)
    if times.type.tz is None and timezone != "UTC":
        values, more, _ = _within_range(_in_zone(values.cast(_NAIVE), timezone).cast(pa.int64()))
        faults += more
    return Converted(values, faults)
