"""Builds SQL's logic and arithmetic from the few operators that both engines have."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline_runtime.spec.expressions.tree import NULL, Node, choice, literal

_LEAST_INT = -(2**63)  # stands for a missing int in a tensor, so no result may be it
_WHOLE_FROM = 2.0**52  # a float this large has no fraction
_WRAPPED_BY = 2.0**62  # an int that overflowed is further than this from its value as a float
_MOST_PLACES = 22  # 64 bits hold the powers of ten exactly up to here


def as_type(node: Node, kind: str) -> Node:
    """For a bare NULL, or an int where a float is wanted."""
    if node.type == kind:
        return node
    if node.type == NULL or node.op == "literal":
        return with_places(literal(node.value, kind), places_of(node))
    return Node("cast", kind, (node,), "float64", places_of(node))


def negated(node: Node) -> Node:
    return Node("logical_not", "bool", (node,))


def any_of(nodes: Sequence[Node]) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    half = len(nodes) // 2
    return Node("or", "bool", (any_of(nodes[:half]), any_of(nodes[half:])))


def all_of(nodes: Sequence[Node]) -> Node:
    return negated(any_of([negated(node) for node in nodes]))


def known(node: Node) -> Node:
    return Node("is_known", "bool", (node,))


def coalesce(first: Node, second: Node) -> Node:
    return choice(known(first), first, second)


def is_zero(number: Node) -> Node:
    return Node("equal", "bool", (number, literal(0, number.type)))


def of_floats(op: str, *args: Node | float) -> Node:
    nodes = (as_type(a, "float") if isinstance(a, Node) else literal(a, "float") for a in args)
    return Node(op, "float", tuple(nodes))


def is_smaller(number: Node, limit: float) -> Node:
    """In size, whatever its sign."""
    return Node("greater", "bool", (literal(limit, "float"), of_floats("abs", number)))


def places_of(*nodes: Node) -> int | None:
    """The most decimal places among exact numbers, or None if one of them is a float."""
    each = [0 if node.type in ("int", NULL) else node.places for node in nodes]
    return None if None in each else max(filter(None, each), default=0)


def with_places(node: Node, places: int | None) -> Node:
    is_exact = node.type == "float" and places is not None and places <= _MOST_PLACES
    return replace(node, places=places) if is_exact else node


def _scaled(number: Node, places: int) -> Node:
    return of_floats("multiply" if places >= 0 else "divide", number, float(10 ** abs(places)))


def _exactly(number: Node, places: int | None) -> Node:
    """The float nearest to a decimal that arithmetic has missed by a hair: 3 * 0.1 is 0.3."""
    if not places or places > _MOST_PLACES:
        return with_places(number, places)
    units = _scaled(number, places)
    nearest = _scaled(of_floats("round_to_even", units), -places)
    return with_places(choice(is_smaller(units, _WHOLE_FROM), nearest, number), places)


def arithmetic(op: str, left: Node, right: Node) -> Node:
    """Of `add`, `subtract` and `multiply`. An int that would overflow is missing."""
    estimate = of_floats(op, left, right)
    if "float" in (left.type, right.type):
        places = places_of(left, right)
        if op == "multiply" and places is not None:
            places = (places_of(left) or 0) + (places_of(right) or 0)
        return _exactly(estimate, places)
    exact = Node(op, "int", (left, as_type(right, "int")))
    fits = is_smaller(of_floats("subtract", estimate, exact), _WRAPPED_BY)
    is_least = Node("equal", "bool", (exact, literal(_LEAST_INT, "int")))
    return choice(all_of([fits, negated(is_least)]), exact)


def remainder(left: Node, right: Node) -> Node:
    if "float" not in (left.type, right.type):
        return Node("remainder", "int", (left, choice(negated(is_zero(right)), right)))
    if not (places := places_of(left, right)):
        return with_places(of_floats("remainder", left, right), places)
    units = (of_floats("round_to_even", _scaled(each, places)) for each in (left, right))
    return with_places(_scaled(of_floats("remainder", *units), -places), places)


def rounded(number: Node, places: int) -> Node:
    """Halves go away from zero."""
    own = places_of(number)
    units = _exactly(_scaled(number, places), None if own is None else max(own - places, 0))
    size = of_floats("abs", units)
    below = of_floats("floor", size)
    goes_up = Node(
        "greater_equal", "bool", (of_floats("subtract", size, below), literal(0.5, "float"))
    )
    whole = choice(goes_up, of_floats("add", below, 1), below)
    found = _scaled(of_floats("multiply", whole, of_floats("sign", number)), -places)
    found = choice(is_smaller(units, _WHOLE_FROM), found, as_type(number, "float"))
    return with_places(found, None if own is None else min(own, max(places, 0)))
