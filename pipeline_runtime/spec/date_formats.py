"""`source.date_format`: an epoch unit, or strftime directives that become a regular expression."""

import re

EPOCHS = {"epoch_s": "s", "epoch_ms": "ms", "epoch_us": "us", "epoch_ns": "ns"}
SERIAL = "excel"  # days since 30 December 1899, in local time
ANY_EPOCH = "epoch"  # each value's size says its unit
NUMBERED = (*EPOCHS, ANY_EPOCH, SERIAL)
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%-": "%"}
_DIRECTIVES = {
    **{f"%{name}": rf"(?P<{name}>\d\d?)" for name in "mdHMS"},
    **dict.fromkeys(("%b", "%B"), r"(?P<b>[a-z]{3,9})"),
    **dict.fromkeys(("%a", "%A"), r"\pL+"),
    **dict.fromkeys(("%z", "%Z"), r"(?P<z>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)"),
    "%Y": r"(?P<Y>\d{4})",
    "%y": r"(?P<y>\d\d)",
    "%e": r" ?(?P<d>\d\d?)",
    "%j": r"(?P<j>\d{1,3})",
    "%I": r"(?P<H>\d\d?)",
    "%f": r"(?P<f>\d+)",
    "%p": r"(?P<p>[ap]\.?m\.?)",
    "%%": "%",
}


def date_pattern(date_format: str) -> str:
    """An RE2 pattern with one named group per field. Raises ValueError for a bad format."""
    for short, full in _SHORTHANDS.items():
        date_format = date_format.replace(short, full)
    parts = []
    for token in re.findall(r"%.?|[^%]", date_format, re.DOTALL):
        if token.startswith("%") and token not in _DIRECTIVES:
            raise ValueError(f"{token} is not one of {' '.join(sorted(_DIRECTIVES))}")
        parts.append(_DIRECTIVES.get(token) or rf"\x{{{ord(token):x}}}")
    groups = re.findall(r"\?P<(\w)>", "".join(parts))
    if not {"Y", "y"} & set(groups) or len(groups) != len(set(groups)):
        raise ValueError(
            f"use one of {', '.join(NUMBERED)}, or a format with a year and no field twice, "
            "as in %d/%m/%Y %H:%M"
        )
    return "".join(parts)
