"""What expressions give where the manual departs from DuckDB, and what they refuse."""

import pyarrow as pa
import pytest

from pipeline_runtime.errors import SpecError
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.expressions.evaluate import evaluate
from pipeline_runtime.spec.expressions.parse import parse
from tests.support.pipelines import write_spec

TYPES = {"i": "int", "x": "float", "b": "bool", "s": "string", "t": "timestamp"}


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        ("COALESCE(x, 0) <= 0.1", [0.1, 0.2, None], [True, False, True]),
        ("x + 0 = 0.1", [0.1], [True]),
        ("i * 0.1 <= 0.3", [3, 4], [True, False]),
        ("CAST(x AS DECIMAL(4, 1))", [48.8566, 1000.0], [48.9, None]),
        ("i BETWEEN SYMMETRIC 5 AND 1", [3, 6], [True, False]),
        ("b = b IS NULL", [True, None], [False, True]),
        ("COALESCE(SPLIT_PART(s, '-', 2), 'plain')", ["hat-red", "mug"], ["red", "plain"]),
        ("TRIM(s) IS NULL", [" ", "a"], [True, False]),
        ("COALESCE(s, '') || '-'", ["a", None], ["a-", "-"]),
        ("COALESCE(s, '') = ''", ["a", None], [False, True]),
        ("s NOT IN ('', 'a') AND s <> '' AND NULLIF(s, '') = 'b'", ["a", "b"], [False, True]),
    ],
)
def test_an_expression_gives(text, column, expected):
    expression = parse(text, TYPES, "UTC")
    assert evaluate(expression, pa.table({expression.columns[0]: column})).to_pylist() == expected


def test_a_date_begins_at_midnight_in_the_specs_zone():
    times = pa.array([1719698400, 1719698399], pa.timestamp("s", "UTC"))
    table = pa.table({"t": times.cast(pa.timestamp("us", "UTC"))})
    expression = parse("t >= CAST('2024-06-30 12:00' AS DATE)", TYPES, "Europe/Berlin")
    assert evaluate(expression, table).to_pylist() == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ROUND(price, 1, 1)", "ROUND can't take this part"),
        ("FLOOR(price TO DAY)", "FLOOR can't take this part"),
        ("LENGTH(category, TRUE)", "LENGTH can't take this part"),
        ("CAST(category AS INT DEFAULT 0 ON CONVERSION ERROR)", "CAST can't take this part"),
        ("CAST(price AS TINYINT)", "Use BIGINT"),
        ("CAST(price AS DECIMAL(2, 5))", "no more places than digits"),
        ("ts > CAST('2024-06-30 12:00:00.7' AS TIMESTAMP_S)", "can't be used here"),
        ("user IS 5", "IS takes NULL"),
        ("category LIKE 'a!' ESCAPE '!'", "ends with its ESCAPE"),
        ("TRIM(category) = ''", "Use IS NULL"),
    ],
)
def test_what_would_be_passed_over_is_refused_but_a_stored_model_opens(tmp_path, text, message):
    with pytest.raises(SpecError, match=message):
        load_spec(write_spec(tmp_path, derive={"made": text}))
    types = {"price": "float", "category": "string", "user": "int", "ts": "timestamp"}
    assert Enrichment(types=types, timezone="UTC", derive={"made": text}).made["made"].reads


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
