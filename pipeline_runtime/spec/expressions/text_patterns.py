"""SQL's functions of text as RE2 patterns, which Arrow and TensorFlow run alike."""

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


def substring(start: int, length: int | None) -> Rule:
    """`start` counts from 1."""
    kept = ".*" if length is None else f".{{0,{length}}}"
    return rf"(?s)\A.{{0,{start - 1}}}({kept}).*\z", r"\1"


def right(length: int) -> Rule:
    return rf"(?s)\A.*?(.{{0,{length}}})\z", r"\1"


def split_part(separator: str, number: int) -> Rule:
    cut = exactly(separator)
    return rf"(?s)\A(?:(?:.*?{cut}){{{number - 1}}}(.*?)(?:{cut}.*)?|.*)\z", r"\1"


def replacement(old: str, new: str) -> Rule:
    return exactly(old), new.replace("\\", "\\\\")
