"""The one filesystem layer. A path is a local path or an fsspec URI."""

import contextlib
import functools
import glob as globbing
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, ParamSpec, TypeVar

from pipeline_runtime.errors import SpecError

P = ParamSpec("P")
T = TypeVar("T")

# Seconds between tries at an object store: enough to outlast a restart of its server.
_PAUSES = (0.5, 1, 2, 4, 8, 15, 30)
_LASTING = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError)


@dataclass(frozen=True)
class Entry:
    """A file. `stamp` changes whenever its contents may have; `changed` is in epoch seconds."""

    path: str
    size: int
    stamp: str
    changed: float


def is_local(path: str) -> bool:
    return "://" not in path


def join(path: str, *parts: str) -> str:
    return "/".join([path.rstrip("/"), *parts])


def resolve(path: str, folder: str) -> str:
    """Make a path absolute, starting at `folder`. URIs pass through."""
    path = path.removeprefix("file://")
    if not is_local(path):
        return path.rstrip("/")
    return os.path.normpath(os.path.join(folder, os.path.expanduser(path)))


def _remote(path: str) -> Any:
    import fsspec

    protocol = path.split("://")[0]
    options: dict[str, Any] = {"use_listings_cache": False} if protocol != "memory" else {}
    try:
        return fsspec.filesystem(protocol, **options)
    except (ImportError, ValueError) as error:
        fix = "Install Headrace's `s3` extra." if protocol == "s3" else str(error)
        raise SpecError(f"Can't open {protocol}:// paths. {fix}") from None


def _is_passing(error: Exception) -> bool:
    library = type(error).__module__.split(".")[0]
    if library in ("botocore", "aiobotocore", "aiohttp"):
        return "Credential" not in type(error).__name__
    return isinstance(error, OSError) and not isinstance(error, _LASTING)


def _retried(action: Callable[P, T]) -> Callable[P, T]:
    """Try again after an object store's passing errors. Local errors are final."""

    @functools.wraps(action)
    def attempt(*args: P.args, **kwargs: P.kwargs) -> T:
        if not is_local(str(args[0])):
            for pause in _PAUSES:
                try:
                    return action(*args, **kwargs)
                except Exception as error:
                    if not _is_passing(error):
                        raise
                    time.sleep(pause)
        return action(*args, **kwargs)

    return attempt


def _local_entry(path: str) -> Entry:
    found = os.stat(path)
    # The change time moves on any write, even one that restores the size and modification time.
    stamp = f"{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}-{found.st_ino}"
    return Entry(path, found.st_size, stamp, found.st_ctime)


def _remote_entry(like: str, info: dict[str, Any]) -> Entry:
    when = info.get("LastModified") or info.get("mtime") or info.get("created") or 0.0
    changed = when.timestamp() if hasattr(when, "timestamp") else float(when)
    tag = str(info.get("ETag") or info.get("etag") or changed).strip('"')
    path = f"{like.split('://')[0]}://{info['name']}"
    return Entry(path, info["size"], f"{info['size']}-{tag}", changed)


@_retried
def stat(path: str) -> Entry:
    return _local_entry(path) if is_local(path) else _remote_entry(path, _remote(path).info(path))


@_retried
def exists(path: str) -> bool:
    return os.path.exists(path) if is_local(path) else bool(_remote(path).exists(path))


@_retried
def names(folder: str) -> list[str]:
    """The names of a folder's files and folders, sorted. None if it does not exist."""
    try:
        found = os.listdir(folder) if is_local(folder) else _remote(folder).ls(folder, detail=False)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(name.rstrip("/").rsplit("/", 1)[-1] for name in found)


@_retried
def walk(path: str) -> list[Entry]:
    """Every file at or below `path`, sorted."""
    if not is_local(path):
        infos = _remote(path).find(path, detail=True).values()
        entries = [_remote_entry(path, info) for info in infos if info["type"] == "file"]
    elif os.path.isfile(path):
        entries = [_local_entry(path)]
    else:
        entries = []
        for folder, _, found in os.walk(path, followlinks=True):
            for name in found:
                with contextlib.suppress(FileNotFoundError):
                    entries.append(_local_entry(os.path.join(folder, name)))
    return sorted(entries, key=lambda entry: entry.path)


