"""The store's JSON documents. Each carries the number of its format."""

import json
from typing import Any, TypeVar

from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store import files

FORMAT = 1

D = TypeVar("D", bound=Frozen)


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
        raise HeadraceError(f"{path} is damaged. Delete it, then run again.") from None
    if version > FORMAT:
        raise HeadraceError(
            f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade Headrace."
        )
    return dict(body)


def read_as(kind: type[D], path: str) -> D | None:
    body = read_document(path)
    return None if body is None else kind.model_validate(body)
