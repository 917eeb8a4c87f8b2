"""The serving folder, in TensorFlow Serving's layout: STORE/NAME/serving/VERSION/saved_model.pb.

It is derived from the history: change N puts the live model at version N, so the highest version
is the live one, after a rollback too. A version is whole or not there.
"""

import contextlib
import errno
import os
import uuid
from collections.abc import Iterator

from pipeline_runtime.artifacts.model import MODEL, ModelArtifact
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.registry import history
from pipeline_runtime.registry.history import Change
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Artifact, Store, StoredFile, checksum

_EXPORT = "saved_model/"
_MARK = "saved_model.pb"


def folder(store: Store) -> str:
    return store.path("serving")


def version_path(store: Store, number: int) -> str:
    return files.join(folder(store), str(number))


def versions(store: Store) -> list[int]:
    return sorted(int(name) for name in files.names(folder(store)) if name.isdecimal())


def is_served(store: Store, change: Change) -> bool:
    return files.exists(files.join(version_path(store, change.number), _MARK))


def switch(store: Store, change: Change) -> bool:
    """Make the change and serve its model. False if another change got there first."""
    with _staged(store, store.get(MODEL, change.live.model)) as copy:
        if not history.append(store, change):
            return False
        _place(store, copy, change.number)
    return True


def repair(store: Store) -> bool:
    """Finish a switch that was killed after its change was recorded. True if there was one."""
    last = history.latest(store)
    if last is None or is_served(store, last):
        return False
    with _staged(store, store.get(MODEL, last.live.model)) as copy:
        _place(store, copy, last.number)
    return True


def remove_version(store: Store, number: int) -> None:
    path = version_path(store, number)
    if not files.is_local(path):
        files.remove(files.join(path, _MARK))
        files.remove(path)
        return
    hidden = _aside(store)
    with contextlib.suppress(FileNotFoundError):
        os.rename(path, hidden)
    files.remove(hidden)


def _aside(store: Store) -> str:
    """A fresh local path from which a rename into the serving folder works."""
    inside, beside = folder(store), store.path("scratch")
    for each in (inside, beside):
        os.makedirs(each, exist_ok=True)
    # A rename can't leave a mount. Servers pass over a name that is not a number.
    is_apart = os.path.ismount(inside) or os.stat(inside).st_dev != os.stat(beside).st_dev
    return os.path.join(inside if is_apart else beside, f".serving-{uuid.uuid4().hex}")


def _require_intact(model: ModelArtifact, file: StoredFile) -> None:
    with contextlib.suppress(FileNotFoundError):
        if checksum(model.path(file.name)) == file.crc32:
            return
    raise HeadraceError(
        f"{model.path(file.name)} is missing, or has changed since the model was verified, so the "
        f"model can't be served. Delete {os.path.dirname(model.folder)} and run its date again."
    )


@contextlib.contextmanager
def _staged(store: Store, model: ModelArtifact) -> Iterator[str | ModelArtifact]:
    """Check the export and, on a local disk, copy it to where one rename will publish it."""
    export = [file for file in model.manifest.files if file.name.startswith(_EXPORT)]
    for file in export:
        _require_intact(model, file)
    if not files.is_local(store.root):
        yield model
        return
    copy = _aside(store)
    try:
        model.download(_EXPORT.rstrip("/"), copy)
        yield copy
    finally:
        files.remove(copy)


def _place(store: Store, copy: str | ModelArtifact, number: int) -> None:
    target = version_path(store, number)
    if isinstance(copy, Artifact):
        # An object store has no rename. A loader takes a folder for a model once it has the mark.
        names = [file.name for file in copy.manifest.files if file.name.startswith(_EXPORT)]
        for name in sorted(names, key=lambda name: name == _EXPORT + _MARK):
            files.copy(copy.path(name), files.join(target, name.removeprefix(_EXPORT)))
        return
    try:
        os.rename(copy, target)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        if not os.path.exists(os.path.join(target, _MARK)):  # else another process has repaired it
            remove_version(store, number)
            os.rename(copy, target)
