"""The freeze: while it is on, runs hold their models. A person can still promote or roll back.

STORE/NAME/registry/freezes/00000003.json    each freeze and unfreeze; the newest is in force
"""

import datetime as dt

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.secrets import redact
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_as
from pipeline_runtime.store.store import Store


class Freeze(Frozen):
    number: int
    frozen: bool  # false for an unfreeze
    actor: str
    reason: str
    time: dt.datetime

    @property
    def words(self) -> str:
        why = f": {self.reason.rstrip('.')}" if self.reason else ""
        return f"{self.actor} froze the live model on {self.time:%Y-%m-%d}{why}."


def _newest(store: Store) -> Freeze | None:
    folder = store.path("registry", "freezes")
    names = [name for name in files.names(folder) if name.endswith(".json")]
    return read_as(Freeze, files.join(folder, names[-1])) if names else None


def current(store: Store) -> Freeze | None:
    newest = _newest(store)
    return newest if newest and newest.frozen else None


def set_frozen(store: Store, frozen: bool, *, actor: str, reason: str) -> bool:
    """False if it was so already."""
    while True:
        last = _newest(store)
        if bool(last and last.frozen) == frozen:
            return False
        entry = Freeze(
            number=last.number + 1 if last else 1,
            frozen=frozen,
            actor=actor,
            reason=redact(reason),
            time=dt.datetime.now(dt.UTC),
        )
        path = store.path("registry", "freezes", f"{entry.number:08d}.json")
        if files.create(path, encode_document(entry)):
            return True
