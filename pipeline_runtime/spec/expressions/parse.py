"""SQL text to a typed tree. An error gives the place in the text, and the nearest name."""

import dataclasses
import datetime as dt
import difflib
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any
from zoneinfo import ZoneInfo

import sqlglot
from sqlglot import exp

from pipeline_runtime.spec.expressions import casts, nodes, text_patterns, unread
from pipeline_runtime.spec.expressions.tree import NULL, Expression, Node, choice, literal

MOST_CHARACTERS = 10_000
_MOST_DEPTH = 200
# Past these, RE2 can give up its one-pass search, and take minutes on a long text.
_LONGEST_PATTERN = 256
_MOST_WILDCARDS = 20
_MOST_GROWTH = 32  # of a text through REPLACE. The largest request then makes 256 MiB
_NUMBERS = ("int", "float")
_SCALARS = ("int", "float", "bool", "string", "timestamp")
_TOO_DEEP = "the expression is nested too deeply. Split it up"
_MOST_ROUNDED_PLACES = 300  # a float has no more
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)

_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply"}
_OF_FLOATS = {"ln": "log", "pow": "power"} | {
    name: name for name in ("sqrt", "exp", "sin", "cos", "tan", "asin", "acos", "atan", "atan2")
}
_OF_NUMBERS = {"abs": "abs", "neg": "negative", "sign": "sign", "floor": "floor", "ceil": "ceil"}
_Type = exp.DataType.Type
_CASTS = {
    "string": exp.DataType.TEXT_TYPES,
    "int": exp.DataType.INTEGER_TYPES,
    "float": exp.DataType.REAL_TYPES,
    "bool": {_Type.BOOLEAN},
}
FUNCTIONS = (
    "ABS", "ACOS", "ASIN", "ATAN", "ATAN2", "CAST", "CEIL", "COALESCE", "CONCAT", "CONTAINS", "COS",
    "ENDS_WITH", "EXP", "EXTRACT", "FLOOR", "GREATEST", "IF", "LEAST", "LEFT", "LENGTH", "LN",
    "LOG", "LOG10", "LOG2", "LOWER", "LTRIM", "MOD", "NULLIF", "PI", "POWER", "REPLACE", "RIGHT",
    "ROUND", "RTRIM", "SIGN", "SIN", "SPLIT_PART", "SQRT", "STARTS_WITH", "SUBSTRING", "TAN",
    "TRIM", "UPPER",
)  # fmt: skip
# For EXTRACT: each part's name in `calendar.py`, and what SQL adds to it.
_PARTS = {
    "YEAR": ("year", 0),
    "MONTH": ("month", 1),
    "DAY": ("day", 1),
    "DOY": ("day_of_year", 1),
    "DOW": ("weekday", 1),
    "HOUR": ("hour", 0),
    "MINUTE": ("minute", 0),
}


@functools.lru_cache(1024)
def columns_in(text: str) -> tuple[str, ...]:
    """The names that it reads, before their types are known. `parse` says if it is unsound."""
    try:
        found = sqlglot.condition(text[:MOST_CHARACTERS], dialect="duckdb").find_all(exp.Column)
        return tuple(sorted({".".join(part.name for part in each.parts) for each in found}))
    except (sqlglot.errors.SqlglotError, RecursionError):
        return ()


def parse(text: str, types: Mapping[str, str], timezone: str, *, strict: bool = True) -> Expression:
    """`types` has the columns that it may read. Raises ValueError.

    A stored model's expression is not `strict`: it must open whatever its release passed over.
    """
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"an expression may have {MOST_CHARACTERS:,} characters. Split it up")
    parser = _Parser(text, types, timezone, strict)
    try:
        root = parser.read(sqlglot.condition(text, dialect="duckdb"))
    except sqlglot.ParseError as error:
        if isinstance(error.__cause__, RecursionError) or "nest" in str(error)[:80]:
            raise ValueError(_TOO_DEEP) from None
        found = error.errors[0] if error.errors else {}
        at = len(found.get("start_context") or "") if len(text) < 100 else found.get("col", 1) - 1
        raise ValueError(parser.placed("this is not a whole SQL expression", at)) from None
    except sqlglot.TokenError:
        raise ValueError(parser.placed("a quote is not closed", len(text))) from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if root.type == NULL:
        raise ValueError("the expression is always NULL")
    if _depth(root) > _MOST_DEPTH:
        raise ValueError(_TOO_DEEP)
    return Expression(root, tuple(sorted(parser.columns)))


