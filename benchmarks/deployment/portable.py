"""A whole data job through Beam's portable job service, with workers that got only what we ship.

    .venv/bin/python -m benchmarks.deployment.portable

The workers' environment has Beam, as Beam's image does, and then the wheel with what it requires.
Their ports open on every interface, so the job runs in a network namespace of its own.
"""

import sys
import tempfile
from pathlib import Path

from beam_jobs.execution import shipping
from benchmarks.deployment.environments import bare, expect, run
from benchmarks.measuring import HEADRACE
from pipeline_runtime.artifacts.run_record import RunResult
from tests.support.pipelines import record_sets, write_days, write_spec

UV = Path(sys.executable).with_name("uv")


def install(folder: Path) -> None:
    run(UV, "venv", "--python", sys.executable, folder / "worker")
    into = ["--python", folder / "worker/bin/python", "--constraint", "requirements.lock"]
    run(UV, "pip", "install", *into, "apache-beam[gcp]")
    run(UV, "pip", "install", *into, "--no-build", shipping.write_package(str(folder)))


def run_jobs(folder: Path) -> None:
    from apache_beam.runners.portability.local_job_service import LocalJobServicer

    # Beam describes a worker's task in these variables, and it gets no others.
    given = ("CONTROL_API_SERVICE_DESCRIPTOR", "LOGGING_API_SERVICE_DESCRIPTOR")
    variables = {name: f"${name}" for name in (*given, "PIPELINE_OPTIONS", "WORKER_ID")}
    variables |= bare(folder / "worker", folder)
    words = " ".join(f'{name}="{value}"' for name, value in variables.items())
    start = f"cd {folder}; env -i {words} python -m apache_beam.runners.worker.sdk_worker_main"
    service = LocalJobServicer(str(folder / "staged"))
    options = {"job_endpoint": f"localhost:{service.start_grpc_server()}"}
    options |= {"environment_type": "beam:env:harness_subprocess_python:v1"}
    options |= {"environment_config": start}
    *_, date = write_days(folder, days=4, rows=2000)
    records = []
    for name, beam in {
        "embedded": {},
        "portable": {"runner": "portable", "options": options},
    }.items():
        spec = write_spec(folder, beam=beam, store=name)
        result = run(*HEADRACE, "run", spec, f"--date={date}", "--until=materialize", "--json")
        records.append(record_sets(RunResult.model_validate_json(result)))
    service.stop()
    expect(records[0] == records[1], "the portable job gives the embedded runner's records")


if __name__ == "__main__":
    if sys.argv[1:]:
        run("ip", "link", "set", "lo", "up")
        run_jobs(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
            install(Path(scratch))
            alone = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __spec__.name]
            print(run(*alone, scratch), end="")
