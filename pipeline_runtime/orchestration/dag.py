"""A spec as a DAG. Building one reads the spec's file and nothing else."""

import datetime as dt
from typing import Any

from airflow.sdk import DAG, Asset, Param, chain

from pipeline_runtime.errors import SpecError
from pipeline_runtime.orchestration import description, pods
from pipeline_runtime.orchestration.operators import (
    AnnounceModel,
    PerformStep,
    ShowHold,
    WaitForData,
    WriteReport,
)
from pipeline_runtime.orchestration.specs import Location, dag_id, load_all, load_for_airflow
from pipeline_runtime.orchestration.timetable import DayBeforeTimetable
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.runner.steps.table import steps_of
from pipeline_runtime.spec import Spec

# Runs are safe side by side, and one that waits for its data must not hold up the rest.
_ACTIVE_RUNS = 4


def build_dag(spec: Location, **options: Any) -> DAG:
    """The DAG `headrace_<name>`. `options` go to Airflow's DAG: `default_args`, `tags`, ..."""
    return _build(load_for_airflow(spec), options)


def build_dags(*specs: Location, **options: Any) -> list[DAG]:
    """A DAG for each good spec in some files or folders. `check_specs` reports the rest."""
    return [_build(spec, options) for spec in load_all(specs)[0]]


def check_specs(*specs: Location) -> None:
    """Raise a SpecError that names every broken spec in some files or folders.

    Call it from a DAG file of its own. Airflow drops all the DAGs of a file that raises.
    """
    if faults := load_all(specs)[1]:
        raise SpecError("\n".join(faults))


def _params(spec: Spec) -> dict[str, Param]:
    steps = [step.name for step in steps_of(spec)]
    params = {
        "date": Param(
            None,
            type=["null", "string"],
            format="date",
            title="Date",
            description="The last day to read. Empty: yesterday. A backfill has its own dates.",
        ),
        "until": Param(
            steps[-1], type="string", enum=steps, title="Until", description="The last step."
        ),
        # It has no plain default, or a backfill that is sent the form's defaults would publish.
        "publish": Param(
            None,
            enum=[None, True, False],
            values_display={"null": "Yes, unless it is a backfill", "true": "Yes", "false": "No"},
            title="Publish",
            description="Offer the model to the gate. Otherwise it is only registered.",
        ),
        "force": Param(
            False,
            type="boolean",
            title="Force",
            description="Go on past data checks that fail. The override is recorded.",
        ),
    }
    if spec.score:
        description = "Replace the scores that were delivered for an old date."
        params["rescore"] = Param(False, type="boolean", title="Rescore", description=description)
    return params


def _asset(spec: Spec, what: str) -> Asset:
    return Asset(name=f"{dag_id(spec)}_{what}", uri=f"headrace://{spec.name}/{what}")


def _build(spec: Spec, options: dict[str, Any]) -> DAG:
    settings = spec.airflow
    default_args = {
        "owner": "headrace",
        "retries": settings.retries,
        "retry_delay": dt.timedelta(seconds=settings.retry_seconds),
        "retry_exponential_backoff": 2.0,
        "execution_timeout": dt.timedelta(hours=settings.timeout_hours),
    }
    arguments = {
        "description": description.headline(spec),
        "doc_md": description.page(spec),
        "tags": ["headrace"],
        "catchup": False,
        "max_active_runs": _ACTIVE_RUNS,
        **options,
        "default_args": {**default_args, **options.get("default_args", {})},
        "params": {**_params(spec), **options.get("params", {})},
    }
    timetable = DayBeforeTimetable(spec.schedule, spec.timezone)
    with DAG(dag_id(spec), schedule=timetable, **arguments) as dag:
        _add_tasks(spec)
    return dag


def _add_tasks(spec: Spec) -> None:
    described = description.tasks(spec)

    def named(task: str) -> dict[str, Any]:
        asked = spec.airflow.resources.get(task)
        pod = {"executor_config": pods.executor_config(asked)} if asked else {}
        return {"task_id": task, "spec_path": spec.path, "doc_md": described[task], **pod}

    def arguments(step: Step) -> dict[str, Any]:
        outlets = {"outlets": [_asset(spec, step.asset)]} if step.asset else {}
        return named(step.name) | outlets | step.task_options(spec)

    first, second, *rest = steps_of(spec)
    wait = WaitForData(**named("wait"), poke_interval=spec.airflow.poll_seconds)
    mapped = PerformStep.partial(**arguments(first), map_index_template="{{ task.label }}").expand(
        partitions=wait.output
    )
    # The first step is skipped when no partition needs it, and the run must then go on.
    later = [PerformStep(**arguments(second), trigger_rule="none_failed_min_one_success")]
    later += [PerformStep(**arguments(step)) for step in rest]
    announce = AnnounceModel(**named("announce"), outlets=[_asset(spec, "model")])
    report = WriteReport(**named("report"), trigger_rule="all_done")
    # A run takes its state from its last tasks. `report` succeeds after a failure, so it is
    # `announce` that passes the failure on.
    held = ShowHold(**named("held"), trigger_rule="none_failed_min_one_success")
    after = [step.publishes for step in (second, *rest)].index(True) + 1
    chain(mapped, *later[:after], [report, announce, held])
    # A new model is announced even if scoring fails, so that failure is passed on by `held`.
    if later[after:]:
        chain(*later[after - 1 :], [report, held])
    wait >> later[0]
