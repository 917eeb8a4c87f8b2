"""Old days whose raw data has expired. The typed rows in the store stand in for it.

Without them, history would shrink and `refit_every` would refit each time that a file was removed.
"""

import datetime as dt
from collections.abc import Iterable

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.rows import plan_rows
from pipeline_runtime.sources.connectors import Connector
from pipeline_runtime.store.documents import as_json


def with_expired(
    connector: Connector,
    found: dict[dt.date, Partition],
    old_days: Iterable[dt.date],
    table: str | None = None,
) -> dict[dt.date, Partition]:
    """Remembers the days that were found, and adds those of `old_days` that once were."""
    memo, found = connector.memo, dict(found)
    for day, partition in found.items():
        if memo.recall(topic := ["partition", table, str(day)]) != as_json(partition):
            memo.keep(topic, as_json(partition))
    for day in (each for each in old_days if each not in found):
        if memo.store and (known := memo.recall(["partition", table, str(day)])):
            partition = Partition.model_validate(known)
            if memo.store.has(plan_rows(connector.reading, partition)):
                found[day] = partition
    return found
