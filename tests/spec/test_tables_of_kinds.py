"""The tables of models and tasks name code that exists, and decide what a spec may say."""

import pkgutil
import re

import pytest

from pipeline_runtime.spec.model import MODELS, Model
from pipeline_runtime.spec.tasks import METRICS, TASKS, metrics_of


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "cnn", "ensemble": 2}, "`ensemble` belongs to `kind: mlp` and `kind: trees`"),
        ({"kind": "dcn", "leaves": 8}, "`leaves` belongs to `kind: trees`"),
        ({"kind": "trees", "dropout": 0}, "`dropout` is for neural networks; remove it, or `kind"),
    ],
)
def test_a_key_of_another_model_is_refused(keys, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Model(**keys)


@pytest.mark.slow
@pytest.mark.parametrize("kind", MODELS)
def test_each_model_names_code_that_exists(kind):
    rules = MODELS[kind]
    assert callable(pkgutil.resolve_name(rules.trainer))
    assert rules.body is None or callable(pkgutil.resolve_name(rules.body))


def test_the_metrics_are_those_of_the_tasks():
    named = {name for rules in TASKS.values() for name in (*rules.metrics, *rules.group_metrics)}
    assert named.union(metrics_of("regression", "squared", (0.5,))) == set(METRICS)
