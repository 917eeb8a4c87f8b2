"""The steps of a run, in order."""

import contextlib
from collections.abc import Callable, Sequence

from pipeline_runtime.jobs.tf_config import require_chief
from pipeline_runtime.runner import results
from pipeline_runtime.runs.record import STEPS, RunResult, Step
from pipeline_runtime.runs.run import Run
from pipeline_runtime.steps import check, ingest, materialize, publish
from pipeline_runtime.store.fingerprint import Work


def _check(run: Run) -> None:
    # Under Airflow, a partition that was ingested on an earlier night has no task of its own.
    ingest.hold_to_limit(run, run.plan.ingests)
    materialize.require_rows(run.spec, materialize.count_rows(run.store, run.plan))
    check.check(run)
    run.children.retire(run.spec, "ingest")


def _analyze(run: Run) -> None:
    plan = run.plan
    summaries = [each.summary.fingerprint for each in plan.fitted_on]

    def make(_: list[Work]) -> None:
        run.call("beam", "analyze", work=plan.transform.model_dump(), summaries=summaries)

    run.outcomes += run.ensure([plan.transform], make)
    facts = run.store.get("transform", plan.transform.fingerprint).facts
    for note in facts["notes"]:
        run.reporter.info(note)
    for warning in facts["warnings"]:
        run.reporter.warn(warning)


def _materialize(run: Run) -> None:
    def make(works: list[Work]) -> None:
        run.call("beam", "materialize", works=[work.model_dump() for work in works])

    run.outcomes += run.ensure([member.records for member in run.plan.members], make)
    materialize.assemble(run.spec, run.store, run.plan)
    run.children.retire(run.spec, "beam")


def _train(run: Run) -> None:
    require_chief()
    plan = run.plan

    def make(_: list[Work]) -> None:
        run.call(
            "train",
            "train",
            work=plan.model.model_dump(),
            dataset=plan.dataset.fingerprint,
            date=plan.date.isoformat(),
            warm_start=run.request.warm_start,
        )

    run.outcomes += run.ensure([plan.model], make)
    run.children.retire(run.spec, "train")


def _verify(run: Run) -> None:
    plan = run.plan

    def make(_: list[Work]) -> None:
        work = plan.verification.model_dump()
        run.call("verify", "verify", work=work, model=plan.model.fingerprint)

    run.outcomes += run.ensure([plan.verification], make)


_ACTIONS: dict[Step, Callable[[Run], None]] = {
    "check": _check,
    "analyze": _analyze,
    "materialize": _materialize,
    "train": _train,
    "verify": _verify,
    "publish": publish.publish,
}


def perform(run: Run, step: Step, partitions: Sequence[str] | None = None) -> None:
    """Do one step. `partitions` narrows ingest to some of the plan's."""
    with run.stepping(step):
        if step == "ingest":
            ingest.ingest(run, partitions)
        else:
            _ACTIONS[step](run)


def _start_imports(run: Run, step: Step) -> None:
    """Let the child of a later step import its libraries while this step works."""
    plan, store, wanted = run.plan, run.store, run.options.includes
    if step == "ingest" and wanted("analyze") and not store.has(plan.transform):
        run.children.prepare(run.spec, "beam", "analyze")
    elif step == "ingest" and wanted("materialize") and not store.has(plan.dataset):
        run.children.prepare(run.spec, "beam", "materialize")
    elif step == "analyze" and wanted("train") and not store.has(plan.model):
        run.children.prepare(run.spec, "train", "train")
    elif step == "train" and wanted("verify") and not store.has(plan.verification):
        run.children.prepare(run.spec, "verify", "verify")


def _vet_preprocessing(run: Run) -> None:
    """Refuse a user's function that can't be run or exported, before any data is read."""
    wanted = run.spec.preprocessing and run.options.includes("analyze")
    if wanted and not run.store.has(run.plan.transform):
        run.call("beam", "vet")


def execute(run: Run) -> RunResult:
    """Do every step that the run asks for. A run that fails still gets its record and report."""
    try:
        for step in filter(run.options.includes, STEPS):
            if step == "ingest":
                _vet_preprocessing(run)
            _start_imports(run, step)
            perform(run, step)
    except Exception as error:
        with contextlib.suppress(Exception):  # the first error is the one to show
            failed = results.finish(run, error)
            error.add_note(f"Report: {failed.report}")
        error.add_note(f"Log: {run.reporter.path}")
        raise
    return results.finish(run)
