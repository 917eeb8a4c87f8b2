"""A duration in a spec: a number and a unit, as in `90s`, `15m`, `3h` or `7d`."""

import datetime as dt
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_TEXT = re.compile(r"(\d+(?:\.\d+)?) ?([dhms])|0")
_MOST_DAYS = 36_500


def parse_duration(value: Any) -> dt.timedelta:
    if isinstance(value, dt.timedelta):
        return value
    found = _TEXT.fullmatch(str(value).strip())
    if found is None:
        raise ValueError(f"{value!r} is not a duration. Write it as 90s, 15m, 3h or 7d")
    seconds = float(found[1]) * _SECONDS[found[2]] if found[1] else 0
    if seconds > _MOST_DAYS * _SECONDS["d"]:
        raise ValueError(f"{value} is too long. Give at most {_MOST_DAYS}d")
    return dt.timedelta(seconds=seconds)


def duration_text(duration: dt.timedelta) -> str:
    """In the largest unit that divides it."""
    seconds = duration.total_seconds()
    unit = next((unit for unit, size in _SECONDS.items() if seconds % size == 0), "s")
    return f"{seconds / _SECONDS[unit]:f}".rstrip("0").rstrip(".") + unit


Duration = Annotated[
    dt.timedelta, BeforeValidator(parse_duration), PlainSerializer(duration_text, when_used="json")
]
