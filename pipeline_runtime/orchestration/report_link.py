"""The Report and Dashboard links on a task's page. `report_page` answers them."""

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink
from airflow.sdk.configuration import conf

URL_PREFIX = "/headrace"
# The task and the XCom key that give a report's place in the store.
REPORT_TASK = "report"
REPORT_KEY = "report"


def report_in_store(run_id: str) -> str:
    # Imported late, since every Airflow process loads this module through the plugin.
    from pipeline_runtime.artifacts.run_record import run_id_for

    return f"runs/{run_id_for(run_id)}/report.html"


def _address(ti_key: Any, in_store: str) -> str:
    """Pages lie as they do in the store, so that their links to each other work."""
    root = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")
    dag, run = quote(ti_key.dag_id, safe=""), quote(ti_key.run_id, safe="")
    return f"{root}{URL_PREFIX}/dashboard/{dag}/{run}/{in_store}"


class ReportLink(BaseOperatorLink):
    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return _address(ti_key, report_in_store(ti_key.run_id))


class DashboardLink(BaseOperatorLink):
    name = "Dashboard"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return _address(ti_key, "index.html")
