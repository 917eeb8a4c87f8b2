"""What needs attention, and who is told, on made-up nights."""

import datetime as dt
import logging
import os

import pytest

from pipeline_runtime.artifacts.judgement import JUDGEMENT, Comparison, Judgement, JudgementRecipe
from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.monitoring.performance import days
from pipeline_runtime.monitoring.performance.days import Decline
from pipeline_runtime.monitoring.report import dashboard
from pipeline_runtime.monitoring.status import nights, notify
from pipeline_runtime.monitoring.status.airflow_wording import in_params
from pipeline_runtime.monitoring.status.alerts import Alert, Backfilled
from pipeline_runtime.monitoring.status.state import State
from pipeline_runtime.orchestration import backfills
from pipeline_runtime.orchestration.nights import neighbours
from pipeline_runtime.registry.entries import Verdict, record_verdict
from pipeline_runtime.registry.freeze import set_frozen
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store import files
from pipeline_runtime.store.leases import Lease
from tests.support.history import LAST, monitored, night, write_history
from tests.support.inbox import Inbox
from tests.support.pipelines import headrace, write_spec

DAY = dt.timedelta(days=1)
NOW = dt.datetime.combine(LAST + DAY, dt.time(9), dt.UTC)
ALERT = Alert(kind="failed", title="It failed", cause="Why.", next_step="Fix it.", key="one")


def state(spec, *records, now=NOW):
    for each in records:
        nights.write(spec.open_store(), each)
    return State.read(spec, spec.open_store(), now)


@pytest.fixture
def spec(tmp_path):
    return load_spec(write_spec(tmp_path, gate={"max_age": "3d"}))


@pytest.fixture
def inbox():
    with Inbox() as inbox:
        yield inbox


@pytest.mark.parametrize(
    ("later", "is_open"),
    [
        (night(LAST, hour=5), False),
        (night(LAST + DAY), False),
        (night(LAST + DAY, "registered", offered=False, backfill=True), True),
        (night(LAST, "partial", hour=5, offered=False), True),
        (night(LAST - 9 * DAY, "registered", started=NOW), True),
    ],
)
def test_a_failure_needs_attention_until_a_later_run_has_done_its_work(spec, later, is_open):
    found = state(spec, night(LAST, "failed", reason="No data."), later).attention()
    assert [each.cause for each in found] == ["No data."] * is_open


def test_a_mistyped_date_needs_attention_only_until_the_next_publish(spec):
    typo = night(dt.date(2042, 6, 29), "failed", started=NOW - DAY)
    assert len(state(spec, typo).attention()) == 1
    assert state(spec, night(LAST)).attention() == []


def test_a_model_is_stale_when_no_run_comes(spec):
    write_history(spec, 2)
    assert state(spec, now=NOW + 2 * DAY).attention() == []
    (stale,) = state(spec, now=NOW + 3 * DAY).attention()
    assert "ended 3 days ago" in stale.cause
    assert "scheduler" in stale.next_step


@pytest.mark.parametrize(
    ("schedule", "allowed"),
    [("0 2 * * *", 3), ("@hourly", 3), ("0 2 * * 1-5", 7), ("@weekly", 15), ("@monthly", 63)],
)
def test_without_max_age_the_schedule_says_when_a_model_is_stale(tmp_path, schedule, allowed):
    spec = load_spec(write_spec(tmp_path, schedule=schedule))
    write_history(spec, 2)
    assert state(spec, now=NOW + (allowed - 1) * DAY).attention() == []
    (stale,) = state(spec, now=NOW + allowed * DAY).attention()
    assert stale.kind == "stale" and f"the schedule allows {allowed}d" in stale.cause


def test_nights_that_find_the_data_unchanged_keep_a_scheduled_model_fresh(tmp_path):
    spec = load_spec(write_spec(tmp_path, schedule="@daily"))
    write_history(spec, 1)
    same = night(LAST + 9 * DAY, model=night(LAST).model)
    assert state(spec, same, now=NOW + 9 * DAY).attention() == []


@pytest.mark.parametrize(("new_loss", "is_open"), [(0.54, True), (0.40, False)])
def test_a_publish_ends_a_decline_only_if_it_wins_the_loss_back(spec, new_loss, is_open):
    write_history(spec, 2)
    store, old, new = spec.open_store(), night(LAST - DAY).model, night(LAST).model
    decline = Decline(since=LAST, words="It fell.", lost=0.3)
    days.write(store, monitored(LAST, 0.1).model_copy(update={"model": old, "decline": decline}))
    losses = {"candidate": {"log_loss": new_loss}, "live": {"log_loss": 0.55}}
    both = Comparison(rows=900, candidate_loss=new_loss, live_loss=0.55, error=0.01, **losses)
    ref = JUDGEMENT.ref(JudgementRecipe(model=new, live=old, slices=()))
    store.draft(JUDGEMENT, ref).commit([], Judgement(constant={"log_loss": 0.6}, comparison=both))
    verdict = Verdict(status="published", reason="", judgement=ref.fingerprint, against=old)
    record_verdict(store, new, verdict)
    titles = [each.title for each in state(spec).attention()]
    assert titles == [f"Model {old[:12]} was degraded, since {LAST}"] * is_open


