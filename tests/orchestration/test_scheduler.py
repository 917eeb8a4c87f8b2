"""A real scheduler, API server and DAG processor, started by `headrace airflow`.

Models are trained beforehand, in processes that keep their imports, so most tasks here find their
work done. test_demo_dag.py has tasks that do all of it.
"""

import datetime as dt
import re
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urljoin
from zoneinfo import ZoneInfo

import psutil
import pytest

from pipeline_runtime.artifacts.run_record import RunRecord, run_id_for
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.spec import load_spec
from tests.support.airflow import LocalAirflow, eventually, free_port
from tests.support.browser import PATIENCE_MS, browser  # noqa: F401
from tests.support.inbox import Inbox
from tests.support.pipelines import headrace, write_days, write_spec

pytestmark = pytest.mark.slow

DAY = dt.timedelta(days=1)
BACKFILL = ["2024-06-03", "2024-06-04", "2024-06-05"]
OLD_NIGHTS = """
import datetime as dt
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.types import DagRunTriggeredByType, DagRunType

dag = SerializedDagModel.get("headrace_clicks").dag
for day in (3, 4):
    when = dt.datetime(2024, 6, day, 2, tzinfo=dt.UTC)
    dag.create_dagrun(
        run_id=f"scheduled__{when.isoformat()}",
        logical_date=when,
        data_interval=(when, when),
        run_after=when,
        run_type=DagRunType.SCHEDULED,
        triggered_by=DagRunTriggeredByType.TIMETABLE,
        state="success",
    )
"""
STUCK = '#!/bin/sh\nsleep 9999 &\necho $$ $! >> "$0.pids"\nwait\n'


def write_clicks(folder, inbox):
    """A nightly pipeline in a zone where it is now about noon, so that no day ends mid-test."""
    zone = f"Etc/GMT{dt.datetime.now(dt.UTC).hour - 12:+d}"
    yesterday = dt.datetime.now(ZoneInfo(zone)).date() - DAY
    days = write_days(folder, 8, 200) + write_days(folder, 2, 200, yesterday - DAY)
    for day in days:
        (folder / "data" / f"{day}.done").touch()
    (folder / "data" / "2024-06-07.csv").write_text("user,category,cost,ts,click\n1,a,2,,0\n")
    spec = write_spec(
        folder,
        schedule="0 2 * * *",
        timezone=zone,
        source={"path": "data/{date}.csv", "ready_marker": "{date}.done"},
        window=2,
        training={"epochs": 1},
        checks="off",
        gate="off",  # so only the rule for backfills keeps their models from going live
        notify={"urls": [inbox.url]},
        airflow={"poll_seconds": 20, "retry_seconds": 1},
    )
    return spec, yesterday


def write_stuck(folder, name, **settings):
    """A pipeline whose Beam interpreter starts a process of its own, and never answers."""
    (folder / name).write_text(STUCK)
    (folder / name).chmod(0o755)
    airflow = {"ingest_tasks": 1, "retry_seconds": 1, **settings}
    beam = {"beam": f"./{name}"}
    write_spec(folder, f"{name}.yaml", name=name, interpreters=beam, airflow=airflow)


def stuck_processes(world, name):
    file = world.folder / f"{name}.pids"
    return [int(pid) for pid in file.read_text().split()] if file.exists() else []


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def recorded(world, run):
    """The run's result, and the days that it read."""
    record = RunRecord(world.store, run_id_for(run["dag_run_id"]))
    return record.result(), [each.key for each in record.request().partitions]


@pytest.fixture(scope="module")
def inbox():
    with Inbox() as inbox:
        yield inbox


