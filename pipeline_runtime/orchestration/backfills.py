"""Finds the end of an Airflow backfill, whose runs know nothing of each other.

Each run that ends leaves a note at STORE/NAME/backfill/DATE.json. A backfill's runs are
consecutive, so it has ended when none next to a note is still to come. That may be a nightly
run, so those look for notes too.
"""

import datetime as dt
from collections.abc import Callable

from pipeline_runtime.monitoring.status.alerts import Backfilled
from pipeline_runtime.runner.announce import after_backfill
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_all
from pipeline_runtime.store.store import Store


def conclude(
    spec: Spec,
    store: Store,
    date: dt.date,
    own: Backfilled | None,
    is_pending: Callable[[set[dt.date]], bool],
    reporter: Reporter,
) -> None:
    """The last run to end sends the summary. `is_pending` is given the dates that have ended."""
    if own:
        files.write_bytes(store.path("backfill", f"{date}.json"), encode_document(own))
    names = [name for name in files.names(store.path("backfill")) if name.endswith(".json")]
    ended = {dt.date.fromisoformat(name.removesuffix(".json")) for name in names} | {date}
    if not names or is_pending(ended):
        return
    paths = [store.path("backfill", name) for name in names]
    if all(found := read_all(Backfilled, paths)):  # else a run that ended beside it has sent it
        after_backfill(spec, store, [*filter(None, found)], reporter)
    for path in paths:
        files.remove(path)
