"""Columns whose values name or reach a person. A vocabulary would copy them into every export."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.cli.init.naming import words
from pipeline_runtime.sources.parsing.outcome import mask

_GLANCE = 5000  # distinct values
_FEWEST_VALUES = 10  # a column called `phone` with fewer says whether there is one
_SHARE = 0.05  # of the distinct values, as where some log in by e-mail and others by a name
_EMAIL = r"[^\s@<>]+@[^\s@<>]+\.\pL{2,}"
_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_BY_VALUE = {
    "phone numbers": r"\+\d[\d ()./-]{7,18}\d|(?:\(\d{3}\) ?|\d{3}[-. ])\d{3}[-. ]\d{4}",
    "IP addresses": rf"[1-9]\d\d?(?:\.{_OCTET}){{3}}"
    r"|(?i:(?:[0-9a-f]{0,4}:){4,7}[0-9a-f]{1,4})",
    "social security numbers": r"\d{3}-\d\d-\d{4}",
    "account or card numbers": r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7} ?[A-Z0-9]{0,3}"
    r"|[3-6]\d{3}(?:[ -]\d{4}){3}",
}
_NUMBERED = "( (number|num|no|nr))?"
_PERSON = "first|last|full|given|family|middle|user|customer|client|patient|contact|employee"
# Each matches the words of a name, joined by spaces.
_BY_NAME = {
    "phone numbers": rf"(.* )?(phone|telephone|tel|mobile|msisdn|fax){_NUMBERED}",
    "social security numbers": rf"(.* )?(ssn|social security|passport|national id){_NUMBERED}",
    "account or card numbers": r"(.* )?(iban|credit card|(card|cc) (number|num|no|nr))",
    "people's names": rf"(.* )?(({_PERSON}) ?name|surname)",
    "addresses": r"(.* )?(address( line)?|addr)",
    "passwords": r"(.* )?(password|passwd)",
}
_DIGITS = r"(\d\W?){6}"
_FEWEST_DIGITS = 10**6  # a whole number below this is a count or a duration, whatever its name


def holds_emails(values: Any) -> bool:
    """Even one, and even inside other text."""
    return bool(mask(pc.match_substring_regex(pc.unique(values), _EMAIL)).any())


def kind_of(name: str, values: Any, is_prose: bool) -> str | None:
    """What the column holds, if it is personal. The words of prose are hashed, so it is safe."""
    values = values.flatten() if pa.types.is_list(values.type) else values
    distinct = pc.unique(values).drop_null()
    if values.type == pa.string():
        if holds_emails(distinct) and not is_prose:
            return "e-mail addresses"
        for kind, pattern in _BY_VALUE.items():
            found = mask(pc.match_substring_regex(distinct[:_GLANCE], f"^(?:{pattern})$"))
            if found.sum() > _SHARE * len(found):
                return kind
    elif not (pa.types.is_integer(values.type) and (pc.max(values).as_py() or 0) >= _FEWEST_DIGITS):
        return None
    has_digits = mask(pc.match_substring_regex(distinct[:_GLANCE].cast("string"), _DIGITS)).any()
    for kind, pattern in _BY_NAME.items():
        if kind.endswith("numbers") and not has_digits:  # `phone` may be the model of one
            continue
        if len(distinct) >= _FEWEST_VALUES and re.fullmatch(pattern, " ".join(words(name))):
            return kind
    return None
