"""The files in dags/, as Airflow's own parser reads them."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.airflow import in_airflow
from tests.support.pipelines import write_spec

pytestmark = pytest.mark.slow

DAGS = Path(__file__).parents[2] / "dags"
PARSE = """
import json, os, sys, types
os.environ["AIRFLOW__CORE__XCOM_BACKEND"] = (
    "airflow.providers.common.io.xcom.backend.XComObjectStorageBackend"
)
os.environ["AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_PATH"] = f"file://{os.getcwd()}/xcoms"
os.environ["AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_THRESHOLD"] = "0"
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization
from pipeline_runtime.orchestration import build_dag

bag = DagBag("dags")
# As the scheduler sees them: through the database's format, which needs the plugin.
stored = {name: DagSerialization.to_dict(dag) for name, dag in bag.dags.items()}
seen = {name: DagSerialization.from_dict(each) for name, each in stored.items()}
own = build_dag("dags/pipelines/gpu.yaml", tags=["ads"], default_args={"owner": "ana"})
found = {
    "dags": sorted(seen),
    "errors": bag.import_errors,
    "loaded": sorted({name.split(".")[0] for name in sys.modules}),
    "params": list(seen["headrace_gpu"].params),
    "schedule": seen["headrace_gpu"].timetable.summary,
    "own": [sorted(own.tags), own.owner, own.get_task("train").retries],
    "tasks": {
        task.task_id: {
            "after": sorted(task.upstream_task_ids),
            "place": [task.queue, task.pool],
            "retries": [task.retries, task.retry_exponential_backoff],
            "hours": task.execution_timeout.total_seconds() / 3600,
            "assets": [asset.name for asset in task.outlets],
            "documented": bool(task.doc_md),
        }
        for task in seen["headrace_gpu"].tasks
    },
}
pods = DagSerialization.from_dict(DagSerialization.to_dict(build_dag("pods.yaml")))
[container] = pods.get_task("train").executor_config["pod_override"].spec.containers
found["pod"] = [container.image, container.resources.requests, container.resources.limits]
found["with_pods"] = [task.task_id for task in pods.tasks if task.executor_config]

from unittest import mock
from pipeline_runtime.orchestration import report_link, report_page

found["report"] = f"/store/gpu/{report_link.report_in_store('run')}"
place = {"key": "report", "task_id": "report", "dag_id": "headrace_gpu", "run_id": "run"}
found["in_database"] = report_page.XCom.serialize_value(found["report"], **place)
with mock.patch.object(report_page, "create_session") as database:
    row = types.SimpleNamespace(value=found["in_database"])
    database().__enter__().execute().first.return_value = row
    found["report_found"] = report_page._report_path("headrace_gpu", "run")
with open("found.json", "w") as file:
    json.dump(found, file)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parsing")
    shutil.copytree(DAGS, folder / "dags", symlinks=True)
    specs = folder / "dags" / "pipelines"
    settings = {"train_queue": "gpu", "train_pool": "cards", "retries": 5, "timeout_hours": 3}
    write_spec(specs, "gpu.yaml", name="gpu", schedule="0 2 * * *", airflow=settings)
    write_spec(specs, "remote.yaml", name="remote", store="no-such-protocol://bucket")
    write_spec(specs, "broken.yaml", name="broken", windw=3)
    train = {"cpu": 8, "memory": "32Gi", "gpu": 1, "image": "headrace-gpu"}
    write_spec(folder, "pods.yaml", airflow={"resources": {"train": train, "ingest": {"cpu": 2}}})
    (specs / "model.py").write_text("raise SystemExit('Airflow took this for a DAG file')")
    return folder


@pytest.fixture(scope="module")
def parsed(folder):
    in_airflow(folder, PARSE)
    return json.loads((folder / "found.json").read_text())


STEPS = ("ingest", "check", "monitor", "analyze", "materialize", "train", "verify", "publish")


def test_a_broken_spec_is_an_import_error_and_hides_no_other_dag(parsed):
    shipped = [f"headrace_{path.stem}" for path in (DAGS / "pipelines").glob("*.yaml")]
    assert "headrace_flights" in shipped
    assert parsed["dags"] == sorted([*shipped, "headrace_gpu", "headrace_remote"])
    [(file, error)] = parsed["errors"].items()
    assert file.endswith("headrace_errors.py")
    assert "broken.yaml, line" in error
    assert "Did you mean `window`?" in error


def test_parsing_loads_nothing_heavy_and_touches_no_store(parsed, folder):
    assert not {"tensorflow", "keras", "apache_beam", "pyarrow"} & set(parsed["loaded"])
    assert not list(folder.rglob("headrace-store"))


def test_each_step_is_a_task_in_order(parsed):
    after = {name: task["after"] for name, task in parsed["tasks"].items()}
    assert after == {
        "wait": [],
        **{step: [before] for before, step in zip(("wait", *STEPS), STEPS, strict=False)},
        "check": ["ingest", "wait"],
        "report": ["publish"],
        "announce": ["publish"],
        "held": ["publish"],
    }
    assert parsed["params"] == ["date", "until", "publish", "force"]
    assert parsed["schedule"] == "0 2 * * *"


def test_the_specs_settings_reach_the_tasks(parsed):
    assets = {"materialize": ["headrace_gpu_records"], "announce": ["headrace_gpu_model"]}
    for name, task in parsed["tasks"].items():
        place = ["gpu", "cards"] if name == "train" else ["default", "default_pool"]
        assert task["place"] == place
        assert (task["retries"], task["hours"]) == ([5, 2], 3)
        assert task["assets"] == assets.get(name, [])
        assert task["documented"]


def test_a_callers_options_reach_the_dag(parsed):
    assert parsed["own"] == [["ads"], "ana", 5]


def test_resources_reach_the_kubernetes_executor(parsed):
    limits = {"memory": "32Gi", "nvidia.com/gpu": "1"}
    assert parsed["pod"] == ["headrace-gpu", {"cpu": "8.0", **limits}, limits]
    assert sorted(parsed["with_pods"]) == ["ingest", "train"]


def test_the_report_is_found_through_a_custom_xcom_backend(parsed):
    assert parsed["report_found"] == parsed["report"] != parsed["in_database"]
