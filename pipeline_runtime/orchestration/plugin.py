"""What Airflow's own processes need of Headrace. They find it through the package's entry point."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from pipeline_runtime.orchestration.report_link import URL_PREFIX
from pipeline_runtime.orchestration.timetable import DayBeforeTimetable


async def _reports(scope: Any, receive: Any, send: Any) -> None:
    # Imported on the first request, since every task loads this module and serves no page.
    from pipeline_runtime.orchestration.report_page import app

    await app(scope, receive, send)


class HeadracePlugin(AirflowPlugin):
    name = "headrace"
    timetables = [DayBeforeTimetable]  # noqa: RUF012
    fastapi_apps = [{"name": "Headrace", "app": _reports, "url_prefix": URL_PREFIX}]  # noqa: RUF012
