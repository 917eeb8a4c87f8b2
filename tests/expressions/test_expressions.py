"""Expressions against DuckDB, and their Arrow form against their TensorFlow form."""

import datetime as dt
import math
import random

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from pipeline_runtime.expressions.evaluate import evaluate
from pipeline_runtime.expressions.parse import FUNCTIONS, parse

TYPES = {"i": "int", "j": "int", "x": "float", "y": "float", "b": "bool"}
TYPES |= {"s": "string", "u": "string", "t": "timestamp", "v": "timestamp"}
ARROW = {"int": pa.int64(), "float": pa.float64(), "bool": pa.bool_(), "string": pa.string()}
NOON = dt.datetime(2024, 3, 31, 12, tzinfo=dt.UTC)
VALUES = {
    "int": [0, 1, -1, 2, 7, -13, 49, 1000],
    "float": [0.0, 0.5, -0.5, 1.5, 2.5, -3.25, 49.0, 1000.0],
    "bool": [True, False],
    "string": ["a", "ab", "A_b%", " a ", "a,b,,c", "é日本", "12", " -7 ", "2.5", "x\ny", "a.b\\"],
    "timestamp": [NOON, NOON + dt.timedelta(seconds=1.5), NOON - dt.timedelta(days=200)],
}
# Each form, and DuckDB's where that would raise or give infinity for what we call missing.
FORMS = {
    "int": [
        *("({int} + {int})", "({int} - {int})", "({int} * {int})", "(- {int})", "ABS({int})"),
        *("({int} % {int})", "MOD({int}, {int})", "LENGTH({string})", "SIGN({int})"),
        *("CAST({bool} AS BIGINT)", "COALESCE({int}, {int})", "NULLIF({int}, {int})"),
        *("GREATEST({int}, {int}, {int})", "LEAST({int}, {int})", "IF({bool}, {int}, {int})"),
        *("CASE {int} WHEN 1 THEN {int} WHEN {int} THEN 5 END", "CAST(x AS BIGINT)"),
    ],
    "float": [
        *("({float} + {int})", "({float} * {float})", "({int} - {float})", "ABS({float})"),
        *("FLOOR({float})", "CEIL({float})", "ROUND({float})", "ROUND({float}, 1)", "SIN({float})"),
        *("COS(x * PI())", "TAN(x)", "ATAN({float})", "ATAN2(x, y)", "CAST({int} AS DOUBLE)"),
        *("CASE WHEN {bool} THEN {float} WHEN {bool} THEN {int} ELSE NULL END", "EXP(x / 1000)"),
        ("({int} / {int})", "({0} / NULLIF({1}, 0))"),
        ("({float} / {float})", "({0} / NULLIF({1}, 0))"),
        *((f"{f}({{float}})", f"FINITE({f}({{0}}))") for f in ("SQRT", "LN", "LOG10", "LOG2")),
        *((f"{f}(x)", f"FINITE({f}(x))") for f in ("ASIN", "ACOS")),
        ("LOG(3, x)", "FINITE(LOG(3, x))"),
        ("POWER({float}, 2)", "POWER({0}, 2)"),
        ("({timestamp} - {timestamp})", "(EPOCH({0}) - EPOCH({1}))"),
        ("CAST(s AS DOUBLE)", "TRY_CAST(s AS DOUBLE)"),
    ],
    "bool": [
        *(f"({{int}} {op} {{int}})" for op in ("=", "<>", "<", "<=", ">", ">=")),
        *("(x > {int})", "(x <= y)", "({string} = {string})", "({timestamp} < {timestamp})"),
        *("({bool} AND {bool})", "({bool} OR {bool})", "(NOT {bool})", "({float} IS NULL)"),
        *("({string} IS NOT NULL)", "({int} IN (1, {int}, NULL))", "({string} NOT IN ('a', 'ab'))"),
        *("({int} BETWEEN {int} AND 7)", "({string} LIKE 'a%')", "({string} NOT ILIKE 'a_b%')"),
        *("({string} LIKE '%!%' ESCAPE '!')", "STARTS_WITH({string}, 'a')", "({bool} IS TRUE)"),
        *("ENDS_WITH({string}, 'b')", "CONTAINS({string}, '.')", "CAST({int} AS BOOLEAN)"),
        "(t >= '2024-03-31 12:00:01')",
    ],
    "string": [
        *("LOWER({string})", "UPPER({string})", "TRIM({string})", "LTRIM({string})"),
        *("RTRIM({string}, 'b')", "({string} || {string})", "CONCAT({string}, '-', {int})"),
        *("SUBSTRING({string}, 2, 2)", "SUBSTRING({string}, 3)", "LEFT({string}, 1)"),
        *("RIGHT({string}, 2)", "REPLACE({string}, '.', '\\')", "SPLIT_PART({string}, ',', 2)"),
        *("SPLIT_PART({string}, ',', 1)", "CAST({int} AS VARCHAR)", "COALESCE({string}, 'none')"),
    ],
    "timestamp": ["GREATEST({timestamp}, {timestamp})", "COALESCE({timestamp}, {timestamp})"],
}


