"""What release 88aa9b2 stored of joins, history, a freeze and monitoring still opens, whole."""

import json
import re
from pathlib import Path

import pytest

SPEC = "orders.yaml"


def test_the_archive_names_no_machine(unpacked_with_history):
    for path in filter(Path.is_file, unpacked_with_history.rglob("*")):
        folders = rb"/(tmp|home|root|work|usr|opt|Users)/|site-packages"
        assert not re.search(folders, path.read_bytes()), path


def test_models_their_history_and_their_lineage_are_shown_as_before(with_history):
    printed = with_history.printed
    with_history.expect(with_history.json("models", SPEC), printed["models"])
    with_history.expect(with_history.json("models", SPEC, "--history"), printed["history"])
    for each in printed["lineage"]["inputs"]:
        each["state"] = "gone"  # the project has moved
    with_history.expect(with_history.json("models", SPEC, "live"), printed["lineage"])


def test_status_has_the_freeze_the_nights_and_the_monitoring(with_history):
    before, found = with_history.printed["status"], with_history.json("status", SPEC)
    del before["live"]["age_days"]
    for key in ("live", "frozen", "freeze", "nights", "monitoring"):
        with_history.expect(found[key], before[key], key)
    assert [alert["kind"] for alert in found["attention"]] == ["held"]
    page = Path(with_history.headrace("dashboard", SPEC).strip()).read_text()
    assert "sale week" in page and before["live"]["id"] in page


def test_with_a_schedule_its_lookups_are_stale_however_old_its_weights_may_be(with_history):
    spec = with_history.folder / SPEC
    text = spec.read_text().replace("gate: {", "gate: {max_age: 36500d, ")
    spec.write_text(f"{text}schedule: '@daily'\n")
    (stale,) = (e for e in with_history.json("status", SPEC)["attention"] if e["kind"] == "stale")
    assert "lookups are stale" in stale["title"] and "history of 2024-06-08" in stale["cause"]


@pytest.mark.slow
def test_rows_of_the_day_after_the_lookups_score_as_before(with_history):
    with_history.expect(with_history.scores(SPEC), with_history.printed["scores"])
    explained = with_history.json("explain", SPEC, "rows.csv")
    with_history.expect(explained, with_history.printed["explain"])


@pytest.mark.slow
def test_its_export_takes_absent_keys_as_before_but_for_plain_mistakes(with_history):
    from pipeline_runtime import DataError, load_model

    model = load_model(with_history.folder / SPEC)
    absent, null = model.predict([{"price": 9}, {"price": 9, "user": None, "shop": None}])
    assert absent == null
    for row in ({}, {"amount": 9, "user": 3, "shop": "s0"}):
        with pytest.raises(DataError, match=r"Row 1 has no .*'price'"):
            model.predict([row])


def _assert_history_is_whole(project):
    """The served history of user 3 on 10 June covers 2 to 9 June, of which three have expired."""
    orders = json.loads((project.folder / "every_order.json").read_text())
    prices = [each["price"] for each in orders if each["user"] == 3 and each["ts"] >= "2024-06-02"]
    (explained,) = project.json("explain", SPEC, "later_rows.csv")
    raw = {name: each["raw"][name] for name, each in explained["features"].items()}
    assert raw["spend_count_8d"] == len(prices)
    assert raw["spend_sum_8d"] == pytest.approx(sum(prices), rel=1e-5)


@pytest.mark.slow
def test_the_next_night_keeps_expired_days_in_history_through_gc_and_a_rollback(with_history):
    delivered = {path: path.read_bytes() for path in (with_history.folder / "scores").iterdir()}
    with_history.headrace("gc", SPEC, "--older-than", "0", "--keep", "1")
    with_history.headrace("unfreeze", SPEC)
    assert with_history.json("run", SPEC, "--date", "2024-06-09")["status"] == "published"
    with_history.assert_serves("2024-06-09")
    _assert_history_is_whole(with_history)
    assert with_history.json("status", SPEC)["monitoring"]["date"] == "2024-06-09"

    with_history.headrace("gc", SPEC, "--older-than", "0", "--keep", "1")
    with_history.headrace("rollback", SPEC)
    with_history.assert_serves("2024-06-07")
    _assert_history_is_whole(with_history)
    assert {path: path.read_bytes() for path in delivered} == delivered
