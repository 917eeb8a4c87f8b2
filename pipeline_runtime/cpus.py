"""How many cores this process may use. A container sees all of its node's, whatever its quota."""

import math
import os
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
# What OpenMP (and so LightGBM, Arrow and NumPy) and TensorFlow size their pools by.
_THREAD_COUNTS = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")


def _visible() -> int:
    usable = getattr(os, "sched_getaffinity", None)
    return len(usable(0)) if usable else os.cpu_count() or 1


def _words(*names: str) -> list[str]:
    paths = [_CGROUPS / name for name in names]
    return [word for path in paths if path.exists() for word in path.read_text().split()]


def cores() -> int:
    # Version 2 of cgroups, then version 1. Without a limit, the quota is `max` or -1.
    quota = _words("cpu.max") or _words("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    if quota and quota[0].isdigit():
        return min(_visible(), math.ceil(int(quota[0]) / int(quota[1])))
    return _visible()


def thread_limits() -> dict[str, str]:
    """The variables that hold libraries to the quota, but for those that the user has set."""
    if cores() == _visible():
        return {}
    return {name: str(cores()) for name in _THREAD_COUNTS if name not in os.environ}
