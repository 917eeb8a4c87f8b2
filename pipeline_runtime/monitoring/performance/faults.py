"""Why the last run could not monitor, at STORE/NAME/monitoring/fault/newest.json.

Monitoring never fails a run. Without this, a model that nobody measures would seem to be well.
"""

import datetime as dt

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_all
from pipeline_runtime.store.store import Store


class MonitoringFault(Frozen):
    since: dt.date
    run: str
    reason: str


def _path(store: Store) -> str:
    return store.path("monitoring", "fault", "newest.json")


def current(store: Store) -> MonitoringFault | None:
    (found,) = read_all(MonitoringFault, [_path(store)])
    return found


def record(store: Store, date: dt.date, run: str, reason: str | None) -> None:
    """No `reason` ends it."""
    last = current(store)
    if reason:
        fault = MonitoringFault(since=last.since if last else date, run=run, reason=reason)
        files.write_bytes(_path(store), encode_document(fault))
    elif last:
        files.remove(_path(store))
