"""`headrace serve`: its protocol, its refusals, and how it follows the registry."""

import concurrent.futures
import gzip
import json
import shutil
import signal
import socket
import threading
import time

import pyarrow.parquet as pq
import pytest

from pipeline_runtime.registry import promotion, request_logs, serving_folder
from pipeline_runtime.runner.gc.collector import collect
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store import files
from tests.support.pipelines import write_spec
from tests.support.server import Server, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("serving")]

ROW = {"price": 9.5, "category": "books", "ts": "2024-06-06 08:00:00"}
WHO = {"actor": "test", "reason": "test"}


@pytest.fixture(scope="module")
def server(trained):
    spec = write_spec(trained, "served.yaml", keys=["order"])
    with Server(
        spec, "--max-body=1", "--max-queue=40", "--keep-alive=4", token="s3cret"
    ) as running:
        yield running


def _head(server, length):
    lines = [f"POST {server.route}:predict HTTP/1.1", "Authorization: Bearer s3cret"]
    return "\r\n".join([*lines, f"Content-Length: {length}", "", ""]).encode()


def _open(server, data):
    client = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    client.sendall(data)
    return client


def _status(client):
    with client:
        return int(client.recv(4096).split()[1])


def test_rows_and_columns_get_the_same_answers_with_their_keys(server):
    rows = [{**ROW, "order": "007"}, {**dict.fromkeys(ROW), "order": 2**70}]
    answer = server.predict(rows)
    first, second = answer["predictions"]
    assert list(first) == ["order", "prediction", "probability"]
    assert (first["order"], second["order"]) == ("007", 2**70)
    status, by_column = server.post({"inputs": {n: [r.get(n) for r in rows] for n in rows[0]}})
    assert (status, by_column["model"]) == (200, answer["model"])
    assert by_column["outputs"] == {name: [first[name], second[name]] for name in first}
    assert server.predict([])["predictions"] == []


def test_status_and_metadata_are_tensorflow_serving_s(server):
    assert server.version == 2
    metadata = server.ask(f"{server.route}/versions/2/metadata")[1]["metadata"]
    signature = metadata["signature_def"]["signature_def"]["serving_default"]
    assert signature["inputs"]["ts"]["dtype"] == "DT_INT64"
    assert server.ask(f"{server.route}/versions/2:predict", {"instances": [ROW]})[0] == 200
    for path in (f"{server.route}/versions/1:predict", "/v1/models/other:predict", "/predict"):
        assert server.ask(path, {"instances": [ROW]})[0] == 404


def test_labels_and_kserves_readiness_name_the_served_version(server):
    for label, status in (("stable", 200), ("canary", 404)):
        route = f"{server.route}/labels/{label}"
        assert server.ask(f"{route}:predict", {"instances": [ROW]})[0] == status
        assert server.ask(f"{route}/metadata")[0] == server.ask(route)[0] == status
    assert server.ask(server.route)[1]["ready"] is True
    for model, status in (("clicks", 200), ("clicks/versions/2", 200), ("other", 404)):
        found, answer = server.ask(f"/v2/models/{model}/ready", headers={"No": "token"})
        assert (found, answer["ready"]) == (status, status == 200)


@pytest.mark.parametrize("in_chunks", [False, True])
def test_an_offer_of_http2_is_declined_and_the_body_read(server, in_chunks):
    """As Java's client and `curl --http2` send it."""
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMA"}
    body, connection = json.dumps({"instances": [ROW]}).encode(), server.connect()
    for _ in range(2):
        sent = iter([body[:9], body[9:]]) if in_chunks else body
        found = server.post(sent, headers=server.headers | offer, connection=connection)
        assert found == (200, server.predict([ROW]))
    assert _status(_open(server, b"CONNECT here:1 HTTP/1.1\r\n\r\n")) == 405


