import contextlib
import datetime as dt
import io
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.cli.app import build_app
from pipeline_runtime.runner.processes import children as children_module
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.dates import parse_date
from tests.support.services import S3Server

pytest_plugins = ["pytester", "tests.support.no_skips"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file on one worker, so that its tests share their expensive fixtures."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))


@pytest.fixture(scope="session", autouse=True)
def _own_environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("HEADRACE_STORE", raising=False)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        if "PYTEST_XDIST_WORKER" in os.environ:  # a core each, so more threads would only spin
            patch.setenv("TF_NUM_INTRAOP_THREADS", "1")
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and specs beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the public data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def children():
    """Child processes that keep their imports from test to test."""
    with Children(keep=True) as kept:
        yield kept


@pytest.fixture(scope="session")
def run_pipeline(children):
    """A real run. Without a date it is for the last day that `write_days` writes by default."""

    def run(spec_path, date=None, *, store=None, reporter=None, **options):
        from pipeline_runtime.runner.execute import execute

        spec = load_spec(spec_path)
        chosen = RunOptions(date=parse_date(date or dt.date(2024, 6, 4)), **options)
        return execute(
            start_run(spec, spec.open_store(store), chosen, reporter or Reporter(), children)
        )

    return run


@pytest.fixture(scope="session")
def command(children):
    """Runs a command in this process, with children that have done their imports."""

    def run(*arguments, stdin=b""):
        output, errors = io.StringIO(), io.StringIO()
        with (
            pytest.MonkeyPatch.context() as patch,
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(errors),
        ):
            patch.setattr(children_module, "Children", lambda **_: contextlib.nullcontext(children))
            patch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
            build_app()(list(map(str, arguments)), standalone_mode=False)
        return SimpleNamespace(out=output.getvalue(), err=errors.getvalue())

    return run


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A real S3 server, which this process and those that it starts are pointed at."""
    if not S3Server.program:
        pytest.skip("SeaweedFS (`weed`) is not on the PATH")
    import s3fs

    server = S3Server(tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            server.start()
            yield server
        finally:
            server.kill()
