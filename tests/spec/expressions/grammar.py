"""Draws expressions from the whole grammar, each with its twin for DuckDB, and rows to try them on.

A twin differs only where the manual says so. What DuckDB would raise for, an infinity, a number
of 24 digits in text, and empty text that a function gives are all missing. 2.675 is a half, though
its float is a hair less.
"""

import datetime as dt
import random

import duckdb
import pyarrow as pa

TYPES = {"i": "int", "j": "int", "k": "int", "x": "float", "y": "float", "b": "bool", "f": "bool"}
TYPES |= {"s": "string", "u": "string", "t": "timestamp", "v": "timestamp"}
ARROW = {"int": pa.int64(), "float": pa.float64(), "bool": pa.bool_(), "string": pa.string()}
NOON = dt.datetime(2024, 3, 31, 12, tzinfo=dt.UTC)
SMALL = [0, 1, -1, 2, 3, 5, 7, -13, 15, -25, 49, 1000]
VALUES = {
    "int": [*SMALL, 2**31, 2**53 + 1, 3037000500, 2**62, 2**63 - 1, 1 - 2**63],
    "float": [
        *(0.0, 0.1, 0.2, 0.3, 0.5, -0.5, 1.0, 1.5, 2.5, -3.25, 49.0, 1000.0, 1.005, 2.675, 99.95),
        *(0.49999999999999994, 250_000_000.25, 2.0**52 + 1, 2.0**63, 1e-30, 3e38),
    ],
    "bool": [True, False],
    "string": [
        *("a", "ab", "A_b%", " a ", " ", "\xa0a\t", "a,b,,c", ",", "é日本", "x\ny", "a.b\\", "😀b"),
        *("İSTANBUL", "ΟΔΟΣ", "straße", "ﬁ", "12", " -7 ", "+5", "2.5", "1.005", "10115.0", "1e3"),
        *("12345678.1234567", "0.1234567890123456789012345678901234", "9223372036854775807"),
        "9223372036854775808",
    ],
    "timestamp": [
        *(NOON, NOON + dt.timedelta(seconds=1.5), NOON - dt.timedelta(days=20_000)),
        NOON.replace(hour=0),
    ],
}
# `decimal` is exact, as DuckDB's is. Engines may differ in the last digit of a `real`, so nothing
# that jumps takes one.
LEAVES = {
    "int": ["i", "j", "k", "i", "j", "k", "0", "1", "3", "-2", "9223372036854775807"],
    "decimal": ["0.1", "0.3", "2.5", "-0.15", "1.005", "(k * 0.1)", "(k * 0.05)"],
    "float": ["x", "y"],
    "real": ["x", "y"],
    "bool": ["b", "f", "b", "f", "TRUE", "FALSE"],
    "string": ["s", "u", "s", "u", "'a'", "'it''s'"],
    "timestamp": ["t", "v"],
}
_COMPARISONS = ("=", "<>", "!=", "<", "<=", ">", ">=")
_CHOICES = (
    "COALESCE({0}, {0})",
    "COALESCE({0}, NULL, {0})",
    "NULLIF({0}, {0})",
    "IF({{bool}}, {0}, {0})",
    "CASE WHEN {{bool}} THEN {0} WHEN {{bool}} THEN {0} END",
    "CASE {{int}} WHEN 1 THEN {0} WHEN {{int}} THEN NULL ELSE {0} END",
)
_EXTREMES = ("GREATEST({0}, {0}, {0})", "LEAST({0}, {0})")


def _of(kind, forms):
    return [form.format(f"{{{kind}}}") for form in forms]


