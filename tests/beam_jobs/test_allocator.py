"""A worker that Dask has started reuses freed memory, unless its owner has tuned glibc."""

import os
import subprocess
import sys

import pytest

_COUNT_FAULTS = """
import pickle, resource
from beam_jobs.execution.chain import _work

list(_work(pickle.dumps([]), "unused"))
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(100):
    size = 1 << 20
    b"x" * size
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


def faults_in_a_worker(threshold):
    variables = os.environ | {"MALLOC_TRIM_THRESHOLD_": str(threshold)}
    return int(subprocess.check_output([sys.executable, "-c", _COUNT_FAULTS], env=variables))


@pytest.mark.slow
def test_dasks_threshold_is_raised_and_any_other_is_kept():
    from distributed.config import defaults

    default = defaults["distributed"]["nanny"]["pre-spawn-environ"]
    assert faults_in_a_worker(default["MALLOC_TRIM_THRESHOLD_"]) < 1000
    assert faults_in_a_worker(0) > 1000
