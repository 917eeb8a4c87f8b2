"""Writes YAML with comments. Names and values from the data stay text, whatever they hold."""

import re
from typing import Any

import yaml

_PLAIN = re.compile(r"\d+d|[^\W\d][\w.<>/-]*( [\w.<>/-]+)*|\.{0,2}/[\w./-]+")
_KEYWORDS = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
_COMMENT_COLUMN = 44
_LONGEST_KEY = 1000  # YAML wants a longer one marked with a question mark


def flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if not isinstance(value, str):
        return str(value).lower()
    if _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    return yaml.dump(value, default_style='"', allow_unicode=True, width=1 << 30).strip()


def comment(text: str, depth: int = 0) -> str:
    printable = "".join(each if each.isprintable() else " " for each in text)
    return f"{'  ' * depth}# {printable}"


def line(key: str, value: Any, why: str = "", depth: int = 0) -> str:
    indent, name = "  " * depth, flow(key)
    name = name if len(name) < _LONGEST_KEY else f"? {name}\n{indent}"
    text = f"{indent}{name}:" if value is None else f"{indent}{name}: {flow(value)}"
    return f"{text:<{_COMMENT_COLUMN - 2}}  {comment(why)}" if why else text


def sql_name(name: str) -> str:
    """A column as an expression names it. Quotes keep it from being read as a keyword."""
    from pipeline_runtime.spec.expressions.parse import columns_in

    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name) and columns_in(f"1 + {name}") == (name,)
    return name if is_plain else '"' + name.replace('"', '""') + '"'
