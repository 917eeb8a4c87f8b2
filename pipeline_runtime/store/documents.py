"""The store's JSON documents. Each carries the number of its format."""

import datetime as dt
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from pydantic import ValidationError

from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store import files

FORMAT = 1
_READERS = 16

D = TypeVar("D", bound=Frozen)


class DamagedDocument(HeadraceError):
    artifact: tuple[str, str] | None = None  # if it is a manifest: the kind and the fingerprint

    def __init__(self, path: str) -> None:
        super().__init__(
            f"{path} is damaged. Restore it from a backup, or delete it, then run again."
        )
        self.path = path


def as_json(value: Frozen) -> dict[str, Any]:
    """The value's fields under their stored names. NaN and infinity are kept."""
    return dict(json.loads(value.model_dump_json(by_alias=True)))


def encode_document(body: Frozen | dict[str, Any], *, indent: int | None = 1) -> bytes:
    fields = as_json(body) if isinstance(body, Frozen) else body
    return json.dumps({"format": FORMAT, **fields}, indent=indent).encode()


def read_document(path: str) -> dict[str, Any] | None:
    """What `encode_document` was given, or None if there is no such file."""
    try:
        body = json.loads(files.read_bytes(path))
        version = int(body.pop("format"))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DamagedDocument(path) from None
    if version > FORMAT:
        raise HeadraceError(
            f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade Headrace."
        )
    return dict(body)


def read_as(kind: type[D], path: str) -> D | None:
    body = read_document(path)
    try:
        return None if body is None else kind.model_validate(body)
    except ValidationError:
        raise DamagedDocument(path) from None


def read_cached(path: str) -> dict[str, Any] | None:
    """For a document that the next run writes again: a damaged one counts as absent."""
    try:
        return read_document(path)
    except DamagedDocument:
        return None


def read_all(kind: type[D], paths: Sequence[str]) -> list[D | None]:
    """Many small documents, for a view that is of use without some: None if absent or damaged."""

    def read(path: str) -> D | None:
        try:
            return read_as(kind, path)
        except DamagedDocument:
            return None

    if all(map(files.is_local, paths)):
        return [read(path) for path in paths]
    with ThreadPoolExecutor(_READERS) as pool:
        return list(pool.map(read, paths))


def read_days(
    kind: type[D], folder: str, last: int | None, up_to: dt.date = dt.date.max
) -> list[D]:
    """The `last` of a folder's DATE.json documents, newest first."""
    names = [n for n in files.names(folder) if n.endswith(".json") and n <= f"{up_to}.json"]
    return [*filter(None, read_all(kind, [files.join(folder, n) for n in names[::-1][:last]]))]
