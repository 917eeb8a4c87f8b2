"""Logs a run to MLflow, and keeps the alias `live` on the model that is served.

Each part first looks for what an earlier try logged, so a retry adds only what is missing.
"""

import os
import time
from typing import Any

import mlflow
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from pipeline_runtime.artifacts.run_record import RunRecord, RunResult
from pipeline_runtime.registry import releases
from pipeline_runtime.registry.exports import checked_export
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.tracking import Track
from pipeline_runtime.secrets import redact
from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files
from pipeline_runtime.store.fingerprint import digest, settings

_ALIAS = "live"
_RUN = "headrace.run"
_EXPORT = "headrace.export"
_LONGEST_VALUE = 500  # of a parameter, in older servers
# By its own defaults, the client would wait for a quarter of an hour.
_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
# What `mlflow.tensorflow.load_model` and `mlflow.pyfunc.load_model` need to open a SavedModel.
_FLAVORS = """flavors:
  python_function: {loader_module: mlflow.tensorflow}
  tensorflow:
    saved_model_dir: saved_model
    meta_graph_tags: [serve]
    signature_def_key: serving_default
"""


def _parameters(spec: Spec, result: RunResult) -> dict[str, str]:
    found = {"date": result.date, "window": spec.window, "features": ", ".join(spec.features)}
    for name in ("label", "split", "model", "training"):
        found |= {f"{name}.{key}": value for key, value in settings(getattr(spec, name)).items()}
    return {key: redact(str(value))[:_LONGEST_VALUE] for key, value in found.items()}


def _metrics(result: RunResult) -> dict[str, float]:
    found = {**result.metrics, "rows": dict(result.rows)}
    return {
        f"{part}_{name}": value
        for part, values in found.items()
        for name, value in values.items()
        if value is not None
    }


def _once(create: Any, name: str) -> None:
    try:
        create(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


class _Tracker:
    """The experiment and the registered model both have the pipeline's name."""

    def __init__(self, context: JobContext, uri: str) -> None:
        self._context, self._name = context, context.spec.name
        mlflow.set_tracking_uri(uri)  # the client's uploads take it from here
        self._client: Any = mlflow.MlflowClient(uri, uri)
        if self._client.get_experiment_by_name(self._name) is None:
            _once(self._client.create_experiment, self._name)
        self._experiment = self._client.get_experiment_by_name(self._name).experiment_id

    def _run(self, key: str, title: str, started: float) -> Any:
        found = self._client.search_runs([self._experiment], f"tags.`{_RUN}` = '{key}'")
        if found:
            return found[0]
        return self._client.create_run(self._experiment, int(started * 1000), {_RUN: key}, title)

    def _key(self, export: str) -> str:
        return digest(export.removeprefix(self._context.store.root))[:16]

    def _find_version(self, export: str) -> str | None:
        wanted = f"name = '{self._name}' and tags.`{_EXPORT}` = '{self._key(export)}'"
        return next((each.version for each in self._client.search_model_versions(wanted)), None)

    def _add_version(self, export: str, run: Any) -> str:
        client, key, run_id = self._client, self._key(export), run.info.run_id
        with checked_export(export, self._context.reporter.warn) as folder:
            client.log_artifacts(run_id, folder, f"model-{key}/saved_model")
        client.log_text(run_id, _FLAVORS, f"model-{key}/MLmodel")
        _once(client.create_registered_model, self._name)
        source = f"{run.info.artifact_uri}/model-{key}"
        return str(client.create_model_version(self._name, source, run_id, {_EXPORT: key}).version)

    def log(self, record: RunRecord, result: RunResult) -> None:
        client, request = self._client, record.request()
        run = self._run(record.id, str(result.date), request.started.timestamp())
        run_id, logged, now = run.info.run_id, run.data, int(time.time() * 1000)
        metrics, parameters = _metrics(result), _parameters(self._context.spec, result)
        client.log_batch(
            run_id,
            [Metric(k, v, now, 0) for k, v in metrics.items() if logged.metrics.get(k) != v],
            [Param(k, v) for k, v in parameters.items() if k not in logged.params],
        )
        client.set_tag(run_id, "headrace.status", result.status)
        client.log_text(run_id, request.spec_text, "spec.yaml")
        client.log_text(run_id, files.read_bytes(str(result.report)).decode(), "report.html")
        if result.model and result.status != "failed" and not self._find_version(result.model):
            self._add_version(result.model, run)
        client.set_terminated(run_id, "FAILED" if result.status == "failed" else "FINISHED")

    def follow_live_model(self) -> None:
        """Again if it changed meanwhile, since that change's own update may have come first."""
        store, followed = self._context.store, None
        while (last := releases.latest(store)) and last.number != followed:
            followed = last.number
            if not (served := releases.served_by(store, last)):
                return
            export = served.path("saved_model")
            if not (version := self._find_version(export)):  # new lookups, or MLflow was down
                title = f"{last.live.date} ({last.action})"
                run = self._run(f"export-{self._key(export)}", title, last.time.timestamp())
                version = self._add_version(export, run)
                self._client.set_terminated(run.info.run_id)
            self._client.set_registered_model_alias(self._name, _ALIAS, version)


def track(context: JobContext, job: Track) -> None:
    assert context.spec.tracking.mlflow
    os.environ.update(_SETTINGS | dict(os.environ))
    tracker = _Tracker(context, context.spec.tracking.mlflow.get_secret_value())
    record = RunRecord(context.store, job.run or "")
    if job.run and (result := record.result()):
        tracker.log(record, result)
    tracker.follow_live_model()
