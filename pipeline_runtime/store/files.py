"""The one filesystem layer. A path is a local path or an fsspec URI."""

import contextlib
import functools
import glob as globbing
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from pipeline_runtime.errors import DataError
from pipeline_runtime.store import disk, remote

_Place = Callable[[str, str], None]  # gives a finished draft its name


@dataclass(frozen=True)
class FileInfo:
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


def _local_entry(path: str) -> FileInfo:
    found = os.stat(path)
    # The change time moves on any write, even one that restores the size and modification time.
    stamp = f"{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}-{found.st_ino}"
    return FileInfo(path, found.st_size, stamp, found.st_ctime)


def _remote_entry(place: remote.Location, info: dict[str, Any]) -> FileInfo:
    changed, size = remote.modified(info), info["size"]
    if size is None:
        raise DataError(f"The server of {info['name']} does not give its size. Download it first.")
    tag = str(info.get("ETag") or info.get("etag") or changed).strip('"')
    return FileInfo(place.uri(info["name"]), size, f"{size}-{tag}", changed)


def stat(path: str) -> FileInfo:
    if is_local(path):
        return _local_entry(path)
    return remote.call(path, lambda at: _remote_entry(at, at.system.info(at.path)))


def exists(path: str) -> bool:
    if is_local(path):
        return os.path.exists(path)
    if remote.scheme(path) in remote.WEB:  # fsspec would take any failure for a no
        return bool(walk(path))
    return bool(remote.call(path, lambda at: at.system.exists(at.path)))


def names(folder: str) -> list[str]:
    """The names of a folder's files and folders, sorted. None if it does not exist."""
    try:
        if is_local(folder):
            return sorted(os.listdir(folder))
        found = remote.call(folder, lambda at: at.system.ls(at.path, detail=False))
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(name.rstrip("/").rsplit("/", 1)[-1] for name in found)


def _remote_walk(path: str, at: remote.Location) -> list[FileInfo]:
    # FTP lists a file as if it were a folder that holds it, and HTTP would search it for links.
    if remote.scheme(path) not in remote.STORE_EXTRAS:
        info = at.system.info(at.path)
        if info["type"] == "file":
            return [_remote_entry(at, info)]
    found = at.system.find(at.path, detail=True)
    # For a file, adlfs gives a list of its name, whatever `detail` says.
    infos = found.values() if isinstance(found, dict) else map(at.system.info, found)
    return [_remote_entry(at, info) for info in infos if info["type"] == "file"]


def walk(path: str) -> list[FileInfo]:
    """Every file at or below `path`, sorted."""
    entries = []
    if not is_local(path):
        with contextlib.suppress(FileNotFoundError):
            entries = remote.call(path, functools.partial(_remote_walk, path))
    elif os.path.isfile(path):
        entries = [_local_entry(path)]
    else:
        for folder, _, found in os.walk(path, followlinks=True):
            for name in found:
                with contextlib.suppress(FileNotFoundError):
                    entries.append(_local_entry(os.path.join(folder, name)))
    return sorted(entries, key=lambda entry: entry.path)


def glob(pattern: str) -> list[str]:
    """The files and folders that match, sorted. A path that exists is taken literally."""
    if exists(pattern):
        return [pattern]
    if not globbing.has_magic(pattern):
        return []
    if not is_local(pattern):
        return remote.call(pattern, lambda at: sorted(map(at.uri, at.system.glob(at.path))))
    # A folder such as "exports [old]" is a name, not a pattern.
    root = os.path.dirname(pattern)
    while root.strip("/") and not os.path.isdir(root):
        root = os.path.dirname(root)
    return sorted(globbing.glob(globbing.escape(root) + pattern[len(root) :], recursive=True))


def read_bytes(path: str) -> bytes:
    if not is_local(path):
        return bytes(remote.call(path, lambda at: at.system.cat_file(at.path)))
    with open(path, "rb") as file:
        return file.read()