def draw(rng, kind, depth, form=None):
    """One expression, as we take it and as DuckDB does."""
    if not depth:
        name = rng.choice([name for name, each in TYPES.items() if each == kind])
        return name, name
    form = form or rng.choice(FORMS[kind])
    ours, theirs = form if isinstance(form, tuple) else (form, None)
    parts = ours.replace("}", "{").split("{")
    args = [draw(rng, each, rng.randrange(depth)) for each in parts[1::2]]
    ours = "{}".join(parts[::2])
    return ours.format(*(a for a, _ in args)), (theirs or ours).format(*(a for _, a in args))


@pytest.fixture(scope="module")
def rows():
    rng = random.Random(0)
    return pa.table(
        {
            name: pa.array(
                rng.choices([*VALUES[kind], None], k=150),
                ARROW.get(kind, pa.timestamp("us", "UTC")),
            )
            for name, kind in TYPES.items()
        }
    )


def expressions(repeats):
    rng = random.Random(1)
    forms = [(kind, form) for kind, each in FORMS.items() for form in each]
    return [draw(rng, kind, 1 + n % 3, form) for n in range(repeats) for kind, form in forms]


def same(left, right):
    if isinstance(left, float) and right is not None:
        return math.isclose(left, right, rel_tol=1e-6, abs_tol=1e-6)
    return left == (None if right == "" else right)


def test_expressions_agree_with_a_sql_engine(rows):
    wide = rows.cast(
        pa.schema({f.name: pa.float64() if f.name in "xy" else f.type for f in rows.schema})
    )
    database = duckdb.connect(config={"threads": 1})
    database.execute("SET TimeZone = 'UTC'; SET error_on_division_by_zero = false")
    database.execute("CREATE MACRO FINITE(v) AS IF(ISFINITE(TRY(v)), TRY(v), NULL)")
    database.register("given", wide)
    database.execute("CREATE TABLE t AS FROM given")
    drawn = expressions(6)
    assert all(any(f"{name}(" in ours for ours, _ in drawn) for name in FUNCTIONS)
    for ours, theirs in drawn:
        found = evaluate(parse(ours, TYPES, "UTC"), rows).to_pylist()
        expected = pa.table(database.sql(f"SELECT {theirs} AS r FROM t"))["r"].to_pylist()
        for row, (left, right) in enumerate(zip(found, expected, strict=True)):
            assert same(left, right), (ours, rows.slice(row, 1).to_pylist(), left, right)


@pytest.mark.slow
def test_the_tensorflow_form_agrees_with_the_arrow_form(rows):
    import tensorflow as tf

    from pipeline_runtime.records.schema import LabelInfo, RawInput, Schema
    from pipeline_runtime.spec.enrichment import Enrichment
    from pipeline_runtime.transform.tensors import raw_tensor, raw_tensors
    from training.serving.lookups import MadeColumns

    texts = [ours for ours, _ in expressions(2)]
    texts += ["UPPER(s || 'ßŉ')", "LOWER(s || 'İΣ')", "FLOOR(i / 49)", "i * 9000000000000000000"]
    texts += ["CAST(s AS BIGINT)", "x % y", "CAST(b AS VARCHAR)", "CAST(x * 1e30 AS BIGINT)"]
    rules = Enrichment(
        types=TYPES, timezone="UTC", derive={f"d{n}": t for n, t in enumerate(texts)}
    )
    made, own = (
        [RawInput(column=n, key=n, type=rules.all_types[n]) for n in each]
        for each in (rules.derive, TYPES)
    )
    label = LabelInfo(column="y", task="binary")
    schema = Schema(inputs=made, features=(), label=label, enrichment=rules, request=own)
    served = tf.function(MadeColumns(schema), autograph=False)(raw_tensors(rows, own))
    for raw in made:
        expected = raw_tensor(evaluate(rules.derived[raw.column], rows), raw).numpy()
        check = np.testing.assert_allclose if raw.type == "float" else np.testing.assert_array_equal
        options = {"rtol": 1e-6} if raw.type == "float" else {}
        check(served[raw.column].numpy(), expected, err_msg=rules.derive[raw.column], **options)


def test_a_float_column_equals_the_number_that_its_file_held():
    table = pa.table({"x": pa.array([0.1])})
    assert [evaluate(parse(t, TYPES, "UTC"), table)[0].as_py() for t in ("x = 0.1", "x > 0.1")] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "message", "character"),
    [
        ("x + amout", "Did you mean 'amount'", 5),
        ("1 + SQR(x)", "Did you mean SQRT", 5),
        ("x + s", "expected int or float here, not string", 5),
        ("i = s", "int and string can't be mixed", 5),
        ("AVG(x)", "`history` gives", 1),
        ("x y", "not a whole SQL expression", 3),
        ("s = 'a", "quote is not closed", 7),
        ("LOG(x)", "Use LN or LOG10", 1),
        ("x; DROP TABLE t", "not a whole SQL expression", 4),
    ],
)
def test_an_error_gives_its_place_and_the_nearest_name(text, message, character):
    with pytest.raises(ValueError, match=rf"(?s){message}.*\^ character {character}$"):
        parse(text, TYPES | {"amount": "float"}, "UTC")


@pytest.mark.parametrize("text", ["(" * 3000 + "x" + ")" * 3000, "x" + " + x" * 2000, "x " * 6000])
def test_an_expression_past_the_limits_is_refused(text):
    with pytest.raises(ValueError, match="Split it up"):
        parse(text, TYPES, "UTC")
