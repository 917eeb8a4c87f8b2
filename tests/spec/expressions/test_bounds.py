"""Legal expressions and texts whose cost once had no bound."""

import sys

import pytest

from pipeline_runtime.spec.expressions.parse import parse
from tests.support.capped import run_capped

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


def nest_each_operator():
    import pyarrow as pa

    from pipeline_runtime.spec.expressions.evaluate import evaluate
    from pipeline_runtime.spec.expressions.parse import parse

    rows = pa.table({"i": [5], "t": pa.array([0], pa.timestamp("us", "UTC"))})
    for form, expected in {
        "NULLIF({}, 1)": 5,
        "CASE {} WHEN 1 THEN 0 WHEN 2 THEN 0 ELSE i END": 5,
        "IF({} IN (1, 2, 3), 0, i)": 5,
        "IF({} BETWEEN SYMMETRIC 1 AND 3, 0, i)": 5,
        "GREATEST({}, 1, 2)": 5,
        "COALESCE({}, 1, 2)": 5,
        "ROUND({}, -1)": 10,
        "t - IF({} > 0, t, t)": 0,
    }.items():
        text = "i"
        for _ in range(24):
            text = form.format(text)
        try:
            found = evaluate(parse(text, {"i": "int", "t": "timestamp"}, "UTC"), rows)
            assert found.to_pylist() == [expected], form
        except ValueError as error:
            assert "nested too deeply" in str(error) and "NULLIF" not in form, form


@on_linux
def test_an_argument_that_an_operator_repeats_is_parsed_once():
    run_capped(nest_each_operator, gigabytes=1, cpu_seconds=10)


def run_each_text_function():
    import pyarrow as pa
    import tensorflow as tf

    from pipeline_runtime.spec.expressions.evaluate import TensorFlow, Values, evaluate
    from pipeline_runtime.spec.expressions.parse import parse

    long = " é/1abc" * 1_000_000  # as much as a request holds
    for text in (
        *("RIGHT(s, 1000)", "LEFT(s, 1000)", "SUBSTRING(s, 1000)", "SPLIT_PART(s, '/', 1000)"),
        *("SPLIT_PART(s, '?', 2)", "UPPER(s)", "TRIM(s)", "REPLACE(s, '/', '%2F')", "LENGTH(s)"),
        *("s ILIKE '%a_c%d'", "CONTAINS(s, 'abd')", "TRY_CAST(s AS DOUBLE)", "s || s"),
        f"CONTAINS(s, '{' é/1abc' * 36}d')",
    ):
        expression = parse(text, {"s": "string"}, "UTC")
        (expected,) = evaluate(expression, pa.table({"s": [long]})).to_pylist()
        column = Values(tf.constant([long]), tf.constant([True]))
        data, known = TensorFlow(tf, 1).evaluate(expression, {"s": column})
        found = data.numpy()[0] if known[0] else None
        assert found == (expected.encode() if isinstance(expected, str) else expected), text


@on_linux
@pytest.mark.slow
def test_every_text_function_takes_the_largest_request():
    run_capped(run_each_text_function, gigabytes=3, cpu_seconds=40)


@pytest.mark.parametrize(
    "text", [f"REPLACE(s, 'a', '{'b' * 33}')", "REPLACE(REPLACE(s, 'a', 'bbbbbb'), 'b', 'cccccc')"]
)
def test_a_replacement_that_could_fill_the_memory_is_refused(text):
    with pytest.raises(ValueError, match="over 32 times as long"):
        parse(text, {"s": "string"}, "UTC")


@pytest.mark.parametrize("text", [f"CONTAINS(s, '{'a' * 257}')", f"s LIKE '%a{'_' * 21}'"])
def test_a_pattern_that_could_take_minutes_is_refused(text):
    with pytest.raises(ValueError, match="may have"):
        parse(text, {"s": "string"}, "UTC")


def test_many_ordinary_replacements_pass():
    text = "s"
    for character in " /?&#:":
        text = f"REPLACE({text}, '{character}', '%{ord(character):X}')"
    assert parse(text, {"s": "string"}, "UTC").columns == ("s",)
