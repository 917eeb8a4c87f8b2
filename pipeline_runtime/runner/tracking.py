"""Tells MLflow of a run, and of the live model. A tracker that is down only gives a warning."""

from pipeline_runtime.runner.processes.children import call_once
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import describe
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store


class Track(Job[None]):
    """In a child, since MLflow's client prints its URI and takes its settings from variables."""

    child = "verify"
    function = "pipeline_runtime.runner.mlflow_client:track"

    run: str | None  # without one, only the alias is moved


def track(spec: Spec, store: Store, reporter: Reporter, run: str | None = None) -> None:
    if not spec.tracking.mlflow:
        return
    try:
        call_once(spec, store, reporter, Track(run=run))
    except Exception as error:
        reporter.warn(
            f"MLflow was not updated, so its alias `live` may be behind until the next run. "
            f"{describe(error)}"
        )
