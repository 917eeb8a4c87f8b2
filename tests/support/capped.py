"""Runs a function in a process of its own, to cap or measure its memory and its CPU time."""

import inspect
import resource
import subprocess
import sys


def run_capped(function, *, gigabytes, cpu_seconds):
    """The function takes no arguments, and does its own imports."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * 1e9),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds,) * 2)

    # Each thread's stack counts as data, so libraries must not start one for every core.
    pin = "import os; os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])"
    program = f"{pin}\n{inspect.getsource(function)}\n{function.__name__}()"
    ended = subprocess.run([sys.executable, "-c", program], preexec_fn=cap, capture_output=True)
    assert ended.returncode == 0, (ended.returncode, ended.stdout[-500:], ended.stderr[-2000:])


def peak_gigabytes(function):
    """The most resident memory of any one process, as the function runs in a process of its own.

    Under a cap on address space, Arrow's allocator can take it all and leave none for threads.
    """
    program = f"{inspect.getsource(function)}\n{function.__name__}()"
    # A process inherits its parent's peak, so a small one stands between this and the function's.
    measure = (
        "import resource, subprocess, sys\n"
        "subprocess.run([sys.executable, '-c', sys.argv[1]], check=True)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    ended = subprocess.run([sys.executable, "-c", measure, program], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-4000:]
    return int(ended.stdout.split()[-1]) / 1e6  # from kB
