"""Serves a run's report from the store, to those whom Airflow lets read the run's results."""

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse, PlainTextResponse, Response

from pipeline_runtime.orchestration.report_link import REPORT_KEY, REPORT_TASK
from pipeline_runtime.runs.record import run_id_for
from pipeline_runtime.store import files

# The report holds users' data. In a sandbox it has no access to Airflow's cookies or API.
_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts", "Cache-Control": "no-store"}

app = FastAPI(openapi_url=None)


def _report_path(dag_id: str, run_id: str) -> str | None:
    query = XComModel.get_many(run_id=run_id, key=REPORT_KEY, task_ids=REPORT_TASK, dag_ids=dag_id)
    with create_session() as session:
        row = session.execute(query.with_only_columns(XComModel.value)).first()
    path = XComModel.deserialize_value(row) if row else None
    # An XCom can be edited, so it may only name this run's own report.
    own = f"/{dag_id.removeprefix('headrace_')}/runs/{run_id_for(run_id)}/report.html"
    return path if isinstance(path, str) and path.endswith(own) else None


@app.get(
    "/report/{dag_id}/{run_id:path}",
    dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.XCOM))],
)
def report(dag_id: str, run_id: str) -> Response:
    path = _report_path(dag_id, run_id)
    if path is None:
        return PlainTextResponse("This run has no report yet. Its `report` task writes one.", 404)
    try:
        return HTMLResponse(files.read_bytes(path), headers=_HEADERS)
    except OSError:
        message = f"Airflow's API server can't read {path}. It was removed, or is out of reach."
        return PlainTextResponse(message, 404)
