"""The doctor's checks. Each interpreter is asked through the very child process that a run uses."""

import contextlib
import datetime as dt
import functools
import os
import uuid
from collections.abc import Callable, Iterator

from pipeline_runtime.cli.doctor.findings import (
    Finding,
    InspectBeam,
    InspectGpu,
    InspectPackages,
    InspectTrain,
    InspectVerify,
)
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.secrets import redact
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.spec import Spec, parse_spec
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store import files, remote
from pipeline_runtime.store.store import Store
from pipeline_runtime.version import __version__

# Children take their interpreter and device from a spec. This one leaves both at their defaults.
_NO_SPEC = """
name: doctor
source: {path: none.csv}
columns: {x: float, y: float}
features: {x: {op: zscore}}
label: {column: y, task: regression}
"""


def _attempt(check: str, fix: str, find: Callable[[], list[Finding]]) -> list[Finding]:
    """`fix` is for errors that are not ours, and so name none."""
    try:
        with remote.without_retries():
            return find()
    except HeadraceError as error:
        message = str(error)
    except Exception as error:
        message = f"{type(error).__name__}: {str(error).rstrip('.')}. {fix}"
    return [Finding(check=check, status="failed", message=redact(message))]


def _try_store(store: Store) -> list[Finding]:
    path = store.path("scratch", f"doctor-{uuid.uuid4().hex[:12]}")
    try:
        outcome = (files.create(path, b"1"), files.create(path, b"2"), files.read_bytes(path))
    finally:
        with contextlib.suppress(Exception):  # gc clears what is left
            files.remove(path)
    if outcome != (True, False, b"1"):
        raise HeadraceError(
            f"{store.root} let a conditional write replace a file, so two runs could overwrite "
            "each other's work. Use a server that honours `If-None-Match`."
        )
    message = f"{store.root} takes a write, and refuses a second one to the same name."
    return [Finding(check="store", status="ok", message=message)]


def _try_source(spec: Spec) -> list[Finding]:
    source = connect(ReadOptions.of(spec))
    latest = source.peek(None)
    if lack := source.lacks(latest.date or dt.date.today()):
        message = f"It answers, but {lack}. If that is not expected, check `source`."
        return [Finding(check="source", status="warning", message=message)]
    message = f"It answers, with data for {latest.date}." if latest.date else "It answers."
    return [Finding(check="source", status="ok", message=message)]


def _package_jobs(spec: Spec, store: str) -> Iterator[InspectPackages]:
    def extras(*paths: str | None) -> tuple[str, ...]:
        found = (remote.STORE_EXTRAS.get(remote.scheme(path or "")) for path in paths)
        return tuple(sorted({extra for extra in found if extra}))

    cluster = ("dask",) if "dask" in spec.beam.runner.lower() else ()
    yield InspectBeam(
        name="beam",
        release=__version__,
        extras=("beam", *cluster, *extras(store, spec.source.path)),
        modules=("apache_beam", "tensorflow", "tensorflow_transform"),
    )
    needed = ("train", *extras(store))
    modules = ("tensorflow", "keras")
    yield InspectTrain(name="train", release=__version__, extras=needed, modules=modules)
    if spec.interpreters.verify:
        yield InspectVerify(name="verify", release=__version__, extras=needed, modules=modules[:1])


def _ask(children: Children, context: JobContext, job: InspectPackages) -> Finding:
    try:
        return children.call(context, job)
    except HeadraceError as error:
        cause = str(error).removesuffix(" Finished work is kept; run again.")
        fix = f"That Python needs Headrace {__version__}, with the extra [{job.extras[0]}]."
        return Finding(check=job.name, status="failed", message=f"{cause} {fix}")


def examine(spec: Spec | None, store: str | None, children: Children) -> Iterator[Finding]:
    """Without a spec: this Python, the GPU, and the store if one is named."""
    given = spec or parse_spec(_NO_SPEC, os.path.abspath("doctor.yaml"))
    root = store or os.environ.get("HEADRACE_STORE") or (spec.store if spec else "")
    context = JobContext(given, Store(given.folder), Reporter())  # these jobs open no store
    for job in _package_jobs(given, root):
        yield (found := _ask(children, context, job))
        if job.child == "train" and found.status == "ok":
            yield from _attempt("gpu", "", functools.partial(children.call, context, InspectGpu()))
    if root:
        fix = "Check `store`, and that this user may write there."
        yield from _attempt("store", fix, lambda: _try_store(given.open_store(store)))
    if spec:
        fix = "Check `source`, and this machine's credentials for it."
        yield from _attempt("source", fix, functools.partial(_try_source, spec))
        if warning := spec.airflow.warning:
            yield Finding(check="airflow", status="warning", message=warning)
