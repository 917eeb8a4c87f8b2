"""Packs the running release, for runners whose workers don't have it installed."""

import functools
import importlib.metadata
import importlib.resources
import io
import os
import tarfile
import tempfile

from pipeline_runtime.version import __version__

_PACKAGES = ("pipeline_runtime", "beam_jobs", "training")
_WORKER_EXTRAS = ("beam", "s3", "postgres")
_PROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "headrace"
version = "{version}"
dependencies = {dependencies}

[tool.hatch.build.targets.wheel]
packages = {packages}
"""


def _dependencies() -> list[str]:
    """What a worker needs, at the versions that are installed here."""
    from packaging.requirements import Requirement

    pinned = set()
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


def write_package(folder: str) -> str:
    """A source distribution of the code that is running, however that was installed."""
    root = f"headrace-{__version__}"
    path = os.path.join(folder, f"{root}.tar.gz")
    project = _PROJECT.format(
        version=__version__, dependencies=_dependencies(), packages=list(_PACKAGES)
    ).encode()
    with tarfile.open(path, "w:gz") as archive:
        for package in _PACKAGES:
            archive.add(
                str(importlib.resources.files(package)),
                f"{root}/{package}",
                filter=lambda member: None if "__pycache__" in member.name else member,
            )
        member = tarfile.TarInfo(f"{root}/pyproject.toml")
        member.size = len(project)
        archive.addfile(member, io.BytesIO(project))
    return path


@functools.cache
def flags() -> tuple[str, ...]:
    return (f"--extra_package={write_package(tempfile.mkdtemp(prefix='headrace-'))}",)
