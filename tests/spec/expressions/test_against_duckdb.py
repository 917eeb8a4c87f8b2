"""Both forms of every operator against DuckDB. HEADRACE_EXPRESSION_SEEDS asks for a longer run."""

import math
import os
import random

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from pipeline_runtime.spec.expressions.evaluate import evaluate
from pipeline_runtime.spec.expressions.operators import OPERATORS
from pipeline_runtime.spec.expressions.parse import FUNCTIONS, parse
from tests.spec.expressions import grammar
from tests.spec.expressions.grammar import TYPES

SEEDS = range(int(os.environ.get("HEADRACE_EXPRESSION_SEEDS", 1)))
LARGEST = float(np.finfo(np.float32).max)


def answers(database, query):
    values = pa.table(database.sql(query)).column(0).to_pylist()
    return [None if isinstance(each, float) and abs(each) > LARGEST else each for each in values]


def assert_same(text, kind, rows, found, expected):
    for row, (left, right) in enumerate(zip(found, expected, strict=True)):
        is_near = kind == "real" and None not in (left, right)
        is_same = (
            math.isclose(left, right, rel_tol=1e-9, abs_tol=1e-13) if is_near else left == right
        )
        assert is_same, (text, left, right, rows[row : row + 1].to_pylist())


def test_the_grammar_has_every_function_and_operator():
    texts = [text for text, _, _ in grammar.expressions(0, [1])]
    assert not [name for name in FUNCTIONS if not any(f"{name}(" in text for text in texts)]
    used, pending = {"where", "is_finite"}, {parse(text, TYPES, "UTC").root for text in texts}
    while pending:
        used |= {node.op for node in pending}
        pending = {arg for node in pending for arg in node.args}
    assert used >= OPERATORS.keys()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_arrow_form(seed):
    rows = grammar.rows(seed)
    database = grammar.database(rows)
    for text, kind, query in grammar.expressions(seed, [1, 2, 3, 4]):
        found = evaluate(parse(text, TYPES, "UTC"), rows).to_pylist()
        assert_same(text, kind, rows, found, answers(database, query))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_the_tensorflow_form(seed):
    """As an export runs it: in one optimised graph, on batches of any size."""
    import tensorflow as tf

    from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo, RawInput, Schema
    from pipeline_runtime.features.transform.tensors import is_missing, raw_tensors, tensor_spec
    from pipeline_runtime.spec.enrichment import Enrichment
    from training.export.lookups import MadeColumns

    rows, drawn = grammar.rows(seed), list(grammar.expressions(seed, [2]))
    derive = {f"d{number}": text for number, (text, _, _) in enumerate(drawn)}
    rules = Enrichment(types=TYPES, timezone="UTC", derive=derive)
    wide = [name for name, kind in rules.all_types.items() if kind == "float"]
    made, sent = (
        [RawInput(column=n, key=n, type=rules.all_types[n], is_wide=n in wide) for n in names]
        for names in (derive, TYPES)
    )
    label = LabelInfo(column="y", task="binary")
    schema = Schema(
        inputs=made, features=(), label=label, enrichment=rules, request=sent, wide=wide
    )
    signature = [{raw.key: tensor_spec(raw) for raw in sent}]
    served = tf.function(MadeColumns(schema), signature, autograph=False)(raw_tensors(rows, sent))
    database = grammar.database(rows)
    for raw, (text, kind, query) in zip(made, drawn, strict=True):
        values = pa.array(served[raw.column].numpy(), mask=is_missing(served[raw.column]).numpy())
        found = values.cast(grammar.ARROW.get(raw.type, pa.timestamp("us", "UTC"))).to_pylist()
        assert_same(text, kind, rows, found, answers(database, query))


def unbracketed(rng, kind, depth):
    """Operators side by side, whose binding each parser must work out for itself."""
    if not depth:
        return rng.choice(["k", "k", "2", "3"] if kind == "int" else ["b", "f"])
    number, truth = (lambda k=k: unbracketed(rng, k, rng.randrange(depth)) for k in ("int", "bool"))
    if kind == "int":
        return rng.choice(["{} + {}", "{} - {}", "{} * {}", "{} % {}", "{} / 2", "- {}"]).format(
            number(), number()
        )
    of_numbers = ["{} < {}", "{} = {}", "{} IS NULL", "{} NOT IN (1, {})", "{} BETWEEN 0 AND {}"]
    of_truths = ["{} AND {}", "{} OR {}", "NOT {}", "{} = {}", "{} <> {}", "{} IS NOT NULL"]
    of_truths += ["{} IS TRUE", "{} IN ({})"]
    form = rng.choice(of_numbers + of_truths)
    operand = number if form in of_numbers and rng.random() < 0.9 else truth
    return form.format(operand(), operand())


@pytest.mark.parametrize("seed", SEEDS)
def test_operators_bind_as_duckdbs_do(seed):
    rows, rng, compared = grammar.rows(seed), random.Random(seed), 0
    database = grammar.database(rows)
    for text in ["f = k IS NULL", *(unbracketed(rng, "bool", 4) for _ in range(500))]:
        try:
            expression = parse(text, TYPES, "UTC")
            expected = answers(database, f"SELECT {text} FROM given")
        except (ValueError, duckdb.Error):
            continue
        if "%" not in text or "/" not in text:  # a float's remainder by 0 is NaN there
            assert_same(text, "bool", rows, evaluate(expression, rows).to_pylist(), expected)
            compared += 1
    assert compared > 250


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_parts_of_a_time_are_in_the_zone(zone):
    seconds = np.random.default_rng(0).integers(-(10**9), 3 * 10**9, 5000)
    rows = pa.table({"t": pa.array(seconds * 10**6, pa.timestamp("us", "UTC"))})
    database = grammar.database(rows)
    database.execute(f"SET TimeZone = '{zone}'")
    for part in ("YEAR", "MONTH", "DAY", "DOW", "HOUR"):
        text = f"EXTRACT({part} FROM t)"
        found = evaluate(parse(text, TYPES, zone), rows).to_pylist()
        assert found == answers(database, f"SELECT {text} FROM given")
