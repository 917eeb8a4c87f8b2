"""SQL's functions of text as RE2 patterns, which Arrow and TensorFlow run alike."""

import functools
import re

Rule = tuple[str, str]  # a pattern, and what replaces each match

MOST_REPEATS = 1000  # RE2's own limit
_LARGEST_INT = str(2**63 - 1)
# Nineteen digits fit if, where they first differ from the largest int's, they are lower.
_LOWER_INTS = "|".join(
    rf"{_LARGEST_INT[:at]}[0-{int(digit) - 1}]\d{{{18 - at}}}"
    for at, digit in enumerate(_LARGEST_INT)
    if digit != "0"
)
INTEGER = rf"-?(\d{{1,18}}|{_LOWER_INTS}|{_LARGEST_INT})"
DECIMAL = r"-?(\d{1,23}(\.\d*)?|\.\d+)([eE][+-]?\d{1,2})?"
SHORTENED: Rule = (r"\A([-.\d]{26})\d+", r"\1")  # TensorFlow reads numbers of up to 31 characters
UNPADDED: Rule = (r"\A\s*\+?|\s+\z", "")
_LAST_CASED = 0x1FFFF  # later characters have no case
# The two letters whose other case is one letter in SQL, and two in Python.
_ONE_LETTER = {"lower": {0x130: ord("i")}, "upper": {0xDF: 0x1E9E}}


@functools.cache
def case_table(case: str) -> dict[int, int]:
    """Letter by letter, as in SQL. A letter that would become several stays as it is."""
    changed = enumerate(map(getattr(str, case), map(chr, range(_LAST_CASED))))
    table = {code: ord(new) for code, new in changed if len(new) == 1 and ord(new) != code}
    return dict(sorted((table | _ONE_LETTER[case]).items()))


def exactly(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


def like(pattern: str, escape: str | None) -> str:
    tokens = re.findall(rf"{re.escape(escape)}.|." if escape else ".", pattern, re.DOTALL)
    parts = ({"%": ".*", "_": "."}.get(token) or exactly(token[-1]) for token in tokens)
    return f"(?s){''.join(parts)}"


def trim(characters: str | None, side: str) -> Rule:
    """Without `characters`, of spaces of any width."""
    run = f"[{exactly(characters)}]+" if characters else r"\p{Zs}+"
    ends = {"LEADING": rf"\A{run}", "TRAILING": rf"{run}\z"}
    return ends.get(side) or "|".join(ends.values()), ""


def replacement(old: str, new: str) -> Rule:
    return exactly(old), new.replace("\\", "\\\\")
