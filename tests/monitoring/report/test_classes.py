"""What a report says of many classes, and of large numbers."""

import numpy as np
import pytest

from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.monitoring.checks.measures import number
from pipeline_runtime.monitoring.report.prose import with_code
from pipeline_runtime.objectives.multiclass import Multiclass


@pytest.mark.parametrize("count", [26, 50])
def test_the_weakest_classes_are_shown_and_the_diagonal_holds_no_error(count):
    """The last five are the rarest, and the weakest."""
    names, rng = [f"class {n:02}" for n in range(count)], np.random.default_rng(0)
    labels = np.repeat(np.arange(count), [200] * (count - 5) + [100] * 5)
    is_right = rng.random(len(labels)) < np.where(labels >= count - 5, 0.2, 0.8)
    predicted = np.where(is_right, labels, (labels + rng.integers(1, count, len(labels))) % count)
    objective = Multiclass(LabelInfo(column="letter", task="multiclass", classes=names))
    rows = objective.outcomes(np.eye(count)[predicted], labels, np.ones(len(labels)))
    curves = objective.curves(rows)
    assert {name for name, _ in curves["recall"][:5]} == set(curves["classes"][:5])
    assert set(curves["classes"][:5]) == set(names[-5:])
    cells = np.array(curves["confusion"])
    assert (np.trace(cells), cells.sum()) == (is_right.sum(), len(labels))


def test_large_numbers_are_written_out():
    shown = [number(each, 4) for each in (1_297_000.4, 9999.7, 12.3456, -0.0)]
    assert shown == ["1,297,000", "10,000", "12.35", "0"]


def test_a_date_stays_on_one_line():
    assert str(with_code("<On 2024-06-05.")) == '&lt;On <span class="whole">2024-06-05</span>.'


def test_keys_and_commands_become_code_and_the_rest_stays_text():
    text = "Set `gate.floors`, not '<b>a`b`'. To serve: headrace promote 'a. b.yaml' 12ab. Then go."
    assert str(with_code(text)).replace("&#39;", "'") == (
        "Set <code>gate.floors</code>, not '&lt;b&gt;a`b`'. To serve: "
        "<code>headrace promote 'a. b.yaml' 12ab</code>. Then go."
    )
