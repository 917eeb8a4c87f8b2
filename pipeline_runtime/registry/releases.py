"""The history of the live model: numbered changes, each made by one conditional write.

    STORE/NAME/registry/history/00000007.json

Two writers that saw the same last change want the same number, and only one gets it. A change
holds the whole state after it, so the newest file alone says what is live.
"""

import datetime as dt
import uuid
from typing import Literal

from pipeline_runtime.artifacts.export import EXPORT
from pipeline_runtime.artifacts.model import MODEL, ModelArtifact
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_all, read_as
from pipeline_runtime.store.store import Artifact, Store

Action = Literal["publish", "promote", "rollback", "refresh"]  # the last changes only the lookups

_REMEMBERED = 100  # how far back rollbacks and warm starts reach


class Release(Frozen):
    """A model, and the date of the data that it stands for."""

    model: str
    date: dt.date


class Change(Frozen):
    number: int  # also the version in the serving folder
    action: Action
    live: Release
    replaced: str | None
    earlier: tuple[Release, ...]  # what rollbacks return to, the next one first
    withdrawn: tuple[str, ...]  # rolled back, and not promoted since
    actor: str
    reason: str
    run: str | None
    time: dt.datetime
    token: str  # makes the bytes of racing writers differ
    attempt: str | None = None  # the model's; training it again gives other weights
    export: str | None = None  # what is served, where the model has lookups


def _path(store: Store, number: int) -> str:
    return store.path("registry", "history", f"{number:08d}.json")


def _numbers(store: Store) -> list[int]:
    stems = (name.removesuffix(".json") for name in files.names(store.path("registry", "history")))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def find(store: Store, number: int) -> Change | None:
    return read_as(Change, _path(store, number))


def latest(store: Store) -> Change | None:
    numbers = _numbers(store)
    return find(store, numbers[-1]) if numbers else None


def changes(store: Store) -> list[Change]:
    """Oldest first."""
    return [*filter(None, read_all(Change, [_path(store, n) for n in _numbers(store)]))]


def live_before(store: Store, day: dt.date) -> str | None:
    """The last model to have been live that was made before this day, and so has not seen it."""
    found = (find(store, number) for number in reversed(_numbers(store)))
    return next((each.live.model for each in found if each and each.live.date < day), None)


def model_of(store: Store, change: Change) -> ModelArtifact | None:
    """What the change made live. None if that has been removed, or trained again since."""
    model = store.find(MODEL, change.live.model)
    return model if model and change.attempt in (None, model.manifest.attempt) else None


def served_by(store: Store, change: Change) -> Artifact | None:
    """The artifact of which the change's serving version is a copy."""
    return store.find(EXPORT, change.export) if change.export else model_of(store, change)


def decision_behind(store: Store, change: Change) -> Change:
    """The change that made this one's model live."""
    while change.action == "refresh" and (before := find(store, change.number - 1)):
        change = before
    return change


def following(
    last: Change | None,
    action: Action,
    release: Release,
    *,
    actor: str,
    reason: str,
    run: str | None = None,
) -> Change:
    """The change that makes `release` live after `last`. Nothing is written."""
    line = [last.live, *last.earlier] if last else []
    withdrawn = list(last.withdrawn) if last else []
    if action == "rollback":
        at = [each.model for each in line].index(release.model)
        withdrawn += [each.model for each in line[:at]]
        line = line[at:]
    return Change(
        number=last.number + 1 if last else 1,
        action=action,
        live=release,
        replaced=last.live.model if last and action != "refresh" else None,
        earlier=tuple(each for each in line if each.model != release.model)[:_REMEMBERED],
        withdrawn=tuple(each for each in withdrawn if each != release.model),
        actor=actor,
        reason=reason,
        run=run,
        time=dt.datetime.now(dt.UTC),
        token=uuid.uuid4().hex,
    )


def append(store: Store, change: Change) -> bool:
    """Record the change, unless another has taken its number."""
    return files.create(_path(store, change.number), encode_document(change))