@pytest.fixture(scope="module")
def world(tmp_path_factory, run_pipeline, inbox):
    folder = tmp_path_factory.mktemp("with space")
    spec, yesterday = write_clicks(folder, inbox)
    write_stuck(folder, "cancelled", retries=0)
    write_stuck(folder, "slow", retries=1, timeout_hours=10 / 3600)
    write_stuck(folder, "interrupted")
    hasty = {"airflow": {"wait_hours": 0}, "notify": {"urls": [inbox.url]}}
    write_spec(
        folder,
        "hasty.yaml",
        name="hasty",
        source={"path": "data/{date}.csv", "missing_days": "skip"},
        **hasty,
    )
    write_spec(folder, "broken.yaml", name="broken", windw=3)
    for date in ("2024-06-02", *BACKFILL, yesterday):
        run_pipeline(spec, date, publish=False)
    marker = folder / "data" / f"{yesterday}.done"
    marker.unlink()
    store = load_spec(spec).open_store()
    with LocalAirflow(folder, folder) as airflow:
        yield SimpleNamespace(
            folder=folder, airflow=airflow, store=store, yesterday=yesterday, marker=marker
        )


@pytest.fixture(scope="module")
def manual(world):
    run = world.airflow.trigger("clicks", date="2024-06-02")
    assert world.airflow.ended(run) == "success", world.airflow.states(run)
    return run


@pytest.fixture(scope="module")
def backfill(world, manual, inbox):
    airflow = world.airflow
    dates = ["--from-date", BACKFILL[0], "--to-date", BACKFILL[-1], "--run-backwards"]
    # Two of its dates ran on their own nights, and keep those runs' ids.
    subprocess.run([sys.executable, "-c", OLD_NIGHTS], env=airflow.home.environment, check=True)
    again = ["--reprocess-behavior", "completed"]
    airflow.command("backfill", "create", "--dag-id", "headrace_clicks", *dates, *again)
    runs = airflow.runs("clicks", "backfill")
    assert [airflow.ended(run) for run in runs] == ["success"] * 3
    return SimpleNamespace(
        runs=runs,
        told=inbox.take(),
        live=live_model_path(world.store),
        events=airflow.events("announce"),
        nightly=[run["state"] for run in airflow.runs("clicks", "scheduled")],
    )


@pytest.fixture(scope="module")
def held(world, backfill, inbox):
    headrace("freeze", world.folder / "spec.yaml", "--reason", "sale week", check=True)
    run = world.airflow.trigger("clicks", date=BACKFILL[0])
    state = world.airflow.ended(run)
    headrace("unfreeze", world.folder / "spec.yaml", check=True)
    return SimpleNamespace(run=run, state=state, told=inbox.take())


@pytest.fixture(scope="module")
def nightly(world, held):
    airflow = world.airflow
    [run] = airflow.runs("clicks", "scheduled")
    eventually(lambda: airflow.states(run)["wait"] == "up_for_reschedule", "a free worker")
    world.marker.touch()
    assert airflow.ended(run) == "success", airflow.states(run)
    return run


def test_a_broken_spec_is_an_import_error_beside_the_other_dags(world):
    errors = eventually(lambda: world.airflow.api("GET", "importErrors")["import_errors"], "it")
    assert ["broken.yaml, line" in each["stack_trace"] for each in errors] == [True]
    dags = {each["dag_id"] for each in world.airflow.api("GET", "dags")["dags"]}
    assert dags == {
        f"headrace_{n}" for n in ("clicks", "hasty", "cancelled", "slow", "interrupted")
    }


def test_a_manual_run_reads_the_window_of_its_date(world, manual):
    result, days = recorded(world, manual)
    assert (days, result.status) == (["2024-06-01", "2024-06-02"], "published")
    assert world.airflow.states(manual)["ingest"] == "skipped"


def test_a_backfill_reads_its_dates_and_leaves_the_live_model_alone(world, manual, backfill):
    for run, first, date in zip(backfill.runs, ["2024-06-02", *BACKFILL], BACKFILL, strict=False):
        result, days = recorded(world, run)
        assert (days, result.status) == ([first, date], "registered")
        assert run["logical_date"].startswith(date)
    live = recorded(world, manual)[0].model
    assert backfill.live == live
    assert backfill.events == [{"date": "2024-06-02", "model": live}]
    records = {(each["date"], each["backfill"]) for each in world.airflow.events("materialize")}
    assert records >= {("2024-06-02", False), *((date, True) for date in BACKFILL)}
    assert backfill.nightly == ["running"], "it ran beside the nightly run"


