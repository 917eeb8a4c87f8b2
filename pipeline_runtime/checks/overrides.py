"""Remembers the days that failed their checks, and who went on past them.

STORE/NAME/stopped/DATE.json      the data that was refused
STORE/NAME/overrides/DATE.json    who accepted it
"""

import datetime as dt
from collections.abc import Iterable, Sequence

from pipeline_runtime.artifacts.check import Finding
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.planning.plan import Ingest
from pipeline_runtime.runs.record import StepFacts
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_document
from pipeline_runtime.store.store import Store


class Override(Frozen):
    date: dt.date
    actor: str
    run: str
    time: dt.datetime
    findings: tuple[Finding, ...]


class CheckFacts(StepFacts):
    step = "check"

    check: str  # the artifact with the findings for the run's own day
    override: Override | None = None


def record(store: Store, override: Override) -> None:
    body = encode_document(override)
    files.write_bytes(store.path("overrides", f"{override.date}.json"), body)


def among(store: Store, days: Iterable[dt.date]) -> list[Override]:
    """The overrides of these days, oldest first."""
    names = set(files.names(store.path("overrides"))) & {f"{day}.json" for day in days}
    return [
        Override.model_validate(read_document(store.path("overrides", name)))
        for name in sorted(names)
    ]


def record_stop(store: Store, day: Ingest, findings: Sequence[Finding]) -> None:
    """No findings clear the day."""
    path = store.path("stopped", f"{day.key}.json")
    if findings:
        body = {"rows": day.rows.fingerprint, "message": findings[0].message}
        files.write_bytes(path, encode_document(body))
    elif files.exists(path):
        files.remove(path)


def still_stopped(store: Store, days: Iterable[Ingest]) -> dict[str, str]:
    """Why each of these days failed, if it has been neither fixed nor accepted since."""
    names, found = set(files.names(store.path("stopped"))), {}
    for day in (each for each in days if f"{each.key}.json" in names):
        stop = read_document(store.path("stopped", f"{day.key}.json"))
        if stop and stop["rows"] == day.rows.fingerprint:
            found[day.key] = stop["message"]
    return found
