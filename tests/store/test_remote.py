"""URIs, against servers on loopback."""

import datetime as dt
import functools
import http.server
import os
import threading
import time

import pytest
import tenacity
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer

from pipeline_runtime import SpecError
from pipeline_runtime.store import files, remote
from tests.support.pipelines import record_sets, write_days, write_spec

WRITTEN = dt.datetime(2024, 6, 5, 12, tzinfo=dt.UTC)


class Web(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        if self.path.startswith("/status/"):
            return self.send_error(int(self.path.rpartition("/")[2]))
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_days(folder, rows=200)
    for path in folder.rglob("*.csv"):
        os.utime(path, (WRITTEN.timestamp(),) * 2)
    return folder


@pytest.fixture(scope="module")
def web(served):
    handler = functools.partial(Web, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def ftp(served):
    handler = type("Handler", (FTPHandler,), {"authorizer": DummyAuthorizer()})
    handler.authorizer.add_anonymous(str(served))
    server, over = FTPServer(("127.0.0.1", 0), handler), threading.Event()

    def serve():
        while not over.is_set():
            server.ioloop.loop(0.05, blocking=False)
        server.close_all()

    threading.Thread(target=serve, daemon=True).start()
    yield f"ftp://127.0.0.1:{server.address[1]}"
    over.set()


@pytest.fixture(params=["web", "ftp"])
def host(request):
    return request.getfixturevalue(request.param)


def test_a_file_keeps_its_host_and_its_date(served, host):
    uri, data = f"{host}/data/2024-06-02.csv", (served / "data/2024-06-02.csv").read_bytes()
    [entry] = files.walk(uri)
    assert entry == files.stat(uri)
    assert (entry.path, entry.size, entry.changed) == (uri, len(data), WRITTEN.timestamp())
    assert files.glob(f"{host}/data/*-02.csv") == [uri]
    assert (files.read_bytes(uri), files.read_range(uri, 5, 50)) == (data, data[5:50])
    assert not files.exists(f"{host}/data/absent.csv")


@pytest.mark.slow
def test_a_served_source_gives_the_records_of_a_local_one(served, host, tmp_path, run_pipeline):
    def records(name, folder):
        source = {"path": f"{folder}/data/{{date}}.csv"}
        spec = write_spec(tmp_path, f"{name}.yaml", store=name, source=source)
        return record_sets(run_pipeline(spec, until="materialize"))

    assert records("remote", host) == records("local", served)


def test_a_failing_web_server_is_not_a_missing_file(web):
    with remote.without_retries(), pytest.raises(ConnectionError, match="503"):
        files.exists(f"{web}/status/503")
    with pytest.raises(PermissionError, match="403"):
        files.exists(f"{web}/status/403")


def test_a_store_needs_an_atomic_create(ftp):
    with pytest.raises(SpecError, match="ftp://, which has no atomic create"):
        files.create(f"{ftp}/manifest.json", b"{}")


def test_a_password_in_a_path_is_refused(ftp):
    with pytest.raises(SpecError, match=r"me:\*\*\*@.*FSSPEC_FTP_PASSWORD"):
        files.exists(ftp.replace("://", "://me:made-up@") + "/data")


@pytest.mark.parametrize("key", ["LastModified", "last_modified", "mtime"])
def test_each_object_stores_date_is_read(key):
    assert remote.modified({key: WRITTEN, "creation_time": None}) == WRITTEN.timestamp()


def test_a_file_with_no_date_is_not_taken_for_an_old_one():
    before = time.time()
    assert remote.modified({"size": 1}) >= before


def test_nested_calls_share_one_minute(tmp_path, monkeypatch):
    clock = [0.0]
    fake = type("Time", (), {"monotonic": lambda: clock[0], "sleep": None})
    fake.sleep = lambda seconds: clock.__setitem__(0, clock[0] + seconds)
    monkeypatch.setattr(tenacity, "time", fake)
    monkeypatch.setattr(tenacity.nap, "time", fake)

    def refuse(uri):
        raise ConnectionRefusedError(uri)

    monkeypatch.setattr(
        remote, "locate", lambda uri: type("At", (), {"system": property(refuse)})()
    )
    with pytest.raises(ConnectionRefusedError):
        files.download("memory://a/b", str(tmp_path / "b"))
    assert 60 <= clock[0] <= 70
