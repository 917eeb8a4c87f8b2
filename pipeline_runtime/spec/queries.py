"""Finds `:start` and `:end` in a source's SQL."""

import re

BOUND = re.compile(r"(?<![:\w\\]):(start|end)\b")
_NOT_CODE = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--.*|^[ \t]*# .*|/\*(?s:.*?)\*/""", re.MULTILINE)


def code_of(query: str) -> str:
    """Text of the same length, with spaces for the comments and all that is in quotes."""
    return _NOT_CODE.sub(lambda found: " " * len(found[0]), query)
