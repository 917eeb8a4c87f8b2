"""Lets a Dask worker reuse the memory that a task has freed.

Dask starts its workers with a trim threshold of 64 KB. glibc then maps fresh pages for every array,
and the data job for a million wide rows takes 11.7 s in place of 9.8.
"""

import ctypes
import os
import sys

_DASK_DEFAULT = "65536"
# The numbers of mallopt's parameters, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_LARGEST_REUSED = 32 << 20  # where glibc's own threshold ends up, when it is left alone


def reuse_freed_memory() -> None:
    """A threshold that someone has chosen for their workers is kept."""
    if sys.platform == "linux" and os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASK_DEFAULT:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED)
