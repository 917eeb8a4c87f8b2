import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.errors import SpecError
from pipeline_runtime.objectives.metrics import Metrics
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.label import Target
from tests.support.datasets import Heard
from tests.support.pipelines import write_spec


def chosen(wanted, scores, labels, heard=None):
    from training.fit.thresholds import choose_threshold

    metrics = Metrics(LabelInfo(column="y", task="binary"))
    metrics.add(scores, labels)
    return choose_threshold(wanted, metrics.ranking, heard or Heard())


@pytest.fixture(scope="module")
def _imported():
    chosen("f1", [0.5], [1])


@pytest.mark.slow
@pytest.mark.usefixtures("_imported")
@given(st.lists(st.tuples(st.integers(0, 8), st.booleans())), st.sampled_from([0.3, 0.7, 1]))
def test_no_other_threshold_meets_the_target_better(rows, target):
    ranks, labels = np.array([(9, 1), *rows]).T
    scores = np.float32(ranks / 9)

    def figures(threshold):
        flagged = scores > np.float32(threshold)
        hits = labels[flagged].sum()
        return hits / flagged.sum(), hits / labels.sum(), 2 * hits / (flagged.sum() + labels.sum())

    every = [figures(each - 0.01) for each in np.unique(scores)]
    assert figures(chosen("f1", scores, labels))[2] == pytest.approx(max(e[2] for e in every))
    precision, recall, _ = figures(chosen(Target(precision=target), scores, labels))
    assert precision >= target and recall == max(e[1] for e in every if e[0] >= target)
    recall = figures(chosen(Target(recall=target), scores, labels))[1]
    assert recall == min(e[1] for e in every if e[1] >= target)


@pytest.mark.slow
def test_a_target_that_cannot_be_met_is_warned_of():
    heard = Heard()
    assert chosen(Target(precision=0.9), [0.8, 0.6, 0.2], [0, 1, 0], heard) == pytest.approx(0.4)
    assert chosen("f1", [0.8, 0.6], [0, 0], heard) == 0.5
    assert "precision of 0.9" in heard.warnings[0] and "No validation row" in heard.warnings[1]


@pytest.mark.parametrize(
    ("label", "keys", "message"),
    [
        ({"threshold": 1.5}, {}, "between 0 and 1"),
        ({"threshold": {"precision": 0.9, "recall": 0.9}}, {}, "one target"),
        ({"threshold": 0.3, "task": "regression"}, {}, "binary and multilabel"),
        ({"threshold": "f1"}, {"split": {"validation": {"fraction": 0}}}, "validation rows"),
        ({"task": "multilabel"}, {}, "list<string>"),
    ],
)
def test_a_label_that_makes_no_sense_is_refused(tmp_path, label, keys, message):
    with pytest.raises(SpecError, match=message):
        load_spec(write_spec(tmp_path, label={"column": "click", "task": "binary"} | label, **keys))
