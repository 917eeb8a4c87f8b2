"""Packs the running release, for runners whose workers don't have it installed."""

import base64
import contextlib
import functools
import hashlib
import importlib.metadata
import importlib.resources
import os
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files, remote
from pipeline_runtime.version import __version__

_PACKAGES = ("pipeline_runtime", "beam_jobs", "training")
# Whichever of these are installed here, since `predict` reads paths that no spec names.
_WORKER_EXTRAS = ("beam", "s3", "gcs", "azure", "postgres", "delta", "iceberg")
# What fsspec's own file systems import.
_CLIENTS = {"http": "aiohttp", "https": "aiohttp", "sftp": "paramiko", "ssh": "paramiko"}
_WHEEL = "Wheel-Version: 1.0\nGenerator: headrace\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def _modules(value: Any) -> Iterator[str]:
    """The file systems and database drivers that the URIs in a part of a spec need."""
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _modules(each)
    elif isinstance(value, SecretStr):
        import sqlalchemy as sa

        # The reader reports a URL that is wrong, or a driver that is missing.
        with contextlib.suppress(sa.exc.SQLAlchemyError, ValueError, ImportError):
            dialect = sa.make_url(value.get_secret_value()).get_dialect()
            yield from (dialect.__module__, dialect.import_dbapi().__name__)
    elif isinstance(value, str) and not files.is_local(value):
        from fsspec.registry import known_implementations

        scheme = remote.scheme(value)
        yield _CLIENTS.get(scheme) or known_implementations.get(scheme, {}).get("class", "")


def modules_for(spec: Spec, store: str) -> frozenset[str]:
    return frozenset(name.partition(".")[0] for name in _modules([spec.model_dump(), store]))


def _dependencies(modules: frozenset[str]) -> list[str]:
    """What a worker needs, at the versions that are installed here."""
    from packaging.requirements import Requirement

    providers = importlib.metadata.packages_distributions()
    names = {name for module in modules for name in providers.get(module, ())}
    pinned = {f"{name.lower()}=={importlib.metadata.version(name)}" for name in names}
    for requirement in map(Requirement, importlib.metadata.requires("headrace") or ()):
        marker = requirement.marker
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in _WORKER_EXTRAS):
            try:
                version = importlib.metadata.version(requirement.name)
            except importlib.metadata.PackageNotFoundError:
                continue
            extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
            pinned.add(f"{requirement.name}{extras}=={version}")
    return sorted(pinned)


def _record(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def write_package(folder: str, modules: frozenset[str] = frozenset()) -> str:
    """A wheel of the code that is running, however that was installed.

    Beam's workers install without build isolation, so they could not build a source package.
    """
    stem, members = f"headrace-{__version__}", {}
    for package in _PACKAGES:
        root = Path(str(importlib.resources.files(package)))
        for file in sorted(root.rglob("*")):
            if file.is_file() and file.parent.name != "__pycache__":
                members[file.relative_to(root.parent).as_posix()] = file.read_bytes()
    metadata = ["Metadata-Version: 2.1", "Name: headrace", f"Version: {__version__}"]
    metadata += [f"Requires-Dist: {each}" for each in _dependencies(modules)]
    members[f"{stem}.dist-info/METADATA"] = "".join(f"{line}\n" for line in metadata).encode()
    members[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record, path = f"{stem}.dist-info/RECORD", os.path.join(folder, f"{stem}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in members.items():
            wheel.writestr(name, data)
        wheel.writestr(
            record, "".join(_record(*each) for each in members.items()) + f"{record},,\n"
        )
    return path


@functools.cache
def flag(modules: frozenset[str]) -> str:
    return f"--extra_package={write_package(tempfile.mkdtemp(prefix='headrace-'), modules)}"
