"""The serving folder, in TensorFlow Serving's layout: STORE/NAME/serving/VERSION/saved_model.pb.

It is derived from the history: change N puts the live model at version N, so the highest version
is the live one, after a rollback too. A version is whole or not there.
"""

import contextlib
import errno
import itertools
import os
import uuid
from collections.abc import Iterator

from pipeline_runtime.artifacts.export import EXPORT as WITH_LOOKUPS
from pipeline_runtime.artifacts.model import MODEL, ModelArtifact
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.registry import entries, exports, releases
from pipeline_runtime.registry.entries import RegisteredModel, short
from pipeline_runtime.registry.exports import EXPORT, MARK, Warn, export_files, silently
from pipeline_runtime.registry.releases import Action, Change, Release
from pipeline_runtime.store import disk, files
from pipeline_runtime.store.integrity import good_copy
from pipeline_runtime.store.store import Artifact, Store

# Each of these tells one export from another. The first release wrote only the second.
_TELLING = (exports.CHECKSUMS, "variables/variables.index")


def folder(store: Store) -> str:
    return store.path(exports.SERVING)


def version_path(store: Store, number: int) -> str:
    return files.join(folder(store), str(number))


def versions(store: Store) -> list[int]:
    return sorted(int(name) for name in files.names(folder(store)) if name.isdecimal())


def is_served(store: Store, number: int) -> bool:
    return files.exists(files.join(version_path(store, number), MARK))


def switch(store: Store, change: Change, warn: Warn = silently, export: str | None = None) -> bool:
    """Make the change and serve its model. False if another change got there first.

    A model with lookups is served from `export`, or else from its newest.
    """
    _refuse_unrecorded(store)
    model = store.get(MODEL, change.live.model)
    served = store.get(WITH_LOOKUPS, export) if export else exports.to_serve(store, model)
    with _staged(store, served, warn) as copy:
        if not releases.append(store, _exactly(change, model, served)):
            return False
        _place(store, served, copy, change.number)
    return True


def _exactly(change: Change, model: ModelArtifact, served: Artifact) -> Change:
    export = served.fingerprint if served.kind is WITH_LOOKUPS else None
    return change.model_copy(update={"attempt": model.manifest.attempt, "export": export})


def repair(store: Store, warn: Warn = silently) -> bool:
    """Make the highest version a whole copy of the live model. True if it was not one."""
    recover_history(store, warn)
    _refuse_unrecorded(store)
    last = releases.latest(store)
    model = releases.served_by(store, last) if last else None
    if last is None or model is None:
        return False
    if is_served(store, last.number):
        exports.restore(store, model, model.path(EXPORT), warn)
        return exports.restore(store, model, version_path(store, last.number), warn)
    with _staged(store, model, warn) as copy:  # a switch was killed after its change was recorded
        _place(store, model, copy, last.number)
    return True


def _unrecorded(store: Store) -> list[int]:
    # Versions first: each appears after its change, so a switch in progress is not mistaken.
    served, last = versions(store), releases.latest(store)
    return [n for n in served if n > (last.number if last else 0) and is_served(store, n)]


def _refuse_unrecorded(store: Store) -> None:
    if numbers := _unrecorded(store):
        raise HeadraceError(
            f"{version_path(store, numbers[-1])} is in no entry of the history, and servers take "
            "it for the live model. Move it out of that folder, then try again."
        )


def recover_history(store: Store, warn: Warn = silently) -> None:
    """Record again each change whose entry was lost, from the version that it left."""
    for number in _unrecorded(store):
        last, found = releases.latest(store), _identify(store, version_path(store, number))
        if found is None or (last and last.number >= number):
            continue
        entry, model, served = found
        action = _likely_action(store, last, entry)
        reason = "The entry was lost, and was recovered from the serving folder."
        release = Release(model=entry.model, date=entry.date)
        change = releases.following(last, action, release, actor="headrace", reason=reason)
        change = _exactly(change, model, served).model_copy(update={"number": number})
        if releases.append(store, change):
            warn(
                f"The history had lost entry {number}. Serving version {number} holds model "
                f"{short(entry.model)}, so that was recorded again, as a {action}."
            )


def _identify(store: Store, version: str) -> tuple[RegisteredModel, ModelArtifact, Artifact] | None:
    with_lookups = list(store.artifacts(WITH_LOOKUPS))
    for name, entry in itertools.product(_TELLING, entries.every(store)):
        if model := store.find(MODEL, entry.model):
            copies: list[Artifact] = [e for e in with_lookups if e.recipe.model == entry.model]
            for served in copies or [model]:
                marks = (file for file in export_files(served) if file.name == name)
                if any(good_copy(file, [version]) for file in marks):
                    return entry, model, served
    return None


def _likely_action(store: Store, last: Change | None, entry: RegisteredModel) -> Action:
    """Where it may have been a rollback, it is taken for one: a bad model must not come back."""
    if last and entry.model == last.live.model:
        return "refresh"
    if last and entry.model in (each.model for each in last.earlier):
        return "rollback"
    verdict = entries.verdict_of(store, entry.model)
    return "publish" if verdict and verdict.status == "published" else "promote"


def remove_version(store: Store, number: int) -> None:
    path = version_path(store, number)
    if not files.is_local(path):
        files.remove(files.join(path, MARK))
        files.remove(path)
        return
    hidden = _aside(store)
    with contextlib.suppress(FileNotFoundError):
        os.rename(path, hidden)
    disk.sync_names([path])
    files.remove(hidden)


def _aside(store: Store) -> str:
    """A fresh local path from which a rename into the serving folder works."""
    inside, beside = folder(store), store.path("scratch")
    for each in (inside, beside):
        os.makedirs(each, exist_ok=True)
    # A rename can't leave a mount. Servers pass over a name that is not a number.
    is_apart = os.path.ismount(inside) or os.stat(inside).st_dev != os.stat(beside).st_dev
    return os.path.join(inside if is_apart else beside, f".serving-{uuid.uuid4().hex}")


@contextlib.contextmanager
def _staged(store: Store, model: Artifact, warn: Warn) -> Iterator[str | None]:
    """Check the export and, on a local disk, copy it to where one rename will publish it."""
    exports.restore(store, model, model.path(EXPORT), warn)
    if not files.is_local(store.root):
        yield None
        return
    copy = _aside(store)
    try:
        model.download(EXPORT, copy)
        files.sync(files.join(copy, file.name) for file in export_files(model))
        yield copy
    finally:
        files.remove(copy)


def _place(store: Store, model: Artifact, copy: str | None, number: int) -> None:
    target = version_path(store, number)
    if copy is None:
        # An object store has no rename. A loader takes a folder for a model once it has the mark.
        for file in export_files(model):
            files.copy(model.path(f"{EXPORT}/{file.name}"), files.join(target, file.name))
        return
    try:
        os.rename(copy, target)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        if not is_served(store, number):  # else another process has repaired it
            remove_version(store, number)
            os.rename(copy, target)
    disk.sync_names([target, copy])
