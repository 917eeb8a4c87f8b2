"""Remembers who went on past a day's failed checks: STORE/NAME/overrides/DATE.json."""

import datetime as dt
from collections.abc import Iterable

from pipeline_runtime.artifacts.check import Finding
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_as
from pipeline_runtime.store.fingerprint import digest
from pipeline_runtime.store.store import Store


def data_digest(partition: Partition) -> str:
    return digest(sorted(file.digest for file in partition.files))


class Override(Frozen):
    date: dt.date
    actor: str
    run: str
    time: dt.datetime
    findings: tuple[Finding, ...]
    data: str | None = None  # the `data_digest` of what was accepted

    def accepts(self, partition: Partition, finding: Finding) -> bool:
        """A day that is delivered again must pass its checks, or be accepted again."""
        is_same = self.data in (None, data_digest(partition))
        return is_same and any(each.key == finding.key for each in self.findings)


def record(store: Store, override: Override) -> None:
    files.write_bytes(store.path("overrides", f"{override.date}.json"), encode_document(override))


def record_for_table(store: Store, table: str, override: Override) -> None:
    path = store.path("overrides", "tables", table, f"{override.date}.json")
    files.write_bytes(path, encode_document(override))


def of_table(store: Store, table: str, last: dt.date) -> list[Override]:
    """Those of a table's partitions up to this date, oldest first."""
    folder = store.path("overrides", "tables", table)
    names = (name for name in files.names(folder) if name.endswith(".json"))
    found = (read_as(Override, files.join(folder, name)) for name in sorted(names))
    return [each for each in found if each and each.date <= last]


def among(store: Store, days: Iterable[dt.date]) -> list[Override]:
    """The overrides of these days, oldest first."""
    names = set(files.names(store.path("overrides"))) & {f"{day}.json" for day in days}
    found = (read_as(Override, store.path("overrides", name)) for name in sorted(names))
    return [each for each in found if each]


def every(store: Store) -> list[Override]:
    """Oldest first."""
    names = sorted(name for name in files.names(store.path("overrides")) if name.endswith(".json"))
    found = (read_as(Override, store.path("overrides", name)) for name in names)
    return [each for each in found if each]
