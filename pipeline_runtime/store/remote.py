"""URIs, through fsspec: which schemes do what, and the one policy for trying again."""

import contextlib
import datetime as dt
import email.utils
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

import tenacity

from pipeline_runtime.errors import SpecError
from pipeline_runtime.secrets import masked_settings, redact

T = TypeVar("T")

# The schemes whose `pipe_file(mode="create")` is one conditional request, with the extra of each.
# fsspec's other file systems look first and write afterwards, so two runs could both win.
STORE_EXTRAS = {
    **dict.fromkeys(("s3", "s3a"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gcs"),
    **dict.fromkeys(("az", "abfs", "abfss"), "azure"),
}
WEB = ("http", "https")
PATIENCE_SECONDS = 60.0  # enough to outlast a restart of the server
_LEAST_TRIES = 2  # for a transfer that takes longer than that
_LASTING = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError)
_retrying = ContextVar("retrying", default=True)


def scheme(uri: str) -> str:
    return uri.partition("://")[0]


def require_atomic_create(uri: str) -> None:
    if scheme(uri) not in (*STORE_EXTRAS, "memory"):
        raise SpecError(
            f"A store can't be on {scheme(uri)}://, which has no atomic create: two runs could "
            "overwrite each other's work. Set `store` to a folder, or to s3://, gs:// or az://."
        )


@dataclass(frozen=True)
class Location:
    """A URI's file system, and its path there. fsspec's own paths leave out the host."""

    system: Any
    path: str
    _root: str
    _inner_root: str

    def uri(self, path: str) -> str:
        """The URI of another path on the same host."""
        return self._root + path.removeprefix(self._inner_root)


def locate(uri: str) -> Location:
    import fsspec

    host, slash, below = uri.partition("://")[2].partition("/")
    root = f"{scheme(uri)}://{host}/"
    options = {"use_listings_cache": False} if scheme(uri) != "memory" else {}
    try:
        if urlsplit(root).password:
            raise SpecError(
                f"{redact(root)} holds a password, which would be stored with each file's path. "
                "Give it in fsspec's settings instead, such as FSSPEC_FTP_PASSWORD."
            )
        if scheme(uri) in WEB and masked_settings(uri) != uri:
            raise SpecError(
                f"{redact(uri)} holds a secret, which would be stored with the file's path. "
                "Download the file, or give the secret as a header in fsspec's settings."
            )
        system, probe = fsspec.url_to_fs(f"{root}_", **options)
    except (ImportError, ValueError) as error:
        extra = STORE_EXTRAS.get(scheme(uri)) if isinstance(error, ImportError) else None
        fix = f"Install Headrace's `{extra}` extra." if extra else str(error)
        raise SpecError(f"Can't open {scheme(uri)}:// paths. {fix}") from None
    inner = probe.removesuffix("_")
    return Location(system, inner + below if slash else inner.rstrip("/") or "/", root, inner)


def modified(info: dict[str, Any]) -> float:
    """When a file last changed, in epoch seconds, from what each file system calls that.

    A file with no date counts as just changed, so it is hashed again and never collected.
    """
    for key in ("LastModified", "last_modified", "mtime", "created"):  # S3, Azure, GCS and most
        if when := info.get(key):
            return when.timestamp() if isinstance(when, dt.datetime) else float(when)
    if when := info.get("Last-Modified"):  # HTTP
        with contextlib.suppress(ValueError):
            return email.utils.parsedate_to_datetime(when).timestamp()
    if when := info.get("modify"):  # FTP
        with contextlib.suppress(ValueError):
            return dt.datetime.strptime(f"{when[:14]}Z", "%Y%m%d%H%M%S%z").timestamp()
    return time.time()


def _is_passing(status: int) -> bool:
    return status >= 500 or status in (408, 429)


def _is_transient(error: BaseException) -> bool:
    library = type(error).__module__.split(".")[0]
    if library in ("botocore", "aiobotocore", "aiohttp"):
        status = getattr(error, "status", 500)
        return "Credential" not in type(error).__name__ and _is_passing(status)
    return isinstance(error, OSError) and not isinstance(error, _LASTING)


def _as_os_error(uri: str, error: BaseException) -> OSError | None:
    """adlfs and gcsfs raise errors of their own, which callers would not know."""
    if isinstance(error, RuntimeError) and error.__cause__:  # how adlfs' `rm` wraps any failure
        error = error.__cause__
    message = redact(f"{uri}: {error}".splitlines()[0])
    if type(error) is OSError and str(error).startswith("Forbidden"):  # a 403 from gcsfs
        return PermissionError(message)
    if type(error).__module__.split(".")[0] not in ("azure", "gcsfs"):
        return None
    status = int(getattr(error, "status_code", None) or getattr(error, "code", None) or 500)
    if status == 404:
        return FileNotFoundError(message)
    return (ConnectionError if _is_passing(status) else PermissionError)(message)


@contextlib.contextmanager
def without_retries() -> Iterator[None]:
    token = _retrying.set(False)
    try:
        yield
    finally:
        _retrying.reset(token)


def call(uri: str, action: Callable[[Location], T]) -> T:
    """Act on a URI, and retry after transient errors. Of nested calls, only the outermost does."""

    def attempt() -> T:
        try:
            return action(locate(uri))
        except FileNotFoundError as error:
            # fsspec reports every HTTP failure as a missing file, which a run might skip.
            cause = error.__cause__
            if scheme(uri) in WEB and cause and getattr(cause, "status", 0) not in (404, 410):
                kind = ConnectionError if _is_transient(cause) else PermissionError
                raise kind(f"{uri}: {cause}") from None
            raise
        except Exception as error:
            if known := _as_os_error(uri, error):
                raise known from None
            raise

    if not _retrying.get():
        return attempt()
    policy = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        wait=tenacity.wait_exponential(multiplier=0.5, max=PATIENCE_SECONDS / 6),
        stop=tenacity.stop_after_delay(PATIENCE_SECONDS)
        & tenacity.stop_after_attempt(_LEAST_TRIES),
        reraise=True,
    )
    with without_retries():
        return policy(attempt)
