"""A week of real nights, as the person on call meets it."""

import datetime as dt
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from pipeline_runtime.errors import DataError, HeadraceError
from pipeline_runtime.monitoring.performance import days
from pipeline_runtime.spec import load_spec
from tests.support.inbox import Inbox
from tests.support.pipelines import click_rows, headrace, write_csv, write_days, write_spec

pytestmark = pytest.mark.slow

KEYS = {"training": {"epochs": 3}, "refit_every": 100, "gate": {"slices": ["category"]}}


def status(spec):
    ended = headrace("status", spec, "--json")
    found = json.loads(ended.stdout)
    assert ended.returncode == (4 if found["attention"] else 0)
    return found


def kinds(found):
    return [each["kind"] for each in found["attention"]]


@pytest.fixture(scope="module")
def week(tmp_path_factory, run_pipeline):
    """Each entry holds what a night gave: its result, its messages and the status after it."""
    folder = tmp_path_factory.mktemp("week")
    write_days(folder, days=6)
    seen = SimpleNamespace(folder=folder)
    with Inbox() as inbox:

        def spec(**keys):
            return write_spec(folder, **{**KEYS, "notify": {"urls": [inbox.url]}, **keys})

        def night(name, date, path=None, **options):
            try:
                result = run_pipeline(path or spec(), f"2024-06-{date:02d}", **options)
            except HeadraceError as error:
                result = error
            after = status(folder / "spec.yaml")
            setattr(seen, name, SimpleNamespace(result=result, told=inbox.take(), status=after))

        night("first", 4)
        night("waiting", 5, spec(gate=KEYS["gate"] | {"approval": "always"}))
        seen.approved = headrace("promote", spec(), "2024-06-05"), status(spec())
        seen.rollback = headrace("rollback", spec(), "--reason", "too slow")
        night("frozen", 6)
        night("frozen_again", 6)
        seen.unfreeze = headrace("unfreeze", spec()), status(spec())
        night("thawed", 6)
        night("missing", 7)
        night("missing_again", 7)

        # Prices that belong to other rows pass every check of a column alone.
        rows = click_rows(dt.date(2024, 6, 7))
        rows["price"] = [None if n % 4 == 0 else price for n, price in enumerate(rows["price"])]
        random.Random(0).shuffle(rows["price"])
        write_csv(folder / "data" / "2024-06-07.csv", rows)
        night(
            "untrainable",
            7,
            spec(interpreters={"beam": sys.executable, "train": "false", "verify": sys.executable}),
        )
        night("spoilt", 7, spec(gate=KEYS["gate"] | {"max_age": "12h"}))
        seen.models = headrace("models", spec()).stdout
        seen.lineage = headrace("models", spec(), "2024-06-07").stdout
        seen.promoted = headrace("promote", spec(), "2024-06-07")
        seen.replaced = status(spec()), headrace("status", spec()).stdout
        seen.store = load_spec(spec()).open_store()
    return seen


def test_a_good_night_tells_nobody_and_needs_nothing(week):
    found = week.first.status
    assert (week.first.told, found["attention"], found["frozen"]) == ([], [], False)
    assert found["live"]["date"] == "2024-06-04"
    assert [(e["date"], e["status"]) for e in found["nights"]] == [("2024-06-04", "published")]
    assert Path(found["dashboard"]) == Path(week.store.root, "index.html")


def test_a_model_that_needs_approval_waits_until_it_is_promoted(week):
    (message,) = week.waiting.told
    assert week.waiting.result.status == "held"
    assert message["title"] == "clicks: The model of 2024-06-05 waits for approval"
    assert "headrace promote" in message["message"]
    assert week.waiting.result.report in message["message"]
    assert kinds(week.waiting.status) == ["held"]
    promoted, after = week.approved
    assert "refused" not in promoted.stderr
    assert (after["live"]["date"], after["attention"]) == ("2024-06-05", [])


def test_a_freeze_holds_models_and_is_told_once(week):
    assert week.rollback.returncode == 0
    (message,) = week.frozen.told
    assert "rolled back (too slow)" in message["message"]
    assert "headrace unfreeze" in message["message"]
    assert (week.frozen.result.status, week.frozen_again.told) == ("held", [])
    assert (week.frozen.status["frozen"], week.frozen.status["live"]["date"]) == (
        True,
        "2024-06-04",
    )
    ended, after = week.unfreeze
    promote = f"headrace promote {week.folder / 'spec.yaml'} {after['waiting']}"
    assert (after["frozen"], kinds(after)) == (False, ["held"])
    assert promote in ended.stdout and promote in message["message"]
    assert promote in after["attention"][0]["next_step"]
    assert week.thawed.result.status == "published"


def test_a_missing_file_is_told_once_however_often_it_is_retried(week):
    (message,) = week.missing.told
    assert isinstance(week.missing.result, DataError)
    assert "2024-06-07.csv" in message["message"]
    assert "--date 2024-06-07" in message["message"]
    assert week.missing_again.told == []
    assert kinds(week.missing_again.status) == ["failed"]
    assert week.missing.status["nights"][0]["status"] == "failed"


def test_each_day_is_scored_by_the_model_that_was_live_on_it(week):
    monitored = days.read(week.store, None)
    first, third = (Path(e.result.model).parts[-3] for e in (week.first, week.thawed))
    assert [(e.date.day, e.model) for e in monitored] == [(7, third), (6, first), (5, first)]
    # The gate scored that model on the same rows, by another path.
    listed = json.loads(headrace("models", week.folder / "spec.yaml", "--json").stdout)
    (gate,) = (each["comparison"] for each in listed if each["date"] == "2024-06-05")
    assert monitored[-1].scoring.day.metrics == pytest.approx(gate["live"])
    assert sum(each.rows for each in monitored[-1].scoring.slices) == 600
    assert [each.decline for each in monitored[1:]] == [None, None]


