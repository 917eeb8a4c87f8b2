"""What `headrace serve` settles before it loads TensorFlow."""

import socket

import pytest

from pipeline_runtime.cli.serve import serve
from pipeline_runtime.errors import SpecError
from tests.support.pipelines import write_spec


def test_another_host_than_loopback_needs_a_token(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_TOKEN", " ")
    with pytest.raises(SpecError, match=r"Set HEADRACE_TOKEN .* or give --no-auth"):
        serve(str(write_spec(tmp_path)), host="0.0.0.0", port=0)


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SpecError, match=f"port {port}: Address already in use"):
            serve(str(write_spec(tmp_path)), port=port)


def test_a_folder_must_hold_a_model_and_logs_need_a_store(tmp_path):
    with pytest.raises(SpecError, match=r"not a spec, and holds no saved_model\.pb"):
        serve(str(tmp_path))
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(SpecError, match="--log-requests needs a store"):
        serve(str(tmp_path), log_requests=0.1)