FORMS = {
    "int": [
        *(f"({{int}} {op} {{int}})" for op in "+-*%"),
        *("(- {int})", "ABS({int})", "MOD({int}, {int})", "LENGTH({string})", "SIGN({int})"),
        *("ROUND({int}, 1)", *_of("int", _CHOICES + _EXTREMES)),
        *(f"CAST({{{kind}}} AS BIGINT)" for kind in ("bool", "float", "decimal", "int")),
        *("TRY_CAST({string} AS BIGINT)", "({float})::BIGINT"),
        *(
            f"EXTRACT({part} FROM {{timestamp}})"
            for part in ("YEAR", "MONTH", "DAY", "DOY", "DOW", "HOUR", "MINUTE")
        ),
    ],
    "decimal": [
        *("({decimal} + {decimal})", "(k - {decimal})", "({decimal} * 0.5)", "({decimal} % 0.2)"),
        *("ROUND({decimal})", "ROUND({decimal}, 1)", "ROUND({decimal}, 2)", "ROUND({decimal}, -1)"),
        *("ABS({decimal})", "(- {decimal})", "FLOOR({decimal})", "CEIL({decimal})"),
        *(f"CAST({{{kind}}} AS DECIMAL(4, 2))" for kind in ("float", "decimal", "int", "string")),
        *("CAST({float} AS NUMERIC(3))", *_of("decimal", _CHOICES + _EXTREMES)),
    ],
    "float": [
        *(f"({{float}} {op} {{{kind}}})" for op in "+-*/%" for kind in ("float", "int", "decimal")),
        *("({int} / {int})", "({decimal} / {decimal})", "ABS({float})", "(- {float})"),
        *(
            "FLOOR({float})",
            "CEIL({float})",
            "ROUND({float})",
            ("ROUND({float}, 2)", "IF(ABS({0}) < 1e13, ROUND({0} * 100) / 100, {0})"),
            "SQRT({float})",
        ),
        # DuckDB divides and multiplies again, which moves a float too large to have a last digit.
        ("ROUND({float}, -1)", "IF(ABS({0} / 10) < 4503599627370496, ROUND({0}, -1), {0})"),
        *("({float} * 1e30)", "COALESCE({float}, 0)", "SIGN({float})"),
        *(f"CAST({{{kind}}} AS DOUBLE)" for kind in ("int", "bool", "decimal")),
        (
            "CAST({string} AS DOUBLE)",
            "IF(REGEXP_MATCHES({0}, '^-?' || REPEAT('[0-9]', 24)), NULL, CAST({0} AS DOUBLE))",
        ),
        *_of("float", _CHOICES + _EXTREMES),
        ("({timestamp} - {timestamp})", "((EPOCH_US({0}) - EPOCH_US({1})) / 1e6)"),
    ],
    "real": [
        *(f"{name}({{float}})" for name in ("SIN", "COS", "TAN", "ASIN", "ACOS", "ATAN", "EXP")),
        *(f"{name}({{float}})" for name in ("LN", "LOG2", "LOG10")),
        *("LOG(3, {float})", "ATAN2(x, y)", "POWER({float}, 2)", "POWER(x, k)", "(k ^ 2)"),
        *(
            "({real} * PI())",
            "ABS({real})",
            "CAST({float} AS DECIMAL)",
            ("ROUND({int}, -1)", "ROUND(CAST({0} AS DOUBLE), -1)"),
        ),
    ],
    "bool": [
        *(f"({{{kind}}} {op} {{{kind}}})" for op in _COMPARISONS for kind in ("int", "decimal")),
        *(f"({{float}} {op} {{{kind}}})" for op in _COMPARISONS for kind in ("float", "decimal")),
        *("({float} <= 0.1)", "({float} = 0.3)", "({int} < {float})", "({bool} = {bool})"),
        *("({string} = {string})", "({string} <> {string})", "({timestamp} < {timestamp})"),
        *("({bool} AND {bool})", "({bool} OR {bool})", "(NOT {bool})"),
        *(f"({{{kind}}} IS {word})" for word in ("NULL", "NOT NULL") for kind in LEAVES),
        *("({bool} IS TRUE)", "({bool} IS NOT FALSE)", "({int} IN (1, {int}, NULL))"),
        *("({string} NOT IN ('a', 'ab'))", "({float} IN (0.1, 0.3))", *_of("bool", _CHOICES)),
        *("({int} BETWEEN {int} AND 7)", "({float} NOT BETWEEN 0.1 AND 0.3)"),
        (
            "({int} BETWEEN SYMMETRIC {int} AND {int})",
            "({0} BETWEEN {1} AND {2} OR {0} BETWEEN {2} AND {1})",
        ),
        *("({string} LIKE 'a%')", "({string} NOT ILIKE 'a_b%')", "({string} ILIKE 'İst%')"),
        *("({string} LIKE '%!%' ESCAPE '!')", "({string} LIKE '_b')", "STARTS_WITH({string}, 'a')"),
        *("ENDS_WITH({string}, 'b')", "CONTAINS({string}, '.')", "CAST({int} AS BOOLEAN)"),
        *("CAST({float} AS BOOLEAN)", "({timestamp} >= '2024-03-31 12:00:01')"),
        "({timestamp} = CAST('2024-03-31 12:00' AS DATE))",
        "({timestamp} <= TIMESTAMP '2024-03-31 12:00')",
    ],
    "string": [
        *("LOWER({string})", "UPPER({string})", "TRIM({string})", "LTRIM({string})"),
        *("RTRIM({string}, 'b,')", "TRIM(LEADING 'a' FROM {string})", "({string} || {string})"),
        *("CONCAT({string}, '-', {int})", "CONCAT({string}, {string})", "LEFT({string}, 0)"),
        *("SUBSTRING({string}, 2, 2)", "SUBSTRING({string} FROM 3)", "LEFT({string}, 1)"),
        *("RIGHT({string}, 2)", "REPLACE({string}, '.', '\\')", "REPLACE({string}, 'a', '')"),
        *("SPLIT_PART({string}, ',', 1)", "SPLIT_PART({string}, ',', 3)", "CAST({int} AS VARCHAR)"),
        *("CAST({bool} AS TEXT)", "(COALESCE({string}, '') || {string})", *_of("string", _CHOICES)),
    ],
    "timestamp": _of("timestamp", _CHOICES + _EXTREMES),
}
_AS_OURS = {
    "int": "NULLIF(TRY(CAST({} AS BIGINT)), -9223372036854775808)",
    "float": "FINITE(TRY(CAST({} AS DOUBLE)))",
    "real": "FINITE(TRY(CAST({} AS DOUBLE)))",
    "decimal": "TRY({})",
    "string": "NULLIF({}, '')",
}


