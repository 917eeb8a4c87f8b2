"""The `training` keys, TF_CONFIG and the commands' own checks. None of it loads TensorFlow."""

import json
import socket

import pytest

from pipeline_runtime.artifacts.model import plan_model
from pipeline_runtime.errors import SpecError
from pipeline_runtime.input_pipeline.open_ports import confine_to_loopback
from pipeline_runtime.runner.processes.tf_config import Task, require_chief, this_task
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import headrace, write_spec


@pytest.mark.parametrize(
    ("training", "said"),
    [
        ({"feature_masking": 1}, "a rate from 0 to below 1"),
        ({"feature_masking": {"cost": 0.1}}, "category, hour, price"),
        ({"class_weights": "even"}, "give `balanced`"),
        ({"augment": {"flip": True}}, "op: image"),
        ({"data_service": "somewhere"}, "grpc://HOST:5050"),
        ({"data_service": "a:1", "deterministic": True}, "no fixed order"),
        ({"cache_dir": "s3://bucket"}, "own disk"),
        ({"learning_rat": 1}, "learning_rate"),
    ],
)
def test_a_bad_key_is_explained(tmp_path, training, said):
    with pytest.raises(SpecError, match=said):
        load_spec(write_spec(tmp_path, training=training))


def test_where_a_model_trains_does_not_make_it_another_model(tmp_path):
    def fingerprint(**training):
        spec = load_spec(write_spec(tmp_path, training=training))
        return plan_model(spec, "dataset", None).fingerprint

    elsewhere = fingerprint(device="gpu", cache_dir="x", checkpoint_seconds=1, data_service="a:1")
    assert fingerprint() == elsewhere != fingerprint(seed=1)


def test_the_chief_comes_first(monkeypatch):
    cluster = {"worker": ["b:1", "c:1"], "chief": ["a:1"]}
    monkeypatch.setenv(
        "TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": "worker", "index": 0}})
    )
    assert this_task() == Task(("a:1", "b:1", "c:1"), 1)
    with pytest.raises(SpecError, match="headrace assist"):
        require_chief()


@pytest.mark.parametrize("text", ["{", "[]", '{"cluster": {"worker": ["a:1", "b:1"]}}'])
def test_a_broken_tf_config_is_explained(monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(SpecError, match="TF_CONFIG must list"):
        this_task()


@pytest.mark.parametrize(
    ("command", "said"), [(["assist"], "needs a TF_CONFIG"), (["profile"], "--until materialize")]
)
def test_commands_say_what_they_lack(tmp_path, command, said):
    done = headrace(*command, write_spec(tmp_path))
    assert done.returncode == 2 and said in done.stderr and "Traceback" not in done.stderr


@pytest.mark.skipif(not hasattr(socket, "SO_BINDTODEVICE"), reason="needs Linux")
def test_a_listener_is_tied_to_loopback_and_still_answers():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert confine_to_loopback(server.getsockname()[1])
        assert server.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b"lo\0"
        socket.create_connection(server.getsockname()).close()
