import json

import pytest

from tests.support.airflow import in_airflow
from tests.support.pipelines import write_spec

PROGRAM = """
import json
from pipeline_runtime.orchestration import build_dag

tasks = build_dag("spec.yaml").task_dict
with open("found.json", "w") as file:
    json.dump({name: sorted(task.upstream_task_ids) for name, task in tasks.items()}, file)
"""


@pytest.mark.slow
def test_scoring_follows_publish_and_does_not_hold_up_the_announcement(tmp_path):
    write_spec(tmp_path, score={"source": {"path": "new/{date}.csv"}, "output": "scores/{date}"})
    in_airflow(tmp_path, PROGRAM)
    before = json.loads((tmp_path / "found.json").read_text())
    assert before["score"] == before["announce"] == ["publish"]
    assert before["report"] == before["held"] == ["publish", "score"]
