"""Serves reports and the dashboard, to those whom Airflow lets read the DAG's results."""

import re

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.models.xcom import XComModel
from airflow.sdk.execution_time.xcom import XCom
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse, PlainTextResponse, Response

from pipeline_runtime.orchestration.report_link import REPORT_KEY, REPORT_TASK, report_in_store
from pipeline_runtime.store import files

# The report holds users' data. In a sandbox it has no access to Airflow's cookies or API.
_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts", "Cache-Control": "no-store"}

_READERS = [Depends(requires_access_dag("GET", DagAccessEntity.XCOM))]

app = FastAPI(openapi_url=None)


def _report_path(dag_id: str, run_id: str) -> str | None:
    query = XComModel.get_many(run_id=run_id, key=REPORT_KEY, task_ids=REPORT_TASK, dag_ids=dag_id)
    with create_session() as session:
        row = session.execute(query.with_only_columns(XComModel.value)).first()
    # With a custom backend, the database holds only a reference to the value.
    path = XCom.deserialize_value(row) if row else None
    # An XCom can be edited, so it may only name this run's own report.
    own = f"/{dag_id.removeprefix('headrace_')}/{report_in_store(run_id)}"
    return path if isinstance(path, str) and path.endswith(own) else None


def _page(dag_id: str, run_id: str, in_store: str) -> Response:
    """A page of the store in which this run left its report."""
    own = _report_path(dag_id, run_id)
    if own is None:
        return PlainTextResponse("This run has no report yet. Its `report` task writes one.", 404)
    path = files.join(own.removesuffix(report_in_store(run_id)), in_store)
    try:
        return HTMLResponse(files.read_bytes(path), headers=_HEADERS)
    except OSError:
        message = f"Airflow's API server can't read {path}. It was removed, or is out of reach."
        return PlainTextResponse(message, 404)


@app.get("/report/{dag_id}/{run_id:path}", dependencies=_READERS)
def report(dag_id: str, run_id: str) -> Response:
    """Airflow has stored this address as the link of earlier runs."""
    return _page(dag_id, run_id, report_in_store(run_id))


@app.get("/dashboard/{dag_id}/{run_id:path}/index.html", dependencies=_READERS)
def dashboard(dag_id: str, run_id: str) -> Response:
    return _page(dag_id, run_id, "index.html")


@app.get("/dashboard/{dag_id}/{run_id:path}/runs/{night}/report.html", dependencies=_READERS)
def linked_report(dag_id: str, run_id: str, night: str) -> Response:
    """Where a task's link and the dashboard's own lead."""
    if not re.fullmatch(r"[\w-]+", night):
        return PlainTextResponse("That is not the id of a run.", 404)
    return _page(dag_id, run_id, f"runs/{night}/report.html")
