"""The processes that do the embedded runner's tasks."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from pipeline_runtime import DataError, HeadraceError
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.steps.ingest import Summarize
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_spec

pytestmark = pytest.mark.slow


def own_pid():
    yield os.getpid()


def fail(error):
    raise error


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def beside_a_busy_thread():
    """The first task takes this process, so the others go to its one fork."""
    from beam_jobs.execution import forks

    forks.cores = lambda: 2
    forks.start()
    began, over = threading.Event(), threading.Event()
    assert forks.Forked(own_pid)() == [os.getpid()]
    with ThreadPoolExecutor() as pool:
        pool.submit(forks.Forked(lambda: [began.set(), over.wait(60)]))
        began.wait()
        try:
            (fork,) = psutil.Process().children()
            assert forks.Forked(own_pid)() == [fork.pid]
            with pytest.raises(DataError, match=r"^no good$"):
                forks.Forked(fail)(DataError("no good"))
            with pytest.raises(RuntimeError, match=r"^KeyError: 'x'$"):
                forks.Forked(fail)(KeyError("x"))
            assert forks.Forked(own_pid)() == [fork.pid]
            with pytest.raises(HeadraceError, match="killed; the usual cause is a lack of memory"):
                forks.Forked(die)()
            assert forks.Forked(own_pid)() == [os.getpid()]
        finally:
            over.set()


def test_a_fork_gives_results_and_errors_and_its_death_is_told():
    code = "from tests.beam_jobs.test_forks import beside_a_busy_thread as run; run()"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_a_child_forks_for_each_further_core_and_its_forks_end_with_it(tmp_path):
    spec, logged = load_spec(write_spec(tmp_path)), []
    reporter = Reporter()
    reporter.log = logged.append
    with Children() as children:
        children.call(JobContext(spec, spec.open_store(), reporter), Summarize(refs=[]))
        child = psutil.Process(children._child(spec, "ingest").process.pid)
        forks = child.children()
        assert len(forks) == min(len(os.sched_getaffinity(0)), 8) - 1
        child.kill()
        for fork in psutil.wait_procs(forks, 20)[1]:
            assert fork.status() == psutil.STATUS_ZOMBIE
    assert not any("Traceback" in line for line in logged)


def test_verify_imports_while_pandas_is_hidden():
    """An Arrow array that is made at import would look for it, and log a traceback each night."""
    code = (
        "from pipeline_runtime.runner.processes.imports import load\n"
        "from training.worker import UNUSED\n"
        "load('training.verify.export_verification:make_export', UNUSED)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