def open_read(path: str) -> IO[bytes]:
    """A seekable binary file."""
    if is_local(path):
        return open(path, "rb")
    # s3fs would read 50 MB ahead, though a worker wants only a file's header and its own piece.
    return remote.call(path, lambda at: at.system.open(at.path, "rb", 4 << 20))


def read_range(path: str, start: int, end: int) -> bytes:
    if is_local(path):
        with open(path, "rb") as file:
            file.seek(start)
            return file.read(end - start)
    data = bytes(remote.call(path, lambda at: at.system.cat_file(at.path, start=start, end=end)))
    # A web server that knows no ranges sends the whole file.
    is_whole = remote.scheme(path) in remote.WEB and len(data) == stat(path).size
    return data[start:end] if is_whole else data


def sync(paths: Iterable[str]) -> None:
    """Make finished files, and the folders above them, outlast a power cut."""
    local = [path for path in paths if is_local(path)]  # an object store's reply promises that
    for path in local:
        disk.fsync(path)
    disk.sync_names(local)


@contextlib.contextmanager
def open_write(path: str, *, sync: bool = False) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all, replacing any that is there.

    Without `sync`, a power cut may leave it empty: what commits the file must sync it first.
    """
    if is_local(path):
        with _local_write(path, os.replace, sync) as file:
            yield file
        return
    # Spooled to disk, so that an upload that fails can be repeated.
    with tempfile.NamedTemporaryFile(prefix="headrace-") as spool:
        yield spool.file
        spool.flush()
        upload(path, spool.name)


@contextlib.contextmanager
def _local_write(path: str, place: _Place, sync: bool) -> Iterator[IO[bytes]]:
    folder = os.path.dirname(path) or "."
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "wb") as file:
            yield file
        if sync:
            disk.fsync(draft)
        try:
            place(draft, path)
        finally:  # whoever lost a race is about to rely on the winner's file
            if sync:
                disk.sync_names([path])
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def write_bytes(path: str, data: bytes, *, sync: bool = True) -> None:
    """Write or replace a file in one step. Scratch files, leases and logs need no `sync`."""
    if not is_local(path):
        remote.call(path, lambda at: at.system.pipe_file(at.path, data))
        return
    with open_write(path, sync=sync) as file:
        file.write(data)


def _create_remote(data: bytes, at: remote.Location) -> None:
    try:
        at.system.pipe_file(at.path, data, mode="create")
    except OSError as error:
        # s3fs knows a lost race only by a detail that servers other than Amazon's leave out.
        if "PreconditionFailed" in str(error.__cause__):
            raise FileExistsError(at.path) from None
        raise


def create(path: str, data: bytes, *, sync: bool = True) -> bool:
    """Write a whole file only if none exists, and say whether the file is ours.

    Racing callers must pass different bytes: that is how a write whose reply was lost is told
    from another's.
    """
    try:
        if is_local(path):
            with _local_write(path, disk.place_new, sync) as file:
                file.write(data)
        else:
            remote.require_atomic_create(path)
            remote.call(path, functools.partial(_create_remote, data))
    except FileExistsError:
        with contextlib.suppress(FileNotFoundError):
            return read_bytes(path) == data
        return False
    return True


def upload(path: str, local: str) -> None:
    """Copy the local file to `path`."""
    if is_local(path):
        copy(local, path)
    else:
        remote.call(path, lambda at: at.system.put_file(local, at.path))


def download(path: str, local: str) -> None:
    """Copy `path` to a local file, which appears whole or not at all."""
    copy(path, local)


def copy(source: str, target: str) -> None:
    """Copy one file between any two places."""

    def transfer(_: object = None) -> None:
        with open_read(source) as reader, open_write(target) as writer:
            shutil.copyfileobj(reader, writer, 8 << 20)

    if is_local(source):
        transfer()
    else:
        remote.call(source, transfer)


def remove(path: str) -> None:
    """Remove a file or a whole folder, if it is there."""
    with contextlib.suppress(FileNotFoundError):
        if not is_local(path):
            remote.call(path, lambda at: at.system.rm(at.path, recursive=True))
        elif os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
