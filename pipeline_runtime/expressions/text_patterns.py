"""SQL's functions of text as RE2 patterns, which Arrow and TensorFlow run alike."""

import re

Rule = tuple[str, str]  # a pattern, and what replaces each match

MOST_REPEATS = 1000  # RE2's own limit
INTEGER = r"-?\d{1,18}"
DECIMAL = r"-?(\d{1,18}(\.\d{0,6})?|\d{0,6}\.\d{1,18})([eE][+-]?\d{1,2})?"
UNPADDED: Rule = (r"\A\s*\+?|\s+\z", "")


def exactly(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


def like(pattern: str, escape: str | None, *, any_case: bool) -> str:
    tokens = re.findall(rf"{re.escape(escape)}.|." if escape else ".", pattern, re.DOTALL)
    parts = ({"%": ".*", "_": "."}.get(token) or exactly(token[-1]) for token in tokens)
    return f"(?s{'i' * any_case}){''.join(parts)}"


def trim(characters: str, side: str) -> Rule:
    run = f"[{exactly(characters)}]+"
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
