"""Text: valid UTF-8, with the spellings of "missing" made null."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.parsing.outcome import Converted, mask, matches, only

SPACES = " \t\r\n\xa0\u202f\u2009"
# Missing in any column that is not a string.
NOT_AVAILABLE = (
    *("", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "None", "NaT"),
    *(
        sign + word
        for sign in ("", "-", "+")
        for name in ("NaN", "Inf", "Infinity")
        for word in (name, name.lower(), name.upper())
    ),
)
_FULL_WIDTH = "[\u3000\uff01-\uff5e\uffe0-\uffe6]"
_OTHER_DIGITS = rf"{_FULL_WIDTH}|[^\P{{Nd}}0-9]"
_JOINING = "\u0300-\u036f\u1160-\u11ff\u3099\u309a"  # accents, and parts of Hangul and kana
_LOOKALIKE_BYTES = b"\xcc \xcd \xc2\xa0 \xe1\x85 \xe1\x86 \xe1\x87 \xe3\x82\x99 \xe3\x82\x9a".split(
    b" "
)
_COMPOSED = (
    "has accents stored apart from their letters. They were joined (Unicode NFC), so send the "
    "exported model joined text too, or set `source.trim: false` to keep text as it is."
)
_NO_BREAK = (
    "has no-break spaces inside its text. They are kept, so such a token differs from the same "
    "words with ordinary spaces."
)
_UTF8 = (
    r"(?:[\x00-\x7f]|[\xc2-\xdf][\x80-\xbf]|\xe0[\xa0-\xbf][\x80-\xbf]|\xed[\x80-\x9f][\x80-\xbf]"
    r"|[\xe1-\xec\xee\xef][\x80-\xbf]{2}|\xf0[\x90-\xbf][\x80-\xbf]{2}|[\xf1-\xf3][\x80-\xbf]{3}"
    r"|\xf4[\x80-\x8f][\x80-\xbf]{2})*"
)


def is_utf8(data: bytes) -> bool:
    offsets = pa.array([0, len(data)], pa.int64()).buffers()[1]
    text = pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)])
    try:
        text.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def without(text: Any, words: Sequence[str]) -> Any:
    """The text, with these words made null."""
    found = pc.is_in(text, pa.array(words, text.type))
    return pc.if_else(found, pa.scalar(None, text.type), text) if pc.any(found).as_py() else text


def _changed(text: Any, pattern: str, change: Callable[[str], str]) -> Any:
    """Python changes each distinct value in which the pattern is found."""
    found = pc.unique(text.filter(mask(pc.match_substring_regex(text, pattern))))
    changed = pa.array(map(change, found.to_pylist()), text.type)
    return (
        text if changed.equals(found) else pc.coalesce(changed.take(pc.index_in(text, found)), text)
    )


def _in_ascii(text: str) -> str:
    """Full-width signs, and the digits of any script."""
    narrow = re.sub(_FULL_WIDTH, lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return re.sub(r"\d", lambda found: str(int(found[0])), narrow)


def stripped(text: Any) -> Any:
    """Text that is about to become a number, a time or a truth value."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = _changed(text, _OTHER_DIGITS, _in_ascii)
    return without(pc.utf8_trim(text, SPACES), NOT_AVAILABLE)


def decoded(data: Any) -> Converted:
    data = data.cast(pa.binary())
    try:
        return Converted(data.cast(pa.string()))
    except pa.ArrowInvalid:
        valid = matches(data, _UTF8)
        why = "is not UTF-8 text; if the file has another encoding, set `source.encoding`"
        faults = ((~valid & mask(data.is_valid()), why),)
        return Converted(only(data, valid).cast(pa.string()), faults)


def has_lookalikes(data: bytes) -> bool:
    """A quick test of whether `composed` could have anything to do."""
    return any(each[:1] in data and each in data for each in _LOOKALIKE_BYTES)


def composed(text: Any) -> Converted:
    """Text with each accent joined to its letter (NFC), so that tokens that look alike are."""
    warnings = (_NO_BREAK,) if pc.any(pc.match_substring(text, "\xa0")).as_py() else ()
    joined = _changed(text, f"[{_JOINING}]", functools.partial(unicodedata.normalize, "NFC"))
    return Converted(joined, (), warnings if joined is text else (*warnings, _COMPOSED))
