"""`label.group`: its metrics, its split and its rules at the gate."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score, roc_auc_score

from pipeline_runtime.artifacts.judgement import Judgement
from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.errors import SpecError
from pipeline_runtime.objectives import labels
from pipeline_runtime.registry.gate import rules
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.gate import Gate
from pipeline_runtime.spec.label import Label
from tests.support.pipelines import write_spec
from training.evaluation.scores import Scores

GROUPED = {"column": "click", "task": "binary", "group": "user"}


def scores(groups, said, truth, task="binary"):
    table, label = pa.table({"g": groups, "y": truth}), Label(column="y", task=task, group="g")
    answers = {"probability": said, "prediction": said}
    return Scores.of(answers, table, label, LabelInfo(column="y", task=task))


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=40), st.booleans())
def test_the_metrics_equal_scikit_learns_with_ties_and_scattered_rows(rows, is_graded):
    groups, said, truth = np.array(rows).T
    truth = truth if is_graded else truth // 2
    found = scores(groups, said / 4, truth, "regression" if is_graded else "binary").metrics()
    mixed = [at for at in (groups == g for g in set(groups)) if np.ptp(truth[at])]
    if not mixed:
        assert found["ndcg"] is None
        return
    assert found["ndcg"] == pytest.approx(
        np.mean([ndcg_score([truth[m]], [said[m]]) for m in mixed])
    )
    if not is_graded:
        aucs = [roc_auc_score(truth[at], said[at]) for at in mixed]
        assert found["group_auc"] == pytest.approx(np.mean(aucs))


def test_the_gate_holds_a_model_that_knows_the_requests_but_not_their_order():
    rng, groups = np.random.default_rng(0), np.arange(1000).repeat(8)
    request, item = rng.normal(0, 2, 1000)[groups], rng.normal(0, 0.7, 8000)
    truth = (rng.logistic(size=8000) < request + item).astype(int)
    blind, half, whole = (
        scores(groups, 1 / (1 + np.exp(-request - own)), truth)
        for own in (rng.normal(0, 0.01, 8000), (item + rng.normal(0, 2, 8000)) / 50, item)
    )

    def failed(own, live=None):
        judgement = Judgement(
            rows=len(own),
            metrics=own.metrics(),
            constant=own.constant(),
            evidence=own.evidence(),
            ordering=own.ordering(),
            comparison=live and own.compared_with(live),
        )
        return [r.name for r in rules(judgement, Gate(tolerance=0.1), own.label) if not r.passed]

    assert failed(blind) == ["Beats a random order"]
    assert failed(half, whole) == ["Orders no worse than the live model"]
    assert failed(whole, half) == []
    assert failed(scores(np.arange(8000), whole.predicted, truth)) == ["Beats a random order"]


def test_a_row_without_a_group_is_rejected():
    table = pa.table({"user": [1, None, None], "click": [1, 0, None]})
    assert labels.faults(table, Label(**GROUPED))[-1][0].tolist() == [False, True, False]


def test_the_split_goes_by_the_group_and_refuses_a_key_that_could_part_it(tmp_path):
    assert load_spec(write_spec(tmp_path, label=GROUPED)).split_key == ("user",)
    with pytest.raises(SpecError, match="Add 'category' to `label.group`"):  # noqa: RUF043
        load_spec(write_spec(tmp_path, label=GROUPED, split={"key": ["category"]}))
