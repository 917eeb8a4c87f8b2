"""What a local disk needs beyond `open` and `rename`: syncing, and an atomic create."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterable, Iterator

# How FAT, SMB and FUSE mounts say that they have no such operation.
_UNSUPPORTED = {errno.EPERM, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}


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


def _upwards(folder: str) -> Iterator[str]:
    """Any of these may be new, and another process that made one may not have synced it yet."""
    while os.access(folder, os.R_OK | os.W_OK):
        yield folder
        if os.path.ismount(folder):
            return
        folder = os.path.dirname(folder)


def sync_names(paths: Iterable[str]) -> None:
    """Make it last that these paths exist, or that they are gone."""
    parents = {os.path.dirname(os.path.abspath(path)) for path in paths}
    for folder in sorted({each for parent in parents for each in _upwards(parent)}, reverse=True):
        fsync(folder)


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
