"""The parts of a parsed node that the parser would pass over, and so must refuse."""

from typing import Any

from sqlglot import exp

_Type = exp.DataType.Type
_OPERANDS = {"this", "expression", "expressions"}
# By kind of node: the other parts that the parser reads, or that say what it does in any case.
_READ = {
    "between": {"low", "high", "symmetric"},
    "case": {"ifs", "default"},
    "cast": {"to"},
    "column": {"table", "db", "catalog"},
    "concat": {"safe", "coalesce"},
    "dayofweek": {"zero_based"},
    "dpipe": {"safe"},
    "greatest": {"ignore_nulls"},
    "if": {"true", "false"},
    "ilike": {"negate"},
    "is": {"negate"},
    "least": {"ignore_nulls"},
    "like": {"negate"},
    "literal": {"is_string"},
    "replace": {"replacement"},
    "round": {"decimals"},
    "splitpart": {"delimiter", "part_index"},
    "substring": {"start", "length"},
    "trim": {"position"},
    "trycast": {"to", "safe"},
}
# Any other type has a range or a precision of its own, which no column has.
_TYPES = {
    *(_Type.INT, _Type.BIGINT, _Type.FLOAT, _Type.DOUBLE, _Type.BOOLEAN, _Type.TEXT),
    *(_Type.DATE, _Type.TIMESTAMP, _Type.TIMESTAMPNTZ, _Type.TIMESTAMPTZ),
}
_USUAL_DECIMAL = (18, 3)
_MOST_DIGITS = 38


def decimal_size(to: Any) -> tuple[int, int]:
    """A DECIMAL's digits, and how many of them follow the point."""
    given = [int(each.name) for each in to.expressions if each.name.isdecimal()]
    return (given[0], sum(given[1:2])) if given else _USUAL_DECIMAL


def _of_type(to: Any) -> str | None:
    if to.this == _Type.DECIMAL:
        digits, places = decimal_size(to)
        is_sound = len(to.expressions) <= 2 and all(e.name.isdecimal() for e in to.expressions)
        if is_sound and max(places, 1) <= digits <= _MOST_DIGITS:
            return None
        return f"DECIMAL takes up to {_MOST_DIGITS} digits, and no more places than digits."
    if to.this in _TYPES and not to.expressions:
        return None
    return f"{to.sql()} can't be used here. Use BIGINT, DOUBLE, DECIMAL, VARCHAR or BOOLEAN."


def part_of(e: Any) -> str | None:
    """Why the node can't be read as it is written, if it can't."""
    read = _OPERANDS | _READ.get(e.key, set())
    if parts := [name for name, value in e.args.items() if value and name not in read]:
        name = e.sql_name() if isinstance(e, exp.Func) else e.key.upper()
        return f"{name} can't take this part here ({parts[0].replace('_', ' ')}). Leave it out."
    if isinstance(e, exp.Is) and not isinstance(e.expression, exp.Null | exp.Boolean):
        return "IS takes NULL, TRUE or FALSE. Use = for a value."
    return _of_type(e.to) if isinstance(e, exp.Cast) else None
