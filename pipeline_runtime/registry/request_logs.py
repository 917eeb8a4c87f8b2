"""Where a server's sampled requests lie: STORE/NAME/requests/DATE/*.parquet."""

import datetime as dt
import re
import uuid

from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store

OWN_COLUMNS = (
    "requested_at",
    "model",
    "version",
    "share",
    "prediction",
    "probability",
    "quantiles",
)
_FOLDER = "requests"


def column_name(name: str) -> str:
    """What a request's column or key is called in the log."""
    return f"request.{name}" if name in OWN_COLUMNS else name


def folder(store: Store, day: dt.date) -> str:
    return store.path(_FOLDER, str(day))


def days(store: Store) -> list[dt.date]:
    names = files.names(store.path(_FOLDER))
    return [dt.date.fromisoformat(n) for n in names if re.fullmatch(r"\d{4}-\d\d-\d\d", n)]


def paths(store: Store, day: dt.date) -> list[str]:
    names = files.names(folder(store, day))
    return [files.join(folder(store, day), name) for name in names if name.endswith(".parquet")]


def new_path(store: Store, time: dt.datetime) -> str:
    """Several servers may share a store."""
    return files.join(folder(store, time.date()), f"{time:%H%M%S}-{uuid.uuid4().hex[:8]}.parquet")
