"""Requests to a real server, compared with the source by the next run."""

import datetime as dt

import pytest

from pipeline_runtime.monitoring.performance import requests
from pipeline_runtime.monitoring.performance.requests import RequestCheck, Skew
from pipeline_runtime.registry import request_logs
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store.store import Store
from tests.support.inbox import Inbox
from tests.support.pipelines import click_rows, write_csv, write_spec
from tests.support.server import Server

DAY = dt.timedelta(days=1)


@pytest.mark.slow
def test_a_column_that_callers_send_in_cents_is_named(tmp_path, run_pipeline):
    # In this zone it is now about noon, so the day does not end during the test.
    hours = dt.datetime.now(dt.UTC).hour - 12
    today = (dt.datetime.now(dt.UTC) - dt.timedelta(hours=hours)).date()
    for day in (today - n * DAY for n in (2, 1, 0)):
        # The key is not declared, and the first two rows share theirs.
        rows = click_rows(day, 200) | {"order": [f"{day}/{max(n, 1)}" for n in range(200)]}
        write_csv(tmp_path / "data" / f"{day}.csv", rows)
    sent = [dict(zip(rows, values, strict=True)) for values in zip(*rows.values(), strict=True)]
    for n, row in enumerate(sent):
        price = row["price"] and row["price"] * (100 if n >= 100 else 1)
        row.update(price=price, ts=row["ts"].isoformat())
    wrong = sum(row["price"] is not None for row in sent[100:])

    with Inbox() as inbox:
        spec = write_spec(
            tmp_path,
            timezone=f"Etc/GMT{hours:+d}",
            window=2,
            keys=["order"],
            training={"epochs": 1},
            gate="off",
            notify={"urls": inbox.url},
        )
        run_pipeline(spec, today - DAY)
        with Server(spec, "--log-requests=1") as server:
            stranger = sent[0] | {"order": "none of ours"}
            assert server.ask(f"{server.route}:predict", {"instances": [*sent, stranger]})[0] == 200
            server.process.terminate()
            server.process.wait()
        store = load_spec(spec).open_store()
        assert request_logs.days(store) == [today]
        for _ in range(2):
            run_pipeline(spec, today, until="monitor")
        (message,) = inbox.take()

    found = requests.newest(store)
    assert (found.logged, found.matched) == (201, 198)
    assert [(each.column, each.share) for each in found.skewed] == [("price", wrong / 198)]
    assert message["title"] == f"clicks: Callers send columns differently, since {today}"
    assert "price differs in" in message["message"]
    assert found.skewed[0].sent in found.words and "(sent " not in message["message"]


def test_a_spell_of_skew_lasts_until_it_ends_or_a_new_column_joins(tmp_path):
    store, first, began = Store(str(tmp_path)), dt.date(2024, 6, 1), []
    for n, columns in enumerate(["a", "a", "ab", "b", "", "b"]):
        skewed = [Skew(column=name, share=1, sent="1", stored="2") for name in columns]
        requests.write(
            store, RequestCheck(date=first + n * DAY, logged=9, matched=9, skewed=skewed)
        )
        began.append((since := requests.newest(store).since) and since.day)
    assert began == [1, 1, 3, 3, None, 6]