@_retried
def glob(pattern: str) -> list[str]:
    """The files and folders that match, sorted. A path that exists is taken literally."""
    if exists(pattern):
        return [pattern]
    if not globbing.has_magic(pattern):
        return []
    if is_local(pattern):
        # A folder such as "exports [old]" is a name, not a pattern.
        root = os.path.dirname(pattern)
        while root.strip("/") and not os.path.isdir(root):
            root = os.path.dirname(root)
        return sorted(globbing.glob(globbing.escape(root) + pattern[len(root) :], recursive=True))
    protocol = pattern.split("://")[0]
    return sorted(f"{protocol}://{path}" for path in _remote(pattern).glob(pattern))


@_retried
def read_bytes(path: str) -> bytes:
    if not is_local(path):
        return bytes(_remote(path).cat_file(path))
    with open(path, "rb") as file:
        return file.read()


@_retried
def open_read(path: str) -> IO[bytes]:
    """A seekable binary file."""
    # s3fs would read 50 MB ahead, though a worker wants only a file's header and its own piece.
    return open(path, "rb") if is_local(path) else _remote(path).open(path, "rb", 4 << 20)


@_retried
def read_range(path: str, start: int, end: int) -> bytes:
    if not is_local(path):
        return bytes(_remote(path).cat_file(path, start=start, end=end))
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(end - start)


@contextlib.contextmanager
def open_write(path: str) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all, replacing any that is there."""
    if is_local(path):
        with _local_write(path, os.replace) as file:
            yield file
        return
    # Spooled to disk, so that an upload that fails can be repeated.
    with tempfile.NamedTemporaryFile(prefix="headrace-") as spool:
        yield spool.file
        spool.flush()
        upload(path, spool.name)


@contextlib.contextmanager
def _local_write(path: str, place: Callable[[str, str], None]) -> Iterator[IO[bytes]]:
    folder = os.path.dirname(path) or "."
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "wb") as file:
            yield file
        place(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


@_retried
def write_bytes(path: str, data: bytes) -> None:
    """Write or replace a file in one step."""
    if not is_local(path):
        _remote(path).pipe_file(path, data)
        return
    with _local_write(path, os.replace) as file:
        file.write(data)


@_retried
def create(path: str, data: bytes) -> bool:
    """Write a whole file only if none exists, and say whether the file is ours.

    Racing callers must pass different bytes: that is how a write whose reply was lost is told
    from another's.
    """
    try:
        if is_local(path):
            with _local_write(path, os.link) as file:
                file.write(data)
        else:
            _remote(path).pipe_file(path, data, mode="create")
    except OSError as error:
        # s3fs knows a lost race only by a detail that servers other than Amazon's leave out.
        if not (isinstance(error, FileExistsError) or "PreconditionFailed" in str(error.__cause__)):
            raise
        with contextlib.suppress(FileNotFoundError):
            return read_bytes(path) == data
        return False
    return True


@_retried
def upload(path: str, local: str) -> None:
    """Copy the local file to `path`."""
    if not is_local(path):
        _remote(path).put_file(local, path)
        return
    with open(local, "rb") as source, open_write(path) as target:
        shutil.copyfileobj(source, target, 1 << 20)


@_retried
def download(path: str, local: str) -> None:
    """Copy `path` to a local file, which appears whole or not at all."""
    with open_read(path) as source, _local_write(local, os.replace) as target:
        shutil.copyfileobj(source, target, 8 << 20)


def copy(source: str, target: str) -> None:
    """Copy one file between any two places."""
    with open_read(source) as reader, open_write(target) as writer:
        shutil.copyfileobj(reader, writer, 8 << 20)


@_retried
def remove(path: str) -> None:
    """Remove a file or a whole folder, if it is there."""
    with contextlib.suppress(FileNotFoundError):
        if not is_local(path):
            _remote(path).rm(path, recursive=True)
        elif os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