def test_status_can_tell_of_nights_that_have_stopped(tmp_path, inbox):
    spec = write_spec(tmp_path, schedule="@daily", notify={"urls": inbox.url})
    write_history(load_spec(spec), 2)
    assert [headrace("status", spec, "--notify").returncode for _ in range(2)] == [4, 4]
    assert [each["title"] for each in inbox.take()] == ["clicks: The live model is stale"]


def test_a_run_on_another_machine_is_killed_only_once_it_is_silent(spec):
    store, running = spec.open_store(), night(LAST, "running", process={"machine": "far", "pid": 1})
    assert state(spec, running).nights[0].status == "killed"
    with Lease(store, run=running.run):
        assert state(spec).nights[0].status == "running"
    files.write_bytes(RunRecord(store, running.run).path("run.log"), b"== check")
    assert state(spec).nights[0].status == "running"


def test_a_damaged_record_hides_no_other(spec):
    write_history(spec, 3)
    folder = spec.open_store().path("nights")
    files.write_bytes(os.path.join(folder, min(os.listdir(folder))), b"")
    assert [each.date for each in state(spec).nights] == [LAST, LAST - DAY]


def test_what_could_not_be_sent_is_tried_again_at_that_url_alone(tmp_path, inbox, caplog):
    caplog.set_level(logging.DEBUG)
    with Inbox() as broken:
        urls = ["no-such-service://sesame", broken.url, inbox.url]
        spec, warnings = load_spec(write_spec(tmp_path, notify={"urls": urls})), []
        for broken.status in (500, 200, 200):
            notify.send(spec, spec.open_store(), [ALERT], warnings.append)
        assert (len(broken.take()), len(inbox.take())) == (1, 1)
    assert ["URL 2" in each for each in warnings] == [False, True, False, False]
    assert "sesame" not in caplog.text + "".join(warnings)


def test_only_the_events_in_when_are_sent(tmp_path, inbox):
    spec = load_spec(write_spec(tmp_path, notify={"urls": inbox.url, "when": "published"}))
    published = ALERT.model_copy(update={"kind": "published", "tone": "success", "key": "two"})
    notify.send(spec, spec.open_store(), [ALERT, published], pytest.fail)
    assert [each["type"] for each in inbox.take()] == ["success"]


def test_data_in_a_message_stays_text(tmp_path, inbox):
    urls = [inbox.url, f"{inbox.url}?format=html", f"{inbox.url}?format=markdown"]
    spec = load_spec(write_spec(tmp_path, notify={"urls": urls}))
    cause = "New values: <script>x</script> <!channel> @everyone [a](b) db://me:hunter2@host"
    notify.send(spec, spec.open_store(), [ALERT.model_copy(update={"summary": cause})], pytest.fail)
    text, html, markdown = (each["message"] for each in inbox.take())
    assert "<script>x</script>" in text
    assert not any(each in text for each in ("<!channel>", "@everyone", "hunter2"))
    assert "<script>" not in html
    assert "[a](b)" not in markdown


def test_the_last_run_of_an_airflow_backfill_sends_its_one_summary(tmp_path, inbox):
    spec = load_spec(write_spec(tmp_path, notify={"urls": inbox.url}))
    to_come = {LAST - n * DAY for n in range(5)}

    def is_pending(ended):
        return any(each.date in to_come for each in neighbours("0 2 * * *", ended))

    for date in (LAST - n * DAY for n in (0, 4, 1, 3, 2)):
        assert inbox.messages == []
        own = Backfilled(date=date, status="registered")
        backfills.conclude(spec, spec.open_store(), date, own, is_pending, Reporter())
        to_come.remove(date)
    assert [each["message"].splitlines()[0] for each in inbox.take()] == ["5 registered."]


def test_under_airflow_flags_become_params_and_commands_stay():
    assert in_params("run with --force, or give another --date.") == (
        "run with the `force` param, or give another `date` param."
    )
    assert in_params("Try `headrace run --date 2024-06-01`.").endswith("--date 2024-06-01`.")


@pytest.mark.slow
def test_all_of_it_works_on_s3(tmp_path, s3, inbox):
    keys = {"store": f"{s3.bucket}/state", "notify": {"urls": inbox.url}}
    spec = load_spec(write_spec(tmp_path, **keys))
    store = spec.open_store()
    write_history(spec, 3)
    assert set_frozen(store, True, actor="ops", reason="sale")
    found = state(spec, night(LAST + DAY, "failed", reason="No data."))
    for _ in range(2):
        notify.send(spec, store, found.attention(), pytest.fail)
    assert (len(found.nights), found.freeze.reason, len(inbox.take())) == (4, "sale", 1)
    assert b"1 thing needs attention" in files.read_bytes(dashboard.write(spec, store, NOW))
