"""Records who went on past a failed check: STORE/NAME/overrides/DATE.json."""

import datetime as dt
from collections.abc import Iterable

from pipeline_runtime.checks.findings import Finding
from pipeline_runtime.core import files
from pipeline_runtime.core.frozen import Frozen
from pipeline_runtime.core.store import Store, encode_document, read_document


class Override(Frozen):
    date: dt.date
    actor: str
    run: str
    time: dt.datetime
    findings: tuple[Finding, ...]


def record(store: Store, override: Override) -> None:
    body = encode_document(override.model_dump(mode="json"))
    files.write_bytes(store.path("overrides", f"{override.date}.json"), body)


def among(store: Store, days: Iterable[dt.date]) -> list[Override]:
    """The overrides of these days, oldest first."""
    names = set(files.names(store.path("overrides"))) & {f"{day}.json" for day in days}
    return [
        Override.model_validate(read_document(store.path("overrides", name)))
        for name in sorted(names)
    ]
