"""A parsed expression: a small typed tree of the operators in `operators.py`."""

from dataclasses import dataclass
from typing import Any

NULL = "null"  # the type of a bare NULL, which fits wherever it stands


@dataclass(frozen=True, eq=False)
class Node:
    """`type` is a column's scalar type. Floats are computed in 64 bits, and times in microseconds.

    `value` is a column's name, a literal's value, or what else an operator needs beside `args`.
    A node may be an argument of several others, and is then computed once. `places` is of a
    float that stands for an exact decimal, as the 0.1 in an expression does.
    """

    op: str
    type: str
    args: tuple["Node", ...] = ()
    value: Any = None
    places: int | None = None


@dataclass(frozen=True)
class Expression:
    root: Node
    columns: tuple[str, ...]  # those that it reads


def literal(value: Any, kind: str) -> Node:
    """None is missing."""
    return Node("literal", kind, value=value)


def choice(condition: Node, then: Node, otherwise: Node | None = None) -> Node:
    return Node("if", then.type, (condition, then, otherwise or literal(None, then.type)))