def test_a_decline_is_told_with_its_cause_although_training_fails(week):
    failed, shifted, degraded = week.untrainable.told
    assert shifted["title"] == "clicks: The input price has shifted, since 2024-06-07"
    assert failed["title"] == "clicks: The run for 2024-06-07 failed at train"
    assert degraded["title"] == "clicks: The live model is degraded, since 2024-06-07"
    assert "price is missing in 2" in degraded["message"]
    assert kinds(week.untrainable.status) == ["failed", "degraded", "degraded"]


def test_when_both_models_fail_the_test_data_is_blamed_and_promote_is_not_offered(week):
    held, stale = week.spoilt.told
    assert "the test data is suspect" in held["message"]
    assert "the test rows (2024-06-07)" in held["message"]
    assert "promote" not in held["message"]
    assert "`gate.max_age` is 12h" in stale["message"]
    assert kinds(week.spoilt.status) == ["held", "stale", "degraded", "degraded"]


def test_the_gates_objection_is_shown_by_models_and_by_promote(week):
    assert "the test data is suspect" in week.models.splitlines()[1]
    assert "the test data is suspect" in week.promoted.stderr
    assert "\\n" not in week.lineage


def test_scores_and_alerts_stay_with_the_model_that_was_measured(week):
    found, text = week.replaced
    old, new = found["monitoring"]["model"][:12], found["live"]["id"]
    assert {each["model"] for each in week.spoilt.status["attention"][1:]} == {old} != {new}
    assert "degraded" not in kinds(found)
    assert f"{new} has not been measured yet" in text and f"{old}: log loss" in text
    standings = [(each["status"], each["standing"]) for each in found["nights"]]
    assert (standings[0], standings[2]) == (("held", "promoted"), ("held", "rolled back"))


def test_no_file_in_the_store_holds_the_url(week):
    paths = [path for path in Path(week.store.root).rglob("*") if path.is_file()]
    assert [path for path in paths if b"sesame" in path.read_bytes()] == []


def stop_a_run(folder, how, **keys):
    """Gives the status while it ran."""
    stuck, pids = folder / "stuck", folder / "stuck.pids"
    stuck.write_text('#!/bin/sh\necho $$ >> "$0.pids"\nexec sleep 600\n')
    stuck.chmod(0o755)
    pids.unlink(missing_ok=True)
    spec = write_spec(folder, interpreters={"beam": str(stuck)}, **keys)
    command = ["-P", "-m", "pipeline_runtime.cli", "run", spec, "--date=2024-06-04"]
    with subprocess.Popen([sys.executable, *command, "--until=check"]) as process:
        while not pids.exists():
            assert process.poll() is None
            time.sleep(0.1)
        during = status(spec)
        process.send_signal(how)
        for pid in pids.read_text().split() if how == signal.SIGKILL else ():
            process.wait()
            os.kill(int(pid), signal.SIGKILL)
    return during


KILLED = "clicks: The run for 2024-06-04 was killed"


def test_a_killed_run_is_shown_and_the_next_run_tells_of_it(tmp_path, run_pipeline):
    write_days(tmp_path, days=5, rows=50)
    during, spec = stop_a_run(tmp_path, signal.SIGKILL), tmp_path / "spec.yaml"
    assert (during["nights"][0]["status"], during["attention"]) == ("running", [])
    after = status(spec)
    assert (after["nights"][0]["status"], kinds(after)) == ("killed", ["failed"])
    with Inbox() as inbox:
        run_pipeline(write_spec(tmp_path, notify={"urls": inbox.url}), "2024-06-05", until="check")
        assert [e["title"] for e in inbox.take()] == [KILLED]
    assert status(spec)["attention"] == []


def test_it_is_told_although_the_next_run_is_killed_too(tmp_path):
    write_days(tmp_path, rows=50)
    with Inbox() as inbox:
        for _ in range(2):
            stop_a_run(tmp_path, signal.SIGKILL, notify={"urls": inbox.url})
        assert [e["title"] for e in inbox.take()] == [KILLED]


def test_a_run_that_is_told_to_stop_says_so_itself(tmp_path):
    write_days(tmp_path, rows=50)
    with Inbox() as inbox:
        stop_a_run(tmp_path, signal.SIGTERM, notify={"urls": inbox.url})
        (message,) = inbox.take()
    assert (message["title"], message["type"]) == (KILLED, "failure")
    assert "told to stop" in (tmp_path / "headrace-store/clicks/index.html").read_text()


def test_a_backfill_sends_one_summary_and_puts_warnings_under_their_dates(tmp_path):
    write_days(tmp_path, days=5, rows=200)
    rows = click_rows(dt.date(2024, 6, 5), 200)
    write_csv(tmp_path / "data" / "2024-06-05.csv", rows | {"user": ["x", *rows["user"][1:]]})
    with Inbox() as inbox:
        spec = write_spec(tmp_path, notify={"urls": inbox.url})
        ended = headrace("backfill", spec, "--from=2024-06-04", "--to=2024-06-07", "--until=ingest")
        (message,) = inbox.take()
    assert ended.returncode == 3
    assert "warning: 2024-06-05: Partition 2024-06-05: 1 row was rejected" in ended.stderr
    assert message["title"] == "clicks: The backfill of 2024-06-04 to 2024-06-07 has ended"
    assert message["type"] == "failure"
    assert message["message"].startswith("2 partial, 2 failed.\n2024-06-06 failed: No data")
