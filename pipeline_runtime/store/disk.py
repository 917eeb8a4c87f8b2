"""What a local disk needs beyond `open` and `rename`: syncing, and an atomic create."""

import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import IO

# How FAT, SMB and FUSE mounts say that they have no such operation.
_UNSUPPORTED = {errno.EPERM, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
_COARSEST_CLOCK_NS = 2 * 10**9  # FAT's: a second change within this may leave a time as it was
_LARGE_BYTES = 4 << 20
_SYNC_FILE_RANGE_WRITE = 2
_synced: dict[str, tuple[int, int]] = {}  # folders, with their inode and time when last synced
_is_mount = functools.lru_cache(1024)(os.path.ismount)  # which looks at every folder above


def fsync(path: str) -> None:
    """Put a file's bytes, or a folder's names, on the disk. Every sync goes through here."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)


def start_writing_out(file: IO[bytes]) -> None:
    """Let the disk work on a large file now, so that its commit has little to wait for."""
    if sys.platform == "linux" and file.tell() >= _LARGE_BYTES:
        file.flush()
        whole = ctypes.c_int64(0)
        ctypes.CDLL(None).sync_file_range(file.fileno(), whole, whole, _SYNC_FILE_RANGE_WRITE)


def _upwards(folder: str) -> Iterator[str]:
    """Any of these may be new, and another process that made one may not have synced it yet."""
    while os.access(folder, os.R_OK | os.W_OK):
        yield folder
        if _is_mount(folder):
            return
        folder = os.path.dirname(folder)


def sync_names(paths: Iterable[str]) -> None:
    """Make it last that these paths exist, or that they are gone."""
    parents = {os.path.dirname(os.path.abspath(path)) for path in paths}
    for folder in sorted({each for parent in parents for each in _upwards(parent)}, reverse=True):
        found, now = os.stat(folder), time.time_ns()
        state = (found.st_ino, found.st_mtime_ns)
        if folder in parents or _synced.get(folder) != state:
            fsync(folder)
            if now - found.st_mtime_ns > _COARSEST_CLOCK_NS:
                _synced[folder] = state


def place_new(draft: str, path: str) -> None:
    """Give a finished file its name, or raise FileExistsError if that is taken."""
    try:
        os.link(draft, path)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        _rename_under_lock(draft, path)


def _rename_under_lock(draft: str, path: str) -> None:
    folder, name = os.path.split(path)
    lock = os.path.join(folder, f".{name}.lock.tmp")
    with open(lock, "ab") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        is_taken = os.path.lexists(path)
        if not is_taken:
            os.rename(draft, path)
    # Only now that the name is taken is it harmless for two callers to lock different files.
    with contextlib.suppress(OSError):
        os.unlink(lock)
    if is_taken:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
