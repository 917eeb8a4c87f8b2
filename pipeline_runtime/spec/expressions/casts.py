"""CAST between the types of columns, and to DECIMAL. A value that does not fit is missing."""

from pipeline_runtime.spec.expressions import nodes, text_patterns
from pipeline_runtime.spec.expressions.tree import NULL, Node, choice, literal

_INTS_END = 2.0**63
_EXACT_INTS = 2.0**53  # a float holds every whole number up to here
_TEXT_PLACES = 12  # text is an exact decimal, and is taken to have at most so many places


def _from_text(text: Node, kind: str, form: str) -> Node:
    bare = Node("replace", "string", (text,), text_patterns.UNPADDED)
    number = choice(Node("matches", "bool", (bare,), form), bare)
    if kind == "float":
        number = Node("replace", "string", (number,), text_patterns.SHORTENED)
    return Node("to_number", kind, (number,), f"{kind}64")


def _as_written(value: Node) -> Node:
    if value.type != "string":
        return value
    return nodes.with_places(_from_text(value, "float", text_patterns.DECIMAL), _TEXT_PLACES)


def _to_int(number: Node, end: float) -> Node:
    """A float's halves go to the even number, and an exact decimal's away from zero."""
    is_exact = number.places is not None
    whole = nodes.rounded(number, 0) if is_exact else nodes.of_floats("round_to_even", number)
    return Node("cast", "int", (choice(nodes.is_smaller(whole, end), whole),), "int64")


def cast(value: Node, kind: str) -> Node | None:
    """None if SQL's databases differ on the result."""
    if kind == "float" and value.type in ("int", "float", "bool"):
        return Node("cast", kind, (value,), "float64")
    if value.type in (kind, NULL):
        return nodes.as_type(value, kind)
    match value.type, kind:
        case "bool", "int":
            return Node("cast", kind, (value,), "int64")
        case "float", "int":
            return _to_int(value, _INTS_END)
        case (("int" | "float"), "bool"):
            return nodes.negated(nodes.is_zero(value))
        case (("int" | "bool"), "string"):
            return Node("to_text", "string", (value,))
        case "string", "float":
            return _from_text(value, kind, text_patterns.DECIMAL)
        case "string", "int":
            whole = _from_text(value, kind, text_patterns.INTEGER)
            return nodes.coalesce(whole, _to_int(_as_written(value), _EXACT_INTS))
    return None


def to_decimal(value: Node, digits: int, places: int) -> Node | None:
    if value.type == "timestamp":
        return None
    if value.type == NULL:
        return nodes.with_places(literal(None, "float"), places)
    number = Node("cast", "int", (value,), "int64") if value.type == "bool" else _as_written(value)
    number = nodes.rounded(number, places)
    fitting = choice(nodes.is_smaller(number, float(10 ** (digits - places))), number)
    return nodes.with_places(fitting, places)
