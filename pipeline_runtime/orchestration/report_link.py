"""The Report and Dashboard links on a task's page. `report_page` answers them."""

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink
from airflow.sdk.configuration import conf

URL_PREFIX = "/headrace"
# The task and the XCom key that give a report's place in the store.
REPORT_TASK, REPORT_KEY = "report", "report"


def _address(page: str, ti_key: Any) -> str:
    root = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")
    dag, run = quote(ti_key.dag_id, safe=""), quote(ti_key.run_id, safe="")
    return f"{root}{URL_PREFIX}/{page}/{dag}/{run}"


class ReportLink(BaseOperatorLink):
    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return _address("report", ti_key)


class DashboardLink(BaseOperatorLink):
    name = "Dashboard"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return f"{_address('dashboard', ti_key)}/index.html"
