"""Specs with tables, history and derived columns that must be refused, and at which line."""

import pytest
import yaml

from pipeline_runtime import SpecError
from pipeline_runtime.spec import parse_spec
from tests.support.pipelines import CLICKS

USERS = {"source": {"path": "users.csv"}, "columns": {"user": "int", "age": "int"}, "key": ["user"]}
TIMED = USERS | {"columns": {"user": "int", "at": "timestamp", "paid": "float"}, "time": "at"}
SPEND = {"by": ["user"], "of": "price", "stats": ["mean"], "over": ["7d"]}
FROM = {"from": "orders", "within": "1d", "task": "binary"}


def feature(name):
    return {"features": {name: {"op": "zscore"}}}


def parse(keys):
    return parse_spec(yaml.safe_dump(CLICKS | keys, sort_keys=False), "/specs/spec.yaml")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"derive": {"a": "click + 1", "b": "a * price"}, **feature("b")}, "made from the label"),
        (
            {"tables": {"t": USERS | {"key": {"user": "click"}}}},
            "is the label, so it can't be a key",
        ),
        ({"history": {"h": SPEND | {"by": ["click"]}}}, "is the label, so it can't be a key"),
        (
            {
                "tables": {
                    "t": {"source": CLICKS["source"], "columns": CLICKS["columns"], "key": ["user"]}
                },
                **feature("t_click"),
            },
            "made from the label",
        ),
        (
            {"time": "ts", "tables": {"orders": TIMED}, "label": FROM, **feature("orders_paid")},
            "give it away",
        ),
        (
            {
                "where": "click IS NOT NULL",
                "history": {"h": SPEND},
                "label": CLICKS["label"] | {"delay": "1d"},
            },
            "reads the label",
        ),
        (
            {"derive": {"price": "user + 1"}},
            "derive.price: makes the column 'price', and that name is taken",
        ),
        ({"history": {"h": SPEND}, "derive": {"h_mean_7d": "price"}}, "that name is taken"),
        ({"derive": {"a": "b + 1", "b": "a * price"}}, "form a cycle: a needs b needs a"),
        ({"history": {"h": SPEND}, "where": "h_mean_7d > 0"}, "'h_mean_7d' is not a column"),
        ({"where": "price"}, "must be true or false"),
        ({"history": {"h": SPEND | {"over": ["3h"]}}}, "whole days"),
        ({"history": {"h": SPEND | {"of": "category"}}}, "'category' is string"),
        ({"history": {"h": SPEND | {"by": ["usr"]}}}, "Did you mean 'user'"),
        ({"history": {"h": SPEND | {"stat": ["sum"]}}}, "Did you mean `stats`"),
        (
            {"tables": {"t": USERS | {"key": {"user": "category"}}}},
            "string here and int in the table",
        ),
        ({"tables": {"t": TIMED | {"serve": "request"}}}, "needs the spec's own `time`"),
        (
            {"time": "ts", "tables": {"orders": TIMED}, "label": FROM | {"within": "3d"}},
            "no labels yet",
        ),
        (
            {"sample": {"negatives": 0.5}, "label": {"column": "click", "task": "regression"}},
            "binary",
        ),
    ],
)
def test_unsound_specs_are_refused(keys, message):
    with pytest.raises(SpecError, match=rf"line \d+: .*{message}"):
        parse(keys)


def test_an_error_in_an_expression_gives_the_line_the_place_and_the_nearest_name():
    text = yaml.safe_dump(CLICKS) + "derive:\n  twice: 2 * prise\n"
    with pytest.raises(SpecError) as caught:
        parse_spec(text, "/specs/spec.yaml")
    first, shown, pointer = str(caught.value).splitlines()
    assert (
        f"line {len(text.splitlines())}: derive.twice:" in first and "Did you mean 'price'" in first
    )
    assert shown[pointer.index("^") :] == "prise"


def test_history_of_the_labels_own_column_waits_for_it_too():
    label = CLICKS["label"] | {"delay": "36h"}
    rules = parse({"history": {"h": SPEND | {"of": "click"}}, "label": label}).enrichment
    assert rules.shift("h") == 2