def _draw(rng, kind, depth, form=None):
    """Our text, and the steps that work it out in DuckDB: a name and an expression for each."""
    if not depth:
        leaf = rng.choice(LEAVES[kind])
        return leaf, f"CAST({leaf} AS BIGINT)" if kind == "int" else leaf, []
    form = form or rng.choice(FORMS[kind])
    ours, theirs = form if isinstance(form, tuple) else (form, None)
    parts = ours.replace("}", "{").split("{")
    args = [_draw(rng, each, rng.randrange(depth)) for each in parts[1::2]]
    ours, name = "{}".join(parts[::2]), f"step_{rng.getrandbits(48)}"
    twin = _AS_OURS.get(kind, "{}").format((theirs or ours).format(*(each[1] for each in args)))
    steps = [*(step for each in args for step in each[2]), (name, twin)]
    return ours.format(*(each[0] for each in args)), name, steps


def expressions(seed, depths):
    """Each form once at each depth, with DuckDB's query for it."""
    rng, forms = random.Random(seed), [(k, form) for k, each in FORMS.items() for form in each]
    for depth in depths:
        for kind, form in forms:
            ours, name, steps = _draw(rng, kind, depth, form)
            query = "given"
            for step, twin in steps:
                query = f"(SELECT *, {twin} AS {step} FROM {query})"
            result = f"CAST({name} AS DOUBLE)" if kind == "decimal" else name
            yield ours, kind, f"SELECT {result} FROM {query}"


def rows(seed, count=200):
    """The column `k` is small."""
    rng = random.Random(seed)
    columns = {}
    for name, kind in TYPES.items():
        values = rng.choices([*(SMALL if name == "k" else VALUES[kind]), None], k=count)
        columns[name] = pa.array(values, ARROW.get(kind, pa.timestamp("us", "UTC")))
    return pa.table(columns)


def database(table):
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'UTC'; SET error_on_division_by_zero = false")
    connection.execute("PRAGMA disable_optimizer")  # it regroups arithmetic, and takes most time
    connection.execute("CREATE MACRO FINITE(v) AS IF(ISFINITE(v), v, NULL)")
    connection.register("arrow_rows", table)
    connection.execute("CREATE TABLE given AS FROM arrow_rows")
    return connection