def test_a_backfill_sends_one_summary(backfill):
    assert [run["dag_run_id"][:9] for run in backfill.runs] == ["scheduled"] * 2 + ["backfill_"]
    (message,) = backfill.told
    assert message["title"] == "clicks: The backfill of 2024-06-03 to 2024-06-05 has ended"
    assert message["message"].startswith("3 registered.")


def test_a_hold_shows_in_the_grid_and_the_log_and_is_told(world, manual, held):
    airflow = world.airflow
    assert held.state == "success"
    assert [airflow.states(run)["held"] for run in (manual, held.run)] == ["skipped", "success"]
    assert "sale week" in airflow.log(held.run, "publish")
    assert "The live model on 2024-06-03" in airflow.log(held.run, "monitor")
    assert [each["title"] for each in held.told] == ["clicks: The model of 2024-06-03 was held"]


def test_a_missing_day_is_told_in_airflows_terms(world, held, inbox):
    inbox.take()
    run = world.airflow.trigger("hasty", date="2020-01-01")
    assert world.airflow.ended(run) == "failed"
    (message,) = inbox.take()
    assert "give another `date` param" in message["message"]
    assert "clear the run from `wait`" in message["message"]


def test_a_task_links_to_the_dashboard_and_that_to_each_report(world, manual):
    airflow = world.airflow
    link = airflow.of_run(manual, "/taskInstances/publish/links")["extra_links"]["Dashboard"]
    page = airflow.client.get(link)
    assert page.headers["content-security-policy"].startswith("sandbox")
    night = re.search(r'href="(runs/[^"]+)"', page.text)[1]
    with open(world.store.path(night), encoding="utf-8") as report:
        assert airflow.client.get(urljoin(link, night)).text == report.read()
    airflow.client.cookies.clear()
    assert airflow.client.get(link, headers={"Authorization": ""}).status_code == 401


def test_a_browser_goes_from_a_report_to_the_dashboard_and_back(world, manual, browser):  # noqa: F811
    airflow, context = world.airflow, browser.new_context()
    link = airflow.of_run(manual, "/taskInstances/publish/links")["extra_links"]["Report"]
    address, token = airflow.printed["address"], airflow.client.headers["Authorization"].split()[1]
    context.add_cookies([{"name": "_token", "value": token, "url": address, "sameSite": "Lax"}])
    page = context.new_page()
    page.goto(urljoin(address, link), timeout=PATIENCE_MS)
    assert page.locator("h1").inner_text() == "Published"
    page.get_by_role("link", name="Dashboard", exact=True).click()
    page.locator('a.night[aria-label^="2024-06-02"]').click()
    assert page.locator("h1").inner_text() == "Published"


def test_the_scheduled_run_waits_for_yesterday_and_publishes_it(world, nightly):
    result, days = recorded(world, nightly)
    assert days == [str(world.yesterday - DAY), str(world.yesterday)]
    assert (result.status, live_model_path(world.store)) == ("published", result.model)
    assert world.airflow.events("announce")[-1]["date"] == str(world.yesterday)
    assert f"{world.marker} is not there yet" in world.airflow.log(nightly, "wait")


def test_a_manual_run_without_a_date_reads_yesterday(world, nightly):
    run = world.airflow.trigger("clicks", until="check")
    assert world.airflow.ended(run) == "success"
    result, days = recorded(world, run)
    assert (days, result.status) == (recorded(world, nightly)[1], "partial")
    assert world.airflow.states(run)["train"] == "skipped"


