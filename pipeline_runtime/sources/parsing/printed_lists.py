"""A list as JSON, Python, NumPy, Spark, R or a database prints it."""

import json
import re
from typing import Any

import pyarrow.compute as pc

from pipeline_runtime.sources.parsing.outcome import matches

IN_BRACKETS = r"(?s)\[.*\]|\{.*\}"
# What may stand around the items, and how to leave them in plain brackets.
_WRAPPERS = (
    (r"(?:np\.)?(?:array|tensor|DenseVector|list)\((\[.*\])(?:,\s*(?:dtype|shape)=.*)?\)", r"\1"),
    (r"(?:WrappedArray|ArraySeq|ArrayBuffer|List|Vector|c|set)\((.*)\)", r"[\1]"),
    (r"(?:ARRAY|\[-?\d+:-?\d+\]=)(\[.*\]|\{.*\})", r"\1"),
    (r"""\(((?:(?:'[^']*'|"[^"]*"|[\d.eE+-]+|None),.*)?)\)""", r"[\1]"),
)
_WRAPPED = "(?s)" + "|".join(pattern for pattern, _ in _WRAPPERS)
PRINTED = rf"\s*(?:{IN_BRACKETS}|{_WRAPPED})\s*"

_QUOTED = r"""[ub]?(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
_MISSING = ("null", "NULL", "None", "nan", "<NA>", "undefined")
_CALLED = rf"(?:np\.\w+|Decimal)\((?:{_QUOTED}|[^()]*)\)"
_BARE = r"""[^,\[\]{}"'\s][^,\[\]{}"]*+"""
_SPACED_ITEM = rf"{_CALLED}|{_QUOTED}|{'|'.join(_MISSING)}|\.\.\."
# Items between spaces, as NumPy has them, and between commas.
_GRAMMARS = [
    re.compile(rf"\s*({item})\s*{after}", re.DOTALL)
    for item, after in (
        (_SPACED_ITEM, r"(?:(?<=\s)|\Z)"),
        (f"{_CALLED}|{_QUOTED}|{_BARE}|", r"(?:,|\Z)"),
    )
]
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)", re.DOTALL)
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "0": "\0"}
SHORTENED = re.compile(r"(?:^|[\s,\[])(?:\.\.\.|…)(?:[\s,\]]|$)")


def unwrapped(text: Any) -> Any:
    if matches(text, _WRAPPED).any():
        for pattern, replacement in _WRAPPERS:
            text = pc.replace_substring_regex(text, f"(?s)^{pattern}$", replacement)
    return text


def unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        code = found[1]
        return chr(int(code[1:], 16)) if code[1:] else _LETTERS.get(code, code)

    return _ESCAPE.sub(character, text)


def _item(token: str) -> str | None:
    if re.fullmatch(_CALLED, token, re.DOTALL):
        token = token[token.index("(") + 1 : -1]
    if re.fullmatch(_QUOTED, token, re.DOTALL):
        return unescaped(token.lstrip("ub")[1:-1])
    return None if token in _MISSING else token


def _tokens(inner: str) -> list[str] | None:
    for grammar in _GRAMMARS:
        tokens, at = [], 0
        while at < len(inner) and (found := grammar.match(inner, at)):
            tokens.append(found[1].strip())
            at = found.end()
        if at == len(inner):
            return tokens
    return None


def is_shortened(text: str) -> bool:
    """Whether whatever printed the list put dots in place of some items."""
    return bool(SHORTENED.search(re.sub(_QUOTED, "x", text, flags=re.DOTALL))) and len(text) > 5


def items(text: str) -> list[str | None] | None:
    """The items in the brackets, or None if they are not all plain values."""
    inner = text[1:-1].strip()
    try:
        try:
            found = json.loads(f"[{inner}]", parse_int=str, parse_float=str, parse_constant=str)
        except ValueError:
            if (tokens := _tokens(inner)) is None or is_shortened(text):
                return None
            found = list(map(_item, tokens))
        if any(isinstance(item, list | dict) for item in found):
            return None
        return [None if item is None else str(item).encode().decode() for item in found]
    except (ValueError, RecursionError):
        return None
