"""The DAG's tasks. Each reads Airflow's context, and passes plain values on to `tasks`."""

import contextlib
import datetime as dt
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, BaseSensorOperator, Context, PokeReturnValue
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, AirflowTaskTimeout

from pipeline_runtime.artifacts.run_record import RunOptions, RunRecord, StepRecord, run_id_for
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.monitoring.status.airflow_wording import in_params
from pipeline_runtime.monitoring.status.alerts import Backfilled
from pipeline_runtime.orchestration import backfills, nights, tasks
from pipeline_runtime.orchestration.report_link import REPORT_KEY, DashboardLink, ReportLink
from pipeline_runtime.orchestration.specs import load_for_airflow
from pipeline_runtime.orchestration.task_log import TaskLog
from pipeline_runtime.registry.entries import PublishFacts
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.runner.announce import after_run
from pipeline_runtime.runner.execute import perform
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.start import reporting_absent_data
from pipeline_runtime.runner.steps.table import STEPS, steps_of
from pipeline_runtime.secrets import redact
from pipeline_runtime.spec import Spec

if TYPE_CHECKING:
    from pipeline_runtime.runner.run import Run

_NEVER = dt.timedelta(days=3650)


@contextlib.contextmanager
def _airflow_outcomes(log: Any) -> Iterator[TaskLog]:
    """Turn our errors into Airflow's. Any other is retried."""
    reporter = TaskLog(log)
    try:
        yield reporter
    except tasks.NothingToDo as reason:
        raise AirflowSkipException(redact(str(reason))) from None
    except (SpecError, DataError) as error:
        message = in_params(redact(str(error)))
        log.error("%s", "\n".join([message, *map(redact, getattr(error, "__notes__", ()))]))
        raise AirflowFailException(
            f"{message}\nA retry can't help. Fix the cause, then clear the run from `wait`."
        ) from None
    except Exception:
        reporter.show_noise()
        raise


def _run_type(context: Context) -> str:
    kind = context["dag_run"].run_type
    return str(getattr(kind, "value", kind))


def _actor(context: Context) -> str:
    who = context["dag_run"].triggering_user_name or "scheduler"
    return f"{who} (Airflow, {_run_type(context)})"


def _options(context: Context, timezone: str) -> RunOptions:
    dag_run, params, kind = context["dag_run"], context["params"], _run_type(context)
    date = nights.run_date(
        automated=kind in ("scheduled", "backfill"),
        given=params["date"],
        logical_date=dag_run.logical_date,
        run_after=dag_run.run_after,
        timezone=timezone,
    )
    backfill = kind == "backfill"
    return RunOptions(
        date=date,
        until=params["until"],
        publish=not backfill if params["publish"] is None else params["publish"],
        force=params["force"],
        rescore=params.get("rescore", False),
        backfill=backfill,
    )


class WaitForData(BaseSensorOperator):
    ui_color = "#e8eef4"

    def __init__(self, *, spec_path: str, **arguments: Any) -> None:
        # The deadline is ours, since Airflow's own time-out would not name the day.
        super().__init__(**{"mode": "reschedule", "timeout": _NEVER, **arguments})
        self.spec_path = spec_path

    def poke(self, context: Context) -> PokeReturnValue:
        dag_run, now = context["dag_run"], dt.datetime.now(dt.UTC)
        with _airflow_outcomes(self.log) as reporter:
            # Airflow takes any key, and a misspelt `publish` or `date` must not pass unnoticed.
            if unknown := sorted(set(dag_run.conf or ()) - set(self.dag.params)):
                known = ", ".join(self.dag.params)
                raise SpecError(f"{unknown[0]!r} is not a param. Trigger a new run with: {known}.")
            spec = load_for_airflow(self.spec_path)
            options = _options(context, spec.timezone)
            is_automated = _run_type(context) in ("scheduled", "backfill")
            if not (is_automated or context["params"]["date"]):
                options = tasks.with_default_date(spec, options)
            waited = now - (dag_run.start_date or now)
            actor, run_id = _actor(context), run_id_for(dag_run.run_id)
            with reporting_absent_data(spec, spec.open_store(), options, run_id, actor, reporter):
                if not tasks.is_ready(spec, options, waited, reporter):
                    return PokeReturnValue(False)
            shares = tasks.start(spec, options, dag_run.run_id, actor, reporter)
            return PokeReturnValue(True, shares)