def test_an_old_date_that_ends_after_tonights_run_changes_nothing(world, nightly):
    run = world.airflow.trigger("clicks", date="2024-06-04", publish=True)
    assert world.airflow.ended(run) == "success"
    assert recorded(world, run)[0].status == "registered"
    assert live_model_path(world.store) == recorded(world, nightly)[0].model
    assert world.airflow.states(run)["announce"] == "skipped"


def test_a_task_links_to_the_report_which_needs_a_login(world, manual):
    airflow = world.airflow
    link = airflow.of_run(manual, "/taskInstances/publish/links")["extra_links"]["Report"]
    page = airflow.client.get(link)
    with open(recorded(world, manual)[0].report, encoding="utf-8") as report:
        assert page.text == report.read()
    assert page.headers["content-security-policy"].startswith("sandbox")
    airflow.client.cookies.clear()
    assert airflow.client.get(link, headers={"Authorization": ""}).status_code == 401
    assert airflow.client.get(f"{link}-other").status_code == 404


def test_refused_data_is_not_retried_and_gets_a_report(world):
    run = world.airflow.trigger("clicks", date="2024-06-08")
    assert world.airflow.ended(run) == "failed"
    tasks = world.airflow.tasks(run)
    refused, good = tasks["ingest 2024-06-07"], tasks["ingest 2024-06-08"]
    assert (refused["state"], refused["try_number"], good["state"]) == ("failed", 1, "success")
    assert "Finished ingest" in world.airflow.log(run, "ingest 2024-06-08")
    result, _ = recorded(world, run)
    assert result.status == "failed"
    assert "price" in result.reason


def test_a_misspelt_param_is_refused(world):
    run = world.airflow.trigger("clicks", date="2024-06-02", publsh=False)
    assert world.airflow.ended(run) == "failed"
    assert world.airflow.tasks(run)["wait"]["try_number"] == 1
    assert "is not a param" in world.airflow.log(run, "wait")


def test_a_cancelled_task_ends_its_children(world):
    run = world.airflow.trigger("cancelled", date="2024-06-04")
    pids = eventually(lambda: stuck_processes(world, "cancelled"), "the step to start")
    world.airflow.of_run(run, "/taskInstances/ingest/0", "PATCH", new_state="failed")
    eventually(lambda: not any(map(is_alive, pids)), "its processes to end")
    assert world.airflow.ended(run) == "failed"


def test_a_task_that_runs_out_of_time_ends_its_children_and_is_retried(world):
    run = world.airflow.trigger("slow", date="2024-06-04")
    assert world.airflow.ended(run) == "failed"
    name = "ingest 2024-06-01 to 2024-06-04"
    assert world.airflow.tasks(run)[name]["try_number"] == 2
    assert "airflow.timeout_hours" in world.airflow.log(run, name)
    assert not any(map(is_alive, stuck_processes(world, "slow")))


def test_a_second_start_names_the_port_or_folder_in_use(world):
    busy = headrace("airflow", world.folder, "--port", world.airflow.port, cwd=world.folder)
    assert (busy.returncode, "--port" in busy.stderr) == (2, True)
    twice = headrace("airflow", world.folder, "--port", free_port(), cwd=world.folder)
    assert (twice.returncode, "already running" in twice.stderr) == (2, True)


def test_it_listens_on_loopback_and_ctrl_c_leaves_nothing(world):
    world.airflow.trigger("interrupted", date="2024-06-04")
    eventually(lambda: stuck_processes(world, "interrupted"), "a step to start")
    family = psutil.Process(world.airflow.process.pid).children(recursive=True)
    pids = {each.pid for each in family}
    listening = {
        tuple(each.laddr)
        for each in psutil.net_connections()
        if each.pid in pids and each.status == psutil.CONN_LISTEN
    }
    assert listening == {("127.0.0.1", world.airflow.port)}
    assert world.airflow.stop() == 0
    eventually(lambda: not any(map(is_alive, pids)), "every process to end")
