"""Runs in a child: whether its interpreter has what its steps need."""

import importlib
import importlib.metadata
import platform
import sys
from collections.abc import Iterator

from pipeline_runtime.cli.doctor.findings import Finding, InspectPackages
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.version import __version__


def _unmet(extras: tuple[str, ...]) -> Iterator[str]:
    from packaging.requirements import Requirement

    for needed in map(Requirement, importlib.metadata.requires("headrace") or ()):
        if needed.marker is None or any(needed.marker.evaluate({"extra": e}) for e in extras):
            try:
                version = importlib.metadata.version(needed.name)
            except importlib.metadata.PackageNotFoundError:
                yield f"{needed.name} is missing"
                continue
            if not needed.specifier.contains(version, prereleases=True):
                yield f"{needed.name} is {version}, not {needed.specifier}"


def inspect(context: JobContext, job: InspectPackages) -> Finding:
    python = f"{sys.executable} (Python {platform.python_version()})"
    faults, loaded = [], []
    if job.release != __version__:
        faults.append(f"Headrace is {__version__}, not {job.release}")
    try:
        faults += _unmet(job.extras)
        loaded = [f"{name} {importlib.import_module(name).__version__}" for name in job.modules]
    except Exception as error:  # a broken install can raise anything
        faults.append(f"an import failed with {type(error).__name__}: {error}")
    if not faults:
        return Finding(check=job.name, status="ok", message=f"{python}: {', '.join(loaded)}.")
    fix = f"Install Headrace {job.release} there, with the extras [{','.join(job.extras)}]."
    return Finding(check=job.name, status="failed", message=f"{python}: {'; '.join(faults)}. {fix}")