def test_a_gzip_body_is_read_up_to_the_limit(server):
    def post(body, encoding="gzip"):
        return server.post(body, headers=server.headers | {"Content-Encoding": encoding})

    body = gzip.compress(json.dumps({"instances": [ROW]}).encode())
    assert post(body) == (200, server.predict([ROW]))
    assert (post(body[:-9])[0], post(body, "br")[0]) == (400, 415)
    assert post(gzip.compress(b" " * (3 << 20)))[0] == 413


def test_all_but_health_needs_the_token(server):
    for wrong in ("Bearer s3cre", "Basic s3cret", "Bearer é", ""):
        headers = {"Authorization": wrong}
        assert server.post({"instances": [ROW]}, headers=headers)[0] == 401
        for path in (server.route, f"{server.route}/metadata", "/metrics", "/openapi.json"):
            assert server.ask(path, headers=headers)[0] == 401
        for path in ("/v2/health/live", "/v2/health/ready"):
            assert server.ask(path, headers=headers)[0] == 200


@pytest.mark.parametrize(
    ("body", "code", "message"),
    [
        (b"price=9.5", 400, "not valid JSON"),
        (b"\xff{}", 400, "not UTF-8"),
        ([ROW], 400, "either `instances` or `inputs`"),
        ({"instances": [ROW, 3]}, 400, "Row 2 is not an object"),
        ({"instances": [{}] * 10_001}, 400, "the limit is 10,000"),
        ({"inputs": {"price": [1, 2], "category": ["a"]}}, 400, "'category' has 1 values"),
        ({"instances": [{**ROW, "order": {}}]}, 400, "Row 1, key 'order'"),
        ({"instances": [ROW], "signature_name": "transform"}, 400, "Only serving_default"),
        (b'{"instances": ' + b"[" * 500_000, 400, "nested over 64 levels"),
        (b" " * (3 << 20), 413, "over 1 MiB"),
        (iter([b" " * (1 << 19)] * 6), 413, "over 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_and_the_connection_goes_on(server, body, code, message):
    connection = server.connect()
    status, answer = server.post(body, connection=connection)
    assert status == code and message in answer["error"]
    assert server.predict([ROW], connection=connection)["predictions"]


def test_slow_clients_are_cut_off_and_hold_up_no_other(server):
    idle = server.connect()
    server.predict([ROW], connection=idle)
    silent, in_headers = _open(server, b""), _open(server, _head(server, 10)[:30])
    in_body = _open(server, _head(server, 100) + b"{")
    assert _status(_open(server, _head(server, 10**12))) == 413  # before any of the body
    assert _status(_open(server, b"GET / HTTP/1.1\r\nX: " + b"x" * 70_000)) == 431
    assert server.predict([ROW])["predictions"]
    assert (_status(in_headers), _status(in_body), silent.recv(1)) == (408, 408, b"")
    assert idle.sock.recv(1) == b""
    assert server.predict([ROW])["predictions"]


def test_requests_share_calls_to_the_model_and_those_past_the_queue_get_503(server):
    body = json.dumps({"instances": [ROW]}).encode()
    before = server.metric("headrace_batch_rows_count")
    connections = [server.connect() for _ in range(100)]
    for connection in connections:
        server.ask("/v2/health/live", connection=connection)
    clients = [connection.sock for connection in connections]
    server.process.send_signal(signal.SIGSTOP)  # so that the requests all arrive at once
    try:
        for client in clients:
            client.sendall(_head(server, len(body)) + body)
    finally:
        server.process.send_signal(signal.SIGCONT)
    codes = list(map(_status, clients))
    assert set(codes) == {200, 503} and codes.count(200) >= 40
    assert server.metric("headrace_batch_rows_count") - before < codes.count(200) / 2
    assert server.metric('headrace_requests_total{code="503"}') == codes.count(503)


def test_under_load_it_follows_switches_and_passes_over_a_damaged_one_then_drains(clicks):
    store, done, rows = clicks.store, threading.Event(), [ROW, {**ROW, "order": "a", "price": 40}]
    with Server(clicks.spec, "--log-requests=1") as server:

        def load():
            connection, answers = server.connect(), []
            while not done.wait(0.01):
                answers.append(server.predict(rows, connection=connection))
            return answers

        with concurrent.futures.ThreadPoolExecutor() as pool:
            clients = [pool.submit(load) for _ in range(3)]
            try:
                promotion.rollback(store, None, **WHO)
                wait_for(lambda: server.version == 3)
                promotion.promote(store, "2024-06-05", **WHO)
                wait_for(lambda: server.version == 4)
                damaged = shutil.copytree(
                    serving_folder.version_path(store, 4), clicks.folder / "5"
                )
                (damaged / "saved_model.pb").write_bytes(b"")
                damaged.rename(serving_folder.version_path(store, 5))
                wait_for(lambda: "Version 4 goes on. Can't load version 5" in server.log)
            finally:
                done.set()
            answers = [answer for client in clients for answer in client.result()]
        by_model = {answer["model"]: answer["predictions"] for answer in answers}
        assert len(by_model) == 2 and len(set(map(str, by_model.values()))) == 2
        for answer in answers:
            for found, same in zip(answer["predictions"], by_model[answer["model"]], strict=True):
                assert found == pytest.approx(same, abs=1e-6)

        body = json.dumps(
            {"instances": [{"price": "12", "category": " toys", "ts": None, "order": 5}]}
        ).encode()
        unfinished = _open(server, _head(server, len(body)) + body[:5])
        assert server.version == 4
        server.process.terminate()
        time.sleep(0.5)
        unfinished.sendall(body[5:])
        assert (_status(unfinished), server.process.wait(60)) == (200, 0)

    paths = [path for day in request_logs.days(store) for path in request_logs.paths(store, day)]
    logged = [row for path in paths for row in pq.read_table(path).to_pylist()]
    assert len(logged) == 2 * len(answers) + 1 and {row["model"] for row in logged} == set(by_model)
    last = max(logged, key=lambda row: row["requested_at"])
    assert (last["price"], last["category"], last["ts"], last["order"]) == (12, "toys", None, "5")
    for row in (row for row in logged if row["order"] == "a"):
        assert row["probability"] == pytest.approx(
            by_model[row["model"]][1]["probability"], abs=1e-6
        )

    def collected(days):
        found = collect(store, older_than=days, keep=9, dry_run=False)
        return sum(each.kind == "request log" for each in found)

    assert not collected(1) and collected(0) and not request_logs.days(store)


def test_a_folder_that_is_made_again_with_the_same_number_is_followed(clicks, tmp_path):
    folder = tmp_path / "served"
    shutil.copytree(serving_folder.version_path(clicks.store, 1), folder / "1")
    shutil.copytree(serving_folder.version_path(clicks.store, 2), tmp_path / "again/1")
    with Server(folder) as server:
        before = server.predict([ROW])["model"]
        folder.rename(tmp_path / "old")
        (tmp_path / "again").rename(folder)
        wait_for(lambda: server.predict([ROW])["model"] != before, 60)
        assert server.version == 1


def test_on_s3_it_waits_for_a_first_model_follows_it_and_logs_there(clicks, s3):
    root = f"{s3.bucket}/served"
    store = load_spec(clicks.spec).open_store(root)
    with Server(clicks.spec, "--store", root, "--log-requests=1") as server:
        assert server.ask("/v2/health/ready")[0] == server.post({"instances": [ROW]})[0] == 503
        for entry in files.walk(clicks.store.root):
            name = entry.path.removeprefix(f"{clicks.store.root}/")
            if name.startswith(("registry/", "model/", "verification/")):
                files.upload(store.path(name), entry.path)
        change = promotion.rollback(store, None, **WHO)
        wait_for(lambda: server.ask("/v2/health/ready")[0] == 200)
        assert server.predict([ROW])["model"] == change.live.model[:12]
        server.process.terminate()
        assert server.process.wait(60) == 0
    assert len(request_logs.paths(store, request_logs.days(store)[0])) == 1
