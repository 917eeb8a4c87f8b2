"""What reaches a third party: all of the message that matters, and no raw value."""

import datetime as dt
import json

import pytest
import requests

from pipeline_runtime.errors import DataError
from pipeline_runtime.monitoring.performance.input_checks import InputCheck, Shift
from pipeline_runtime.monitoring.status import alerts, notify
from pipeline_runtime.monitoring.status.alerts import Alert, Backfilled
from pipeline_runtime.spec import load_spec
from tests.support.history import LAST, night
from tests.support.inbox import Inbox
from tests.support.pipelines import click_rows, write_csv, write_days, write_spec

RAW = "ann@example.com"
SHORT = {
    "pagerduty://integration@token": lambda sent: sent["payload"]["summary"],
    f"pover://{'u' * 30}@{'t' * 30}": lambda sent: sent["message"],
}


@pytest.fixture
def inbox():
    with Inbox() as inbox:
        yield inbox


@pytest.fixture
def rerouted(inbox, monkeypatch):
    """Apprise's real plugins make each request, and every one goes to the inbox on loopback."""
    request, own = requests.Session.request, inbox.url.replace("json://", "http://")

    def to_the_inbox(session, method, url, data=None, **_):
        body = json.dumps(data) if isinstance(data, dict) else data
        return request(session, method, own, data=body, timeout=30)

    monkeypatch.setattr(requests.Session, "request", to_the_inbox)
    return inbox


def send(folder, url, alert):
    spec = load_spec(write_spec(folder, notify={"urls": url}))
    notify.send(spec, spec.open_store(), [alert(spec) if callable(alert) else alert], pytest.fail)


@pytest.mark.parametrize("url", SHORT)
def test_a_long_cause_is_cut_so_that_the_next_step_and_the_report_fit(tmp_path, rerouted, url):
    words = {"cause": "", "summary": "Why. " * 400, "next_step": "Fix it."}
    send(tmp_path, url, Alert(kind="failed", title="It failed", key="one", **words))
    (text,) = map(SHORT[url], rerouted.take())
    assert 900 < len(text) <= 1024
    assert "Next step: Fix it." in text and text.endswith("index.html")


@pytest.mark.parametrize("url", ["opsgenie://key", "jira://key"])
@pytest.mark.parametrize("status", ["failed", "registered"])
def test_services_that_drop_mere_news_get_a_backfills_summary(tmp_path, rerouted, url, status):
    send(
        tmp_path, url, lambda spec: alerts.of_backfill(spec, [Backfilled(date=LAST, status=status)])
    )
    assert [each["description"].splitlines()[0] for each in rerouted.take()] == [f"1 {status}."]


def test_a_backfill_whose_every_date_failed_is_a_failure(tmp_path, inbox):
    ended = [Backfilled(date=LAST, status="failed", reason=f"KeyError: {RAW}")]
    send(tmp_path, inbox.url, lambda spec: alerts.of_backfill(spec, ended))
    (message,) = inbox.take()
    assert message["type"] == "failure" and message["title"].endswith("has failed")
    assert RAW not in message["message"]


@pytest.mark.parametrize(
    ("status", "reason", "told"),
    [
        ("failed", "The rows are those of 2024-06-29, delivered again.", "delivered again."),
        ("failed", f"ValueError: could not convert {RAW}", "The report has the whole message"),
        (
            "held",
            f"Its AUC is 0.5 where category is {RAW}, and `gate.slice_floors` asks for at least "
            "0.8.\nTo serve it anyway: headrace promote",
            "`gate.slice_floors` asks for at least 0.8.",
        ),
        (
            "held",
            "A change needs approval (`gate.approval`). It takes new inputs: price, user. It has "
            f"new classes: {RAW}.\nRead its report.",
            "It takes new inputs: price, user. It has new classes.",
        ),
    ],
)
def test_a_reason_is_sent_without_its_values(tmp_path, inbox, status, reason, told):
    ended = night(LAST, status, reason=reason)
    send(tmp_path, inbox.url, lambda spec: alerts.of_night(spec, ended, None))
    (message,) = inbox.take()
    assert told in message["message"] and RAW not in json.dumps(message)


def test_a_shift_is_sent_without_its_value(tmp_path, inbox):
    shift = Shift(column="category", measure="value", share=0.3, value=RAW)
    check = InputCheck(date=LAST, model="a" * 64, inputs="", shifts=[shift], since=LAST)
    send(tmp_path, inbox.url, lambda spec: next(alerts.of_inputs(spec, check)))
    (message,) = inbox.take()
    assert RAW in check.words() and RAW not in json.dumps(message)
    assert "category has one and the same value in 30%" in message["message"]


@pytest.mark.parametrize(
    ("column", "told"),
    [("category", "Column category has new values."), ("price", "In column price.")],
)
def test_a_real_failure_names_its_column_and_no_cell(tmp_path, inbox, run_pipeline, column, told):
    write_days(tmp_path, days=3, rows=200)
    rows = click_rows(dt.date(2024, 6, 4), 200) | {column: [RAW] * 200}
    write_csv(tmp_path / "data" / "2024-06-04.csv", rows)
    with pytest.raises(DataError, match=RAW):
        run_pipeline(write_spec(tmp_path, notify={"urls": inbox.url}), until="check")
    (message,) = inbox.take()
    assert told in message["message"] and RAW not in json.dumps(message)