def _depth(root: Node) -> int:
    level, depth = {root}, 0
    while level:
        level, depth = {arg for node in level for arg in node.args}, depth + 1
    return depth


def _may_be_empty(text: Node) -> bool:
    """Only a '' that is written out is empty. Any other empty text is missing."""
    if text.op == "if":
        return any(map(_may_be_empty, text.args[1:]))
    return text.op == "literal" and text.value == ""


class _Parser:
    """The method `_x` reads what sqlglot calls x."""

    def __init__(self, text: str, types: Mapping[str, str], timezone: str, strict: bool) -> None:
        self._strict = strict
        self._text, self._types, self._zone = text, types, ZoneInfo(timezone)
        self.columns: set[str] = set()
        # By id, with the node that owns it. NULLIF, IN and others read an argument several times.
        self._done: dict[int, tuple[Any, Node]] = {}

    def placed(self, message: str, at: int) -> str:
        start = max(0, at - 60)
        shown = " ".join(self._text[start : at + 40].split("\n"))
        return f"{message}\n    {shown}\n    {' ' * (at - start)}^ character {at + 1}"

    def _fault(self, message: str, where: Any) -> ValueError:
        starts = [each.meta["start"] for each in where.walk() if "start" in each.meta]
        return ValueError(self.placed(message, min(starts, default=0)))

    def _refuse(self, message: str | None, where: Any) -> None:
        if message and self._strict:
            raise self._fault(message, where)

    def read(self, e: Any, *allowed: str) -> Node:
        if id(e) not in self._done:
            self._done[id(e)] = e, self._new(e)
        node = self._done[id(e)][1]
        if allowed and node.type not in (*allowed, NULL):
            raise self._fault(f"expected {' or '.join(allowed)} here, not {node.type}.", e)
        return nodes.as_type(node, allowed[0]) if allowed and node.type == NULL else node

    def _new(self, e: Any) -> Node:
        if e.key in _ARITHMETIC:
            node = self._arithmetic(e)
        elif e.key in _OF_FLOATS:
            parts = filter(None, (e.this, e.args.get("expression")))
            node = nodes.of_floats(
                _OF_FLOATS[e.key], *(self.read(each, *_NUMBERS) for each in parts)
            )
        elif e.key in _OF_NUMBERS and not e.args.get("decimals"):
            node = self._of_number(e)
        elif e.key in ("eq", "neq", "gt", "gte", "lt", "lte"):
            node = self._compare(e.key, e.this, e.expression)
        else:
            node = getattr(self, f"_{e.key}", self._anonymous)(e)
        self._refuse(unread.part_of(e), e)
        return node

    def _anonymous(self, e: Any) -> Node:
        if not isinstance(e, exp.Func):
            raise self._fault(f"`{e.sql()}` can't be used here.", e)
        name = (e.name if e.key == "anonymous" else e.sql_name()).upper()
        near = difflib.get_close_matches(name, FUNCTIONS, 1)
        fix = f"Did you mean {near[0]}?" if near else f"Use one of: {', '.join(FUNCTIONS)}."
        if isinstance(e, exp.AggFunc):
            fix = "`history` gives statistics of other rows."
        raise self._fault(f"{name} is not a function that can be used here. {fix}", e)

    def _column(self, e: Any) -> Node:
        name = ".".join(part.name for part in e.parts)
        if name not in self._types:
            spellings = {known.lower(): known for known in self._types}
            near = difflib.get_close_matches(name.lower(), spellings, 1)
            fix = f"Did you mean {spellings[near[0]]!r}?" if near else "Text takes single quotes."
            raise self._fault(f"{name!r} is not a column that can be used here. {fix}", e)
        if self._types[name] not in _SCALARS:
            raise self._fault(f"{name!r} is {self._types[name]}, not a single value.", e)
        self.columns.add(name)
        return Node("column", self._types[name], value=name)

    def _literal(self, e: Any) -> Node:
        if e.is_string:
            return literal(e.name, "string")
        is_int = e.name.isdecimal() and int(e.name) < 2**63
        if is_int:
            return literal(int(e.name), "int")
        places = None if "e" in e.name.lower() else len(e.name.partition(".")[2])
        return nodes.with_places(literal(float(e.name), "float"), places)

    def _null(self, e: Any) -> Node:
        return literal(None, NULL)

    def _boolean(self, e: Any) -> Node:
        return literal(e.this, "bool")

    def _pi(self, e: Any) -> Node:
        return literal(math.pi, "float")

    def _paren(self, e: Any) -> Node:
        return self.read(e.this)

    def _constant(self, e: Any, kind: str, least: int = 0) -> Any:
        node, most = self.read(e, kind), text_patterns.MOST_REPEATS
        if node.op != "literal" or node.value is None:
            raise self._fault("this must be written out, not computed.", e)
        if not least <= (node.value if kind == "int" else min(len(node.value), most)) <= most:
            wanted = f"a number from {least} to {most}" if kind == "int" else "some text"
            raise self._fault(f"expected {wanted} here.", e)
        return node.value

    def _pattern(self, e: Any, least: int = 0) -> str:
        """The text that a function looks for."""
        text: str = self._constant(e.expression, "string", least)
        if len(text) > _LONGEST_PATTERN:
            self._refuse(f"the text to look for may have {_LONGEST_PATTERN} characters.", e)
        return text

    def _time(self, text: str, e: Any, *, is_date: bool = False) -> Node:
        try:
            time = dt.datetime.fromisoformat(text)
        except ValueError:
            raise self._fault(f"{text!r} is not a time. Write '2024-06-30 12:00'.", e) from None
        time = dt.datetime.combine(time, dt.time()) if is_date else time
        aware = time if time.tzinfo else time.replace(tzinfo=self._zone)
        return literal((aware - _EPOCH) // dt.timedelta(microseconds=1), "timestamp")

    def _alike(self, parts: Sequence[Any]) -> list[Node]:
        """The parts in one type."""
        found = [self.read(each) for each in parts]
        if any(node.type == "timestamp" for node in found):
            found = [
                self._time(n.value, e) if (n.op, n.type) == ("literal", "string") else n
                for n, e in zip(found, parts, strict=True)
            ]
        kinds = list(dict.fromkeys(node.type for node in found if node.type != NULL)) or ["int"]
        if len(kinds) > 1 and set(kinds) != set(_NUMBERS):
            odd = next(e for n, e in zip(found, parts, strict=True) if n.type == kinds[1])
            raise self._fault(f"{kinds[0]} and {kinds[1]} can't be mixed. Use CAST.", odd)
        return [nodes.as_type(node, "float" if len(kinds) > 1 else kinds[0]) for node in found]

    # Logic

    def _compare(self, op: str, left: Any, right: Any) -> Node:
        pair = self._alike([left, right])
        if op not in ("eq", "neq") and pair[0].type in ("string", "bool"):
            raise self._fault(f"{pair[0].type} values can only be compared with = and <>.", left)
        if op == "eq" and not isinstance(left.parent, exp.Nullif):
            self._refuse_never_equal(pair, left)
        if op in ("eq", "neq"):
            same = Node("same_text" if pair[0].type == "string" else "equal", "bool", tuple(pair))
            return same if op == "eq" else nodes.negated(same)
        ordered = tuple(pair if op[0] == "g" else reversed(pair))
        return Node("greater_equal" if op[-1] == "e" else "greater", "bool", ordered)

    def _refuse_never_equal(self, pair: Sequence[Node], e: Any) -> None:
        is_excluding = isinstance(e.parent, exp.In) and isinstance(e.parent.parent, exp.Not)
        for one, other in (pair, pair[::-1]):
            if one.op == "literal" and _may_be_empty(one) and not _may_be_empty(other):
                why = "empty text is missing, so nothing equals ''. Use IS NULL."
                self._refuse(None if is_excluding else why, e)

    def _and(self, e: Any) -> Node:
        return nodes.all_of([self.read(each, "bool") for each in e.flatten()])

    def _or(self, e: Any) -> Node:
        return nodes.any_of([self.read(each, "bool") for each in e.flatten()])

    def _not(self, e: Any) -> Node:
        return nodes.negated(self.read(e.this, "bool"))

    def _is(self, e: Any) -> Node:
        if isinstance(e.expression, exp.Null):
            found = nodes.negated(nodes.known(self._alike([e.this])[0]))
        else:
            found = nodes.coalesce(
                self._compare("eq", e.this, e.expression), literal(False, "bool")
            )
        return nodes.negated(found) if e.args.get("negate") else found

    def _in(self, e: Any) -> Node:
        if not e.expressions:
            raise self._fault("IN takes a list of values, as in IN (1, 2).", e)
        return nodes.any_of([self._compare("eq", e.this, each) for each in e.expressions])

    def _between(self, e: Any) -> Node:
        low, high = e.args["low"], e.args["high"]
        ends = [(low, high), (high, low)] if e.args.get("symmetric") else [(low, high)]
        return nodes.any_of(
            [
                nodes.all_of([self._compare("gte", e.this, a), self._compare("lte", e.this, b)])
                for a, b in ends
            ]
        )

    def _case(self, e: Any) -> Node:
        branches = e.args.get("ifs") or [e]
        default = e.args.get("default") or e.args.get("false") or exp.Null()
        *values, found = self._alike([*(each.args["true"] for each in branches), default])
        places = nodes.places_of(*values, found)
        for branch, value in reversed(list(zip(branches, values, strict=True))):
            if e.key == "case" and e.this:
                found = choice(self._compare("eq", e.this, branch.this), value, found)
            else:
                found = choice(self.read(branch.this, "bool"), value, found)
        return nodes.with_places(found, places)

    _if = _case

    def _coalesce(self, e: Any) -> Node:
        values = self._alike([e.this, *e.expressions])
        return nodes.with_places(functools.reduce(nodes.coalesce, values), nodes.places_of(*values))

    def _nullif(self, e: Any) -> Node:
        value = self._alike([e.this])[0]
        found = choice(self._compare("eq", e.this, e.expression), literal(None, value.type), value)
        return nodes.with_places(found, value.places)

    def _greatest(self, e: Any) -> Node:
        """Missing values are passed over, as in PostgreSQL."""
        found, *others = self._alike([e.this, *e.expressions])
        if found.type in ("string", "bool"):
            raise self._fault(f"expected numbers or times here, not {found.type}.", e)
        places = nodes.places_of(found, *others)
        for other in others:
            beats = Node(
                "greater", "bool", (other, found) if e.key == "greatest" else (found, other)
            )
            found = choice(beats, other, nodes.coalesce(found, other))
        return nodes.with_places(found, places)

    _least = _greatest

    # Numbers

    def _arithmetic(self, e: Any) -> Node:
        op = _ARITHMETIC[e.key]
        allowed = (*_NUMBERS, "timestamp") if e.key == "sub" else _NUMBERS
        left, right = self.read(e.this, *allowed), self.read(e.expression)
        if left.type == "timestamp":
            between = Node(op, "int", tuple(self._alike([e.this, e.expression])))
            return nodes.of_floats("divide", between, 1e6)
        if right.type not in (*_NUMBERS, NULL):
            raise self._fault(f"expected int or float here, not {right.type}.", e.expression)
        return nodes.arithmetic(op, left, right)

    def _of_number(self, e: Any) -> Node:
        value = self.read(e.this, *_NUMBERS)
        if e.key == "neg" and value.op == "literal" and value.value is not None:
            return dataclasses.replace(value, value=-value.value)
        if value.type == "int" and e.key in ("floor", "ceil"):
            return value
        places = value.places if e.key in ("abs", "neg") else value.places and 0
        return Node(_OF_NUMBERS[e.key], value.type, (value,), places=places)

    def _div(self, e: Any) -> Node:
        return nodes.of_floats(
            "divide", self.read(e.this, *_NUMBERS), self.read(e.expression, *_NUMBERS)
        )

    def _mod(self, e: Any) -> Node:
        return nodes.remainder(self.read(e.this, *_NUMBERS), self.read(e.expression, *_NUMBERS))

    def _log(self, e: Any) -> Node:
        if e.expression is None:
            raise self._fault("databases differ on the base of LOG. Use LN or LOG10.", e)
        base, value = (
            nodes.of_floats("log", self.read(each, *_NUMBERS)) for each in (e.this, e.expression)
        )
        found = nodes.of_floats("divide", value, base)
        # So that FLOOR(LOG10(1000)) is 3.
        whole = nodes.of_floats("round_to_even", found)
        gap = nodes.of_floats("abs", nodes.of_floats("subtract", found, whole))
        return choice(Node("greater", "bool", (literal(1e-14, "float"), gap)), whole, found)

    def _round(self, e: Any) -> Node:
        value, digits = self.read(e.this, *_NUMBERS), e.args.get("decimals")
        places = min(self._constant(digits, "int", -18) if digits else 0, _MOST_ROUNDED_PLACES)
        return value if value.type == "int" and places >= 0 else nodes.rounded(value, places)

    def _cast(self, e: Any) -> Node:
        value, to = self.read(e.this), e.to.this
        if to in exp.DataType.TEMPORAL_TYPES and (value.op, value.type) == ("literal", "string"):
            return self._time(value.value, e, is_date=to == _Type.DATE)
        if to == _Type.DECIMAL:
            found = casts.to_decimal(value, *unread.decimal_size(e.to))
        else:
            kind = next((kind for kind, types in _CASTS.items() if to in types), None)
            found = casts.cast(value, kind) if kind else None
        if found is None:
            raise self._fault(f"{value.type} can't be cast to {e.to.sql()}.", e)
        return found

    _trycast = _cast

    def _extract(self, e: Any) -> Node:
        if (name := e.this.name.upper()) not in _PARTS:
            raise self._fault(f"EXTRACT takes {', '.join(_PARTS)}, not {name}.", e)
        return self._part_of(e.expression, name)

    def _dayofweek(self, e: Any) -> Node:
        return self._part_of(e.this, "DOW")

    def _part_of(self, time: Any, name: str) -> Node:
        part, first = _PARTS[name]
        found = Node("calendar", "int", (self.read(time, "timestamp"),), (self._zone.key, part))
        found = Node("add", "int", (found, literal(first, "int")))
        return nodes.remainder(found, literal(7, "int")) if name == "DOW" else found

    # Text

    def _text_of(self, e: Any) -> Node:
        value = self.read(e, "string", "int")
        return value if value.type == "string" else Node("to_text", "string", (value,))

    def _dpipe(self, e: Any) -> Node:
        return Node("join", "string", (self._text_of(e.this), self._text_of(e.expression)))

    def _concat(self, e: Any) -> Node:
        """Missing values are passed over, as in PostgreSQL."""
        parts = (
            nodes.coalesce(self._text_of(each), literal("", "string")) for each in e.expressions
        )
        return Node("join", "string", tuple(parts))

    def _lower(self, e: Any) -> Node:
        return self._of_text(e, "recase", e.key)

    _upper = _lower

    def _length(self, e: Any) -> Node:
        return Node("length", "int", (self.read(e.this, "string"),))

    def _of_text(self, e: Any, op: str, value: Any) -> Node:
        return Node(op, "string", (self.read(e.this, "string"),), value)

    def _trim(self, e: Any) -> Node:
        characters = self._constant(e.expression, "string", 1) if e.expression else None
        return self._of_text(
            e, "replace", text_patterns.trim(characters, e.args.get("position") or "")
        )

    def _substring(self, e: Any) -> Node:
        start, length = e.args.get("start"), e.args.get("length")
        first = self._constant(start, "int", 1) if start else 1
        stop = first - 1 + self._constant(length, "int") if length else None
        return self._of_text(e, "slice", (first - 1, stop))

    def _left(self, e: Any) -> Node:
        return self._of_text(e, "slice", (0, self._constant(e.expression, "int")))

    def _right(self, e: Any) -> Node:
        count = self._constant(e.expression, "int")
        return self._of_text(e, "slice", (-count, None if count else 0))

    def _replace(self, e: Any) -> Node:
        old, given = self._pattern(e, 1), e.args.get("replacement")
        new = self._constant(given, "string") if given else ""
        # Text that one REPLACE writes may be lengthened by the next, so their effects multiply.
        inner = (each.args.get("replacement") for each in e.this.find_all(exp.Replace))
        earlier = [each.name for each in inner if each]
        growth = len(new) / len(old) * math.prod(max(each.count(old), 1) for each in earlier)
        if growth > _MOST_GROWTH:
            self._refuse(f"this could make a text over {_MOST_GROWTH} times as long. Use CASE.", e)
        return self._of_text(e, "replace", text_patterns.replacement(old, new))

    def _splitpart(self, e: Any) -> Node:
        if not (e.args.get("delimiter") and e.args.get("part_index")):
            raise self._fault("SPLIT_PART takes text, a separator and the part's number.", e)
        separator = self._constant(e.args["delimiter"], "string", 1)
        number = self._constant(e.args["part_index"], "int", 1)
        return self._of_text(e, "part", (separator, number))

    def _like(self, e: Any, escape: str | None = None) -> Node:
        value, written = self.read(e.this, "string"), self._pattern(e)
        if written.partition("%")[2].count("_") > _MOST_WILDCARDS:
            self._refuse(f"a pattern may have _ {_MOST_WILDCARDS} times after a %.", e)
        if escape and (len(written) - len(written.rstrip(escape))) % 2:
            self._refuse("the pattern ends with its ESCAPE character. Write that twice.", e)
        if e.key == "ilike":
            value, table = (
                Node("recase", "string", (value,), "lower"),
                text_patterns.case_table("lower"),
            )
            written, escape = written.translate(table), escape and escape.translate(table)
        found = Node("matches", "bool", (value,), text_patterns.like(written, escape))
        return nodes.negated(found) if e.args.get("negate") else found

    _ilike = _like

    def _escape(self, e: Any) -> Node:
        escape = self._constant(e.expression, "string", 1)
        if len(escape) > 1 or not isinstance(e.this, exp.Like | exp.ILike):
            self._refuse("ESCAPE takes one character, after LIKE or ILIKE.", e)
        return self._like(e.this, escape)

    def _contains(self, e: Any) -> Node:
        text = text_patterns.exactly(self._pattern(e))
        before = "" if e.key == "startswith" else ".*"
        after = "" if e.key == "endswith" else ".*"
        pattern = f"(?s){before}{text}{after}"
        return Node("matches", "bool", (self.read(e.this, "string"),), pattern)

    _startswith = _endswith = _contains