class _RunTask(BaseOperator):
    """A task that goes on with the run that `wait` started."""

    operator_extra_links = (ReportLink(), DashboardLink())
    ui_color = "#d7ebf5"

    def __init__(self, *, spec_path: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.spec_path = spec_path
        self._working = False

    @contextlib.contextmanager
    def _resumed(self, context: Context) -> Iterator["Run"]:
        with _airflow_outcomes(self.log) as reporter, Children() as children:
            self._working = True
            try:
                spec = load_for_airflow(self.spec_path)
                yield tasks.resume(spec, context["run_id"], reporter, children)
            finally:
                self._working = False

    def on_kill(self) -> None:
        # Airflow calls this from its signal handler. Raising unwinds the step, which ends its
        # child processes and gives up its claims.
        if self._working:
            raise HeadraceError("The task was cancelled. Finished work is kept.")


class PerformStep(_RunTask):
    """The step that the task is named after."""

    def __init__(self, *, partitions: list[str] | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.partitions = partitions

    @property
    def label(self) -> str:
        return tasks.describe(self.partitions or ())

    def execute(self, context: Context) -> None:
        step = self.task_id
        with self._resumed(context) as run:
            if STEPS[step] not in steps_of(run.spec, run.options.until):
                raise tasks.NothingToDo(f"This run stops after {run.options.until}.")
            run.share = self.partitions
            try:
                perform(run, STEPS[step])
            except AirflowTaskTimeout:
                message = f"The {step} step ran out of time. Raise `airflow.timeout_hours`."
                run.record.add(StepRecord(step=step, error=message))
                raise HeadraceError(message) from None
            for asset in self.outlets:
                context["outlet_events"][asset].extra = {
                    "date": run.options.date.isoformat(),
                    "backfill": run.options.backfill,
                    "dataset": run.plan.dataset.fingerprint,
                }


class AnnounceModel(_RunTask):
    def execute(self, context: Context) -> None:
        with self._resumed(context) as run:
            published = run.record.facts(PublishFacts)
            if not (published and published.newly_live):
                reason = (published and published.reason) or "This model was live already."
                raise tasks.NothingToDo(f"The live model is unchanged. {reason}")
            context["outlet_events"][self.outlets[0]].extra = {
                "date": run.options.date.isoformat(),
                "model": live_model_path(run.store),
            }


class ShowHold(_RunTask):
    """Makes a hold visible in the grid, where it is no failure."""

    ui_color = "#f7e3bd"

    def execute(self, context: Context) -> None:
        with self._resumed(context) as run:
            published = run.record.facts(PublishFacts)
            if not (published and published.status == "held"):
                raise tasks.NothingToDo("The model was not held.")
            self.log.warning("%s", f"The model was held. {published.reason}")


class WriteReport(_RunTask):
    def execute(self, context: Context) -> dict[str, Any]:
        task, run_id = context["ti"], context["run_id"]
        states = task.get_task_states(dag_id=self.dag_id, run_ids=[run_id])[run_id]
        with _airflow_outcomes(self.log) as reporter:
            spec = load_for_airflow(self.spec_path)
            options, result = _options(context, spec.timezone), None
            if states["wait"] == "failed":
                result = tasks.conclude_unstarted(spec, options, run_id, _actor(context))
        if states["wait"] == "success":
            # A mapped task's name ends in its index.
            failed = {name.split("_")[0] for name, state in states.items() if state == "failed"}
            with self._resumed(context) as run:
                result = tasks.conclude(run, next((step for step in STEPS if step in failed), None))
        own = None
        if options.backfill:
            own = Backfilled.model_validate(
                result or {"date": options.date, "status": "skipped"}, from_attributes=True
            )
        elif result:
            after_run(spec, RunRecord(spec.open_store(), result.run), reporter)
        if _run_type(context) in ("scheduled", "backfill"):
            is_pending = functools.partial(self._is_pending, task, spec)
            backfills.conclude(spec, spec.open_store(), options.date, own, is_pending, reporter)
        if result is None:
            raise AirflowSkipException("The run did not start. See the log of `wait`.")
        task.xcom_push(REPORT_KEY, result.report)
        self.log.info("%s", f"{result.date}: {result.status}. {result.reason or ''}".rstrip())
        self.log.info("Report: %s", result.report)
        return dict(result.model_dump(mode="json", exclude={"records", "steps"}))

    def _is_pending(self, task: Any, spec: Spec, ended: set[dt.date]) -> bool:
        """Whether a backfill still has a run to come, next to those of these dates."""
        # By date, since a run that a backfill reprocesses keeps its old id.
        dates = [each.label for each in nights.neighbours(spec.schedule, ended)]
        return bool(task.get_dr_count(self.dag_id, dates, states=["queued", "running"]))
