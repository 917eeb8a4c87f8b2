"""What a remote runner is sent, seen through Beam's own job service."""

import pickle
import re
import subprocess
import sys
import threading
import zipfile

import pytest

from pipeline_runtime import SpecError
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_days, write_spec

pytestmark = pytest.mark.slow
PASSWORD = "made-up-7f3a9c"
QUERY = "SELECT * FROM clicks WHERE ts >= :start AND ts < :end"


def runner_for(folder, *flags, **keys):
    from beam_jobs.execution.runners import Runner

    spec = load_spec(write_spec(folder, **keys))
    context = JobContext(spec, spec.open_store(), Reporter(), flags)
    return Runner.of(context), spec


def options_for(folder, **options):
    runner, _ = runner_for(folder, beam={"runner": "flink", "options": options})
    return runner.options(1, "read").get_all_options(retain_unknown_options=True)


@pytest.mark.parametrize(
    ("key", "value", "option", "expected"),
    [
        ("use_public_ips", False, "use_public_ips", False),
        ("use_public_ips", "False", "use_public_ips", False),
        ("use_public_ips", True, "use_public_ips", True),
        ("no_use_public_ips", True, "use_public_ips", False),
        ("pipeline_type_check", False, "pipeline_type_check", False),
        ("streaming", False, "streaming", False),
        ("streaming", True, "streaming", True),
        ("object_reuse", False, "object_reuse", "false"),  # for Flink itself to read
    ],
)
def test_a_switch_reaches_beam_on_or_off(tmp_path, key, value, option, expected):
    assert options_for(tmp_path, **{key: value})[option] == expected


def test_a_job_name_is_the_start_of_a_unique_one(tmp_path):
    from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator

    names = {options_for(tmp_path, job_name="clicks")["job_name"] for _ in range(2)}
    assert len(names) == 2 and all(name.startswith("clicks-read-") for name in names)
    long = options_for(tmp_path, job_name="n" * 63)["job_name"]
    assert len(long) == 63 and re.fullmatch(PipelineOptionsValidator.JOB_PATTERN, long)


def test_workers_get_headrace_and_what_the_spec_needs_beside_an_extra_package(
    tmp_path, monkeypatch
):
    installed = tmp_path / "site/gcsfs-1.2.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: gcsfs\nVersion: 1.2\n")
    (installed / "top_level.txt").write_text("gcsfs\n")
    monkeypatch.syspath_prepend(installed.parent)
    from beam_jobs.execution import shipping

    source = {"url": "mysql+pymysql://me@127.0.0.1/logs", "query": QUERY}
    runner, spec = runner_for(tmp_path, "--runner=flink", "--extra_package=a.whl", source=source)
    ours, theirs = runner.options(1).get_all_options()["extra_packages"]
    assert theirs == "a.whl"

    def project(path):
        with zipfile.ZipFile(path) as wheel:
            return next(wheel.read(name) for name in wheel.namelist() if name.endswith("METADATA"))

    # As Beam's worker image installs it, with nothing to build it with.
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-build-isolation",
        "--no-index",
        "--no-deps",
    ]
    subprocess.run([*pip, "--no-compile", "--target", tmp_path / "worker", ours], check=True)
    assert (tmp_path / "worker/beam_jobs/ingest/read.py").is_file()
    assert b"pymysql==" in project(ours)
    with_bucket = shipping.write_package(str(tmp_path), shipping.modules_for(spec, "gs://a/b"))
    assert b"gcsfs==1.2" in project(with_bucket)


def reading_task(spec):
    import functools

    from beam_jobs.execution.chain import Task
    from pipeline_runtime.spec.read_options import ReadOptions

    return Task(functools.partial(list, [ReadOptions.of(spec), spec]))


@pytest.mark.parametrize("url", ["postgresql://me:${DB}@127.0.0.1/logs", "${WHOLE}"])
def test_no_password_is_in_the_graph_and_a_worker_uses_its_own(tmp_path, monkeypatch, url):
    from beam_jobs.execution import chain

    whole = "postgresql://me:{}@127.0.0.1/logs".format
    monkeypatch.setenv("DB", PASSWORD)
    monkeypatch.setenv("WHOLE", whole(PASSWORD))
    runner, spec = runner_for(tmp_path, "--runner=flink", source={"url": url, "query": QUERY})
    pipeline = chain.build(runner, "read", [reading_task(spec)] * 2, [], str(tmp_path))
    graph = unpacked(pipeline.to_runner_api())
    assert QUERY.encode() in graph and PASSWORD.encode() not in graph

    secret = pickle.loads(runner.pickled(spec.source.url))
    monkeypatch.setenv("DB", "theirs")
    monkeypatch.setenv("WHOLE", whole("theirs"))
    assert secret.get_secret_value() == whole("theirs")
    monkeypatch.delenv("DB")
    monkeypatch.delenv("WHOLE")
    with pytest.raises(SpecError, match="is not set on the Beam worker"):
        secret.get_secret_value()


def unpacked(proto):
    """A graph's bytes, with those of the pickles in it, which Beam compresses."""
    import base64
    import bz2

    raw = proto.SerializeToString()
    packed = re.findall(rb"QlpoOTFBWSZTW[A-Za-z0-9+/]+={0,2}", raw)
    whole = [text[: len(text) // 4 * 4] for text in packed]
    return b"".join([raw, *(bz2.BZ2Decompressor().decompress(base64.b64decode(t)) for t in whole)])


def test_a_password_in_the_spec_itself_is_not_uploaded(tmp_path):
    source = {"url": f"postgresql://me:{PASSWORD}@127.0.0.1/logs", "query": QUERY}
    runner, spec = runner_for(tmp_path, "--runner=flink", source=source)
    with pytest.raises(SpecError, match=r"me:\*\*\*@.* would be uploaded"):
        runner.pickled(reading_task(spec))


def test_an_interrupted_run_cancels_its_job(tmp_path, run_pipeline):
    from apache_beam.portability.api import beam_job_api_pb2
    from apache_beam.runners.portability import local_job_service

    jobs, running = [], threading.Event()

    class Endless(local_job_service.BeamJob):
        def run(self):
            self.set_state(beam_job_api_pb2.JobState.RUNNING)
            jobs.append(self)
            running.set()

    class Interrupting(Reporter):
        def progress(self, *_):
            if running.is_set():
                raise KeyboardInterrupt

    service = local_job_service.LocalJobServicer(str(tmp_path / "staged"), Endless)
    options = {"job_endpoint": f"localhost:{service.start_grpc_server()}"}
    options["environment_config"] = "never-started"
    write_days(tmp_path, rows=20)
    spec = write_spec(tmp_path, beam={"runner": "portable", "options": options})
    try:
        with pytest.raises(KeyboardInterrupt):
            run_pipeline(spec, until="ingest", reporter=Interrupting())
    finally:
        service.stop()
    assert [job.state for job in jobs] == [beam_job_api_pb2.JobState.CANCELLED]
